//! Names that the cluster makes up. They are stored, so how they follow from their input may never change.

/// No vowels, so that no words appear.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// FNV-1a.
pub fn stable_hash(bytes: impl AsRef<[u8]>) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.as_ref().iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// `prefix` and five random characters, short enough for a label value.
pub fn generated_name(prefix: &str, rng: &mut fastrand::Rng) -> String {
    format!("{}{}", &prefix[..prefix.floor_char_boundary(58)], spell(rng.u64(..), 5))
}

pub fn hashed_suffix(content: impl AsRef<[u8]>, length: usize) -> String {
    spell(stable_hash(content), length)
}

fn spell(number: u64, length: usize) -> String {
    let base = ALPHABET.len() as u64;
    let rests = std::iter::successors(Some(number), |rest| Some(rest / base));
    rests.take(length).map(|rest| char::from(ALPHABET[(rest % base) as usize])).collect()
}
