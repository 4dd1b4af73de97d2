//! Encrypts Secrets and the cluster's own keys on their way to a disk, with AES-256-GCM.
//!
//! An encrypted value is `MARK`, the key's fingerprint, a random nonce, and the ciphertext with its tag.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::resource::SECRETS;
use berth_api::{Draft, Object, Revision};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use smol_str::SmolStr;

/// Neither JSON nor PEM starts with it.
const MARK: u8 = 1;
const FINGERPRINT_BYTES: usize = 8;
/// Stands in a key file for no encryption.
const NO_KEY: &str = "none";
/// What the cluster's own keys have in place of a resource.
const CLUSTER_KEYS: &str = "/keys";

#[derive(Clone, Debug, thiserror::Error)]
pub enum CipherError {
    #[error("line {0} is neither 32 bytes in base64 nor `none`; make a key with `head -c 32 /dev/urandom | base64`")]
    NotAKey(usize),
    #[error("it has no key; make one with `head -c 32 /dev/urandom | base64`")]
    Empty,
    #[error("its Secrets are encrypted; pass --encryption-key-file")]
    MissingKey,
    #[error("its Secrets are encrypted with a key that is not in the --encryption-key-file")]
    WrongKey,
    #[error("a stored value has been altered")]
    Altered,
    #[error("there are no random numbers to encrypt with")]
    NoRandomness,
}

/// The first entry writes, and all of them read. The default has none, and leaves everything plain.
#[derive(Clone, Default)]
pub struct Cipher(Arc<[Option<CipherKey>]>);

struct CipherKey {
    fingerprint: Vec<u8>,
    key: LessSafeKey,
}

impl CipherKey {
    fn parse(line: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(line).ok()?;
        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).ok()?);
        Some(Self { fingerprint: digest(&SHA256, &bytes).as_ref()[..FINGERPRINT_BYTES].to_vec(), key })
    }
}

impl Cipher {
    /// Reads a key file, which has an entry on each line.
    pub fn parse(text: &str) -> Result<Self, CipherError> {
        let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let entries = lines.map(|(line, number)| match line {
            NO_KEY => Ok(None),
            _ => CipherKey::parse(line).map(Some).ok_or(CipherError::NotAKey(number)),
        });
        let entries: Arc<[_]> = entries.collect::<Result<_, _>>()?;
        if entries.is_empty() { Err(CipherError::Empty) } else { Ok(Self(entries)) }
    }

    pub fn encrypts(&self) -> bool {
        self.key_for(SECRETS).is_some()
    }

    pub(crate) fn seal_object<'a>(&self, draft: &'a Draft) -> Result<Cow<'a, [u8]>, CipherError> {
        self.seal(&draft.key().resource, draft.json())
    }

    pub(crate) fn open_object(&self, resource: &str, value: &[u8]) -> Result<Draft, CipherError> {
        let object = serde_json::from_slice(&self.open(resource, value)?);
        object.and_then(|object| Draft::new(&resource.into(), &object)).map_err(|_| CipherError::Altered)
    }

    /// Quicker than `open_object`, for a value that is known to be whole.
    pub(crate) fn load(&self, resource: &SmolStr, value: &[u8], revision: Revision) -> Result<Object, CipherError> {
        Object::from_draft_json(resource, &self.open(resource, value)?, revision).map_err(|_| CipherError::Altered)
    }

    pub(crate) fn seal_key(&self, pem: &str) -> Result<Vec<u8>, CipherError> {
        self.seal(CLUSTER_KEYS, pem.as_bytes()).map(Cow::into_owned)
    }

    pub(crate) fn open_key(&self, value: &[u8]) -> Result<String, CipherError> {
        String::from_utf8(self.open(CLUSTER_KEYS, value)?.into_owned()).map_err(|_| CipherError::Altered)
    }

    /// Whether the value is not in the form in which it would be written now.
    pub(crate) fn is_outdated(&self, resource: &str, value: &[u8]) -> bool {
        match (self.key_for(resource), value) {
            (Some(key), [MARK, rest @ ..]) => !rest.starts_with(&key.fingerprint),
            (None, [MARK, ..]) | (Some(_), _) => true,
            (None, _) => false,
        }
    }

    pub(crate) fn is_outdated_key(&self, value: &[u8]) -> bool {
        self.is_outdated(CLUSTER_KEYS, value)
    }

    fn key_for(&self, resource: &str) -> Option<&CipherKey> {
        self.0.first()?.as_ref().filter(|_| [SECRETS, CLUSTER_KEYS].contains(&resource))
    }

    fn seal<'a>(&self, resource: &str, plain: &'a [u8]) -> Result<Cow<'a, [u8]>, CipherError> {
        let Some(CipherKey { fingerprint, key }) = self.key_for(resource) else { return Ok(plain.into()) };
        let (mut nonce, mut text) = ([0; NONCE_LEN], plain.to_vec());
        SystemRandom::new()
            .fill(&mut nonce)
            .and_then(|()| {
                key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(resource), &mut text)
            })
            .map_err(|_| CipherError::NoRandomness)?;
        Ok([&[MARK][..], fingerprint, &nonce, &text].concat().into())
    }

    fn open<'a>(&self, resource: &str, value: &'a [u8]) -> Result<Cow<'a, [u8]>, CipherError> {
        let [MARK, rest @ ..] = value else { return Ok(value.into()) };
        let (fingerprint, rest) = rest.split_at_checked(FINGERPRINT_BYTES).ok_or(CipherError::Altered)?;
        let (nonce, text) = rest.split_first_chunk().ok_or(CipherError::Altered)?;
        let found = self.0.iter().flatten().find(|key| key.fingerprint == fingerprint);
        let key = &found.ok_or(if self.0.is_empty() { CipherError::MissingKey } else { CipherError::WrongKey })?.key;
        let mut text = text.to_vec();
        let plain = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(resource), &mut text);
        Ok(plain.map_err(|_| CipherError::Altered)?.to_vec().into())
    }
}
