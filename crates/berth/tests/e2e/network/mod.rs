//! Services, DNS and policies.
