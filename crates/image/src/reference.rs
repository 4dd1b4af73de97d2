//! Image names.

use crate::Error;

/// The one spelling of a name: short for the default registry, and always with a tag or a digest.
pub fn normalize(name: &str) -> Result<String, Error> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/:@[]".contains(&byte);
    if name.split(['/', '@']).any(str::is_empty) || name.ends_with(':') || !name.bytes().all(is_allowed) {
        return Err(Error::Invalid(format!("{name:?} is not a valid image name")));
    }
    let short = ["docker.io/", "index.docker.io/"].iter().find_map(|host| name.strip_prefix(host)).unwrap_or(name);
    let short = short.strip_prefix("library/").unwrap_or(short);
    let (tagged, digest) = short.split_once('@').map_or((short, None), |(tagged, digest)| (tagged, Some(digest)));
    let (repository, tag) = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, "latest"));
    Ok(digest.map_or_else(|| format!("{repository}:{tag}"), |digest| format!("{repository}@{digest}")))
}

#[cfg(test)]
mod tests {
    use super::normalize;

    #[test]
    fn spellings_of_one_name_meet() {
        assert_eq!(normalize("library/busybox").unwrap(), "busybox:latest");
        assert_eq!(normalize("example.test:5000/app").unwrap(), "example.test:5000/app:latest");
        assert_eq!(normalize("example.test/app:1@sha256:ab").unwrap(), "example.test/app@sha256:ab");
        assert!(["", "a b", "a//b", "a:"].iter().all(|name| normalize(name).is_err()));
    }
}
