//! The bytes of a file: a data URL, perhaps compressed, perhaps with a hash.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use berth_api::JsonExt;
use serde_json::Value;
use sha2::{Digest, Sha256, Sha512};

pub fn decode(contents: &Value, most_bytes: usize) -> Result<Vec<u8>, String> {
    let stored = contents["source"].as_str().filter(|url| !url.is_empty()).map_or(Ok(Vec::new()), data_url)?;
    let bytes = match contents["compression"].text() {
        "" => stored,
        "gzip" => {
            let mut bytes = Vec::new();
            let read =
                flate2::read::MultiGzDecoder::new(&stored[..]).take(most_bytes as u64 + 1).read_to_end(&mut bytes);
            read.map_err(|error| format!("contents.source is not gzip: {error}"))?;
            bytes
        }
        other => return Err(format!("contents.compression is {other:?}, and must be gzip or empty")),
    };
    if bytes.len() > most_bytes {
        return Err(format!("it takes the config over {} MiB", super::MAX_BYTES >> 20));
    }
    verify(&bytes, contents["verification"]["hash"].text()).map(|()| bytes)
}

fn data_url(url: &str) -> Result<Vec<u8>, String> {
    let rest = url.strip_prefix("data:").ok_or("contents.source must be a data URL, since nodes fetch nothing")?;
    let broken = |why: &str| format!("contents.source is a broken data URL: {why}");
    let (media_type, data) = rest.split_once(',').ok_or_else(|| broken("it has no comma"))?;
    let is_escape = |after: &str| after.as_bytes().get(..2).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
    if !data.split('%').skip(1).all(is_escape) {
        return Err(broken("a % is not followed by two hex digits"));
    }
    let mut bytes: Vec<u8> = percent_encoding::percent_decode_str(data).collect();
    if !media_type.to_ascii_lowercase().ends_with(";base64") {
        return Ok(bytes);
    }
    bytes.retain(|byte| !byte.is_ascii_whitespace());
    let unpadded = bytes.strip_suffix(b"==").or(bytes.strip_suffix(b"=")).unwrap_or(&bytes);
    STANDARD_NO_PAD.decode(unpadded).map_err(|error| broken(&format!("it is not base64 ({error})")))
}

fn verify(bytes: &[u8], hash: &str) -> Result<(), String> {
    let actual = match hash.split_once('-') {
        _ if hash.is_empty() => return Ok(()),
        Some(("sha256", _)) => format!("sha256-{}", hex(&Sha256::digest(bytes))),
        Some(("sha512", _)) => format!("sha512-{}", hex(&Sha512::digest(bytes))),
        _ => return Err("contents.verification.hash must be sha256-HEX or sha512-HEX".into()),
    };
    match actual.eq_ignore_ascii_case(hash) {
        true => Ok(()),
        false => Err(format!("contents.verification.hash is wrong: the contents have the digest {actual}")),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
