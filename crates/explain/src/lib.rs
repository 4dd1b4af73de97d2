//! Why something waits or fails, from a snapshot.
