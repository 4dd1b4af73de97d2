//! Image names.

use std::fmt;

use crate::Error;

/// What a name with no host means, by a convention that every runtime follows.
const DEFAULT_REGISTRY: &str = "docker.io";
const DEFAULT_ALIASES: [&str; 2] = ["index.docker.io", DEFAULT_ENDPOINT];
const DEFAULT_ENDPOINT: &str = "registry-1.docker.io";
const DEFAULT_FOLDER: &str = "library/";

/// It displays as the one spelling of a name: short for the default registry, and always with a tag or a digest.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    /// A tag or a digest.
    pub version: String,
}

impl Reference {
    pub fn parse(name: &str) -> Result<Self, Error> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/:@[]".contains(&byte);
        let is_empty = |part: &str| part.trim_matches('.').is_empty();
        if name.split(['/', '@']).any(is_empty) || name.ends_with(':') || !name.bytes().all(is_allowed) {
            return Err(Error::Invalid(format!("{name:?} is not a valid image name")));
        }
        let (registry, rest) = match name.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (canonical_registry(host), rest),
            _ => (DEFAULT_REGISTRY, name),
        };
        let (tagged, digest) = rest.split_once('@').map_or((rest, None), |(tagged, digest)| (tagged, Some(digest)));
        let (repository, tag) = tagged.rsplit_once(':').unwrap_or((tagged, "latest"));
        if repository.contains(|letter: char| letter.is_ascii_uppercase()) {
            return Err(Error::Invalid(format!("{name:?} is not a valid image name: only a tag may have capitals")));
        }
        let folder = if registry == DEFAULT_REGISTRY && !repository.contains('/') { DEFAULT_FOLDER } else { "" };
        Ok(Self {
            registry: registry.into(),
            repository: format!("{folder}{repository}"),
            version: digest.unwrap_or(tag).into(),
        })
    }

    pub fn digest(&self) -> Option<&str> {
        Some(self.version.as_str()).filter(|version| version.contains(':'))
    }

    /// The host that serves it.
    pub fn host(&self) -> &str {
        if self.registry == DEFAULT_REGISTRY { DEFAULT_ENDPOINT } else { &self.registry }
    }
}

pub fn canonical_registry(host: &str) -> &str {
    if DEFAULT_ALIASES.contains(&host) { DEFAULT_REGISTRY } else { host }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { registry, repository, version } = self;
        let separator = if self.digest().is_some() { '@' } else { ':' };
        match repository.strip_prefix(DEFAULT_FOLDER).filter(|name| !name.contains('/')) {
            short if registry == DEFAULT_REGISTRY => write!(f, "{}{separator}{version}", short.unwrap_or(repository)),
            _ => write!(f, "{registry}/{repository}{separator}{version}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Reference;

    #[test]
    fn spellings_of_one_name_meet() {
        let spelled = |name| Reference::parse(name).map(|reference| reference.to_string()).ok();
        assert_eq!(spelled("library/busybox").unwrap(), "busybox:latest");
        assert_eq!(spelled("example.test:5000/app").unwrap(), "example.test:5000/app:latest");
        assert_eq!(spelled("example.test/app:1@sha256:ab").unwrap(), "example.test/app@sha256:ab");
        assert_eq!(["", "a b", "a//b", "a:", "a/../b", "App"].map(spelled), [const { None }; 6]);
    }
}
