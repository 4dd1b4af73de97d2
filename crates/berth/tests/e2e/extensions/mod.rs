//! Custom resources, webhooks, admission policies and aggregated APIs.
