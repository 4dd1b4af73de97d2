//! Server-side apply, and the clients that rely on it.
