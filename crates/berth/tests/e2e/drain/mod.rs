//! `berth drain`.
