//! What a container sees and may do.
