//! Signs and checks JSON Web Tokens, with ES256.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use berth_api::{Signer, Time};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, UnparsedPublicKey,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{Authority, PkiError, new_key};

/// The key for tokens, and the authority for certificates.
pub struct Keys {
    authority: Arc<Authority>,
    key: EcdsaKeyPair,
    key_id: String,
}

impl Keys {
    /// A new key for tokens, as PEM text.
    pub fn generate() -> Result<String, PkiError> {
        Ok(new_key()?.serialize_pem())
    }

    pub fn new(pem: &str, authority: Arc<Authority>) -> Result<Self, PkiError> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes())?;
        let key =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der.secret_pkcs8_der(), &SystemRandom::new())
                .map_err(|_| rcgen::Error::CouldNotParseKeyPair)?;
        Ok(Self { authority, key_id: BASE64.encode(digest(&SHA256, key.public_key().as_ref())), key })
    }
}

impl Signer for Keys {
    fn sign_token(&self, claims: &Value) -> Result<String, String> {
        let header = json!({"alg": "ES256", "kid": self.key_id});
        let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        let signature =
            self.key.sign(&SystemRandom::new(), signed.as_bytes()).map_err(|_| "cannot get random numbers")?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }

    /// The header is never read, so a token has no say in how it is checked.
    fn read_token(&self, token: &str) -> Option<Value> {
        let (signed, signature) = token.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.key.public_key());
        key.verify(signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&BASE64.decode(signed.split_once('.')?.1).ok()?).ok()
    }

    fn public_keys(&self) -> Value {
        // An uncompressed point: a tag, then its two coordinates.
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        let (x, y) = (BASE64.encode(x), BASE64.encode(y));
        json!({"keys": [{"use": "sig", "kty": "EC", "kid": self.key_id, "crv": "P-256", "alg": "ES256", "x": x, "y": y}]})
    }

    fn sign_certificate(&self, spec: &Value, now: Time) -> Result<String, String> {
        self.authority.sign_request(spec, now).map_err(|error| error.to_string())
    }
}
