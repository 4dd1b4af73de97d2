//! The releases that the leader has fetched, or is fetching.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use berth_image::Images;
use berth_registry::Registry;
use berth_upgrade::{Ground, Refusal, Release, Releases};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{contents, preflight};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

type Outcome = Poll<Result<Arc<Release>, Refusal>>;

pub struct Shelf {
    images: Images,
    registry: Arc<Registry>,
    fetches: Mutex<BTreeMap<String, Fetch>>,
}

/// Dropping it ends the attempts.
struct Fetch {
    must_fit: bool,
    outcome: watch::Receiver<Outcome>,
}

impl Shelf {
    pub fn new(images: Images, registry: Arc<Registry>) -> Self {
        Self { images, registry, fetches: Mutex::default() }
    }

    fn start(&self, image: &str, must_fit: bool) -> Fetch {
        let (images, registry, image) = (self.images.clone(), self.registry.clone(), image.to_owned());
        let (sender, outcome) = watch::channel(Poll::Pending);
        tokio::spawn(async move {
            let mut pause = FIRST_PAUSE;
            while !sender.is_closed() {
                let outcome = attempt(&images, &image, must_fit.then_some(&registry)).await;
                let is_over = outcome.is_ok();
                if sender.send(Poll::Ready(outcome)).is_err() || is_over {
                    return;
                }
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        });
        Fetch { must_fit, outcome }
    }
}

pub async fn fetch(images: &Images, image: &str) -> Result<contents::Contents, Refusal> {
    let (images, image) = (images.clone(), image.to_owned());
    let (sender, outcome) = tokio::sync::oneshot::channel();
    // The runtime would wait for a blocking task when berth stops, and a registry may be slow.
    let spawned = std::thread::Builder::new().spawn(move || drop(sender.send(contents::fetch(&images, &image))));
    spawned.map_err(|error| Ground::RetrievePayload.because(error.to_string()))?;
    outcome.await.unwrap_or_else(|_| Err(Ground::LoadPayload.because("it cannot be read")))
}

async fn attempt(images: &Images, image: &str, judge: Option<&Arc<Registry>>) -> Result<Arc<Release>, Refusal> {
    let release = fetch(images, image).await?.release;
    if let Some(registry) = judge {
        preflight::check(&release, registry).await?;
    }
    Ok(Arc::new(release))
}

impl Releases for Shelf {
    fn fetch(&self, image: &str, must_fit: bool) -> Outcome {
        let mut fetches = self.fetches.lock();
        let fetch = fetches.entry(image.into()).or_insert_with(|| self.start(image, must_fit));
        if fetch.must_fit != must_fit && !matches!(*fetch.outcome.borrow(), Poll::Ready(Ok(_))) {
            *fetch = self.start(image, must_fit);
        }
        fetch.outcome.borrow().clone()
    }

    fn keep_only(&self, images: &[&str]) {
        self.fetches.lock().retain(|image, _| images.contains(&image.as_str()));
    }
}
