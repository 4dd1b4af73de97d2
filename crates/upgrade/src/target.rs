//! Which release is asked for, and whether it may start.

use std::sync::Arc;
use std::task::Poll;

use berth_api::JsonExt;
use serde_json::Value;

use crate::Release;

/// Fetches releases in the background. It never blocks, so it is asked again.
pub trait Releases: Send + Sync {
    /// With `must_fit`, a release is refused unless the cluster would take each object. A refusal may pass in time.
    fn fetch(&self, image: &str, must_fit: bool) -> Poll<Result<Arc<Release>, Refusal>>;

    /// No other release is needed any more.
    fn keep_only(&self, images: &[&str]);
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub ground: Ground,
    pub message: String,
}

/// Its name is the condition's reason, and OpenShift's where that has one.
#[derive(Clone, Copy, Debug)]
pub enum Ground {
    NotPinned,
    UnknownVersion,
    RetrievePayload,
    LoadPayload,
    VerifyPayloadVersion,
    PreconditionChecks,
}

impl Ground {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { ground: self, message: message.into() }
    }
}

/// The hexadecimal digits of the digest that pins `image`.
pub fn pinned_digest(image: &str) -> Result<&str, Refusal> {
    let is_whole = |hex: &&str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    image.split_once("@sha256:").map(|(_, hex)| hex).filter(is_whole).ok_or_else(|| {
        Ground::NotPinned.because("it is not pinned by a digest; name it as NAME@sha256: and 64 hexadecimal digits")
    })
}

pub enum Target {
    /// Nothing is asked for but what `status.desired` has.
    Unchanged,
    Fetching,
    Refused(Refusal),
    Accepted {
        image: String,
        release: Arc<Release>,
    },
}

/// The image that `spec.desiredUpdate` names, or empty. A version alone names a release in the history.
pub fn image_of<'a>(update: &'a Value, status: &'a Value) -> &'a str {
    let earlier = status["history"].items().iter().find(|entry| entry["version"] == update["version"].text());
    let given = update["image"].as_str().filter(|image| !image.is_empty());
    given.or(earlier.and_then(|entry| entry["image"].as_str())).unwrap_or_default()
}

pub fn judge(update: &Value, status: &Value, releases: &dyn Releases) -> Target {
    let (image, version, desired) = (image_of(update, status), update["version"].text(), &status["desired"]);
    let fits = |found: &str| version.is_empty() || version == found;
    let refuse = |Refusal { ground, message }| Target::Refused(ground.because(format!("{image}: {message}")));
    let mismatch = |found: &str| {
        let message = format!("it has version {found}, and spec.desiredUpdate.version asks for {version}");
        refuse(Ground::VerifyPayloadVersion.because(message))
    };
    if image.is_empty() || desired["image"] == image {
        return match desired["version"].text() {
            found if fits(found) => Target::Unchanged,
            found if !image.is_empty() => mismatch(found),
            _ => Target::Refused(
                Ground::UnknownVersion.because(format!("no image of {version} is known; set spec.desiredUpdate.image")),
            ),
        };
    }
    if let Err(refusal) = pinned_digest(image) {
        return refuse(refusal);
    }
    match releases.fetch(image, !update["force"].flag()) {
        Poll::Pending => Target::Fetching,
        Poll::Ready(Err(refusal)) => refuse(refusal),
        Poll::Ready(Ok(release)) if !fits(&release.version) => mismatch(&release.version),
        Poll::Ready(Ok(release)) => Target::Accepted { image: image.into(), release },
    }
}
