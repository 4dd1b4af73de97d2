//! The same requests, sent to berth and to a real Kubernetes API server.
