//! Logs, exec, attach, port forwarding, proxies and usage.
