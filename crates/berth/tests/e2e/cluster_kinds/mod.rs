//! Services, storage and the other kinds that run nothing.
