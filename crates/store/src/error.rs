//! Why a store cannot be opened, read or written.

use berth_api::{Reason, Revision, Status};

use crate::CipherError;

/// After any of these but `Unknown`, nothing was stored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the object has changed")]
    Conflict,
    #[error("too old resource version: {0}")]
    Expired(Revision),
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the store is full, so nothing was written: {0}")]
    Full(&'static str),
    #[error("the object is larger than etcd accepts; make it smaller, or raise etcd's --max-request-bytes")]
    TooLarge,
    #[error("the write may or may not have been stored, so read the object before repeating it: {0}")]
    Unknown(String),
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let reason = match error {
            Error::Conflict => Reason::Conflict,
            Error::Expired(_) => Reason::Expired,
            Error::Unavailable(_) | Error::Full(_) => Reason::ServiceUnavailable,
            Error::TooLarge => Reason::RequestEntityTooLarge,
            Error::Unknown(_) => Reason::Timeout,
        };
        reason.because(error.to_string())
    }
}

/// A `place` is a file's path, or etcd with its addresses.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{place} is damaged ({reason}) and was left as it is; {remedy}")]
    Damaged { place: String, reason: String, remedy: &'static str },
    #[error("{place} has format {found}, and this berth reads up to {known}; use a newer berth")]
    Newer { place: String, found: i64, known: i64 },
    #[error("cannot use {place}: {reason}")]
    Unusable { place: String, reason: String },
    #[error("cannot read {place}: {reason}")]
    Encrypted { place: String, reason: CipherError },
    #[error("{place} holds no berth cluster")]
    Empty { place: String },
    #[error("{place} already holds a cluster, which was left as it is; pass --replace to discard it")]
    Occupied { place: String },
    #[error("a restore into {place} has not finished; if it was interrupted, run `berth restore` again")]
    HalfRestored { place: String },
}
