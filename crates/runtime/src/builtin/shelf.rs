//! The images that containers start from: pulls them, and keeps those in use from being collected.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_image::{Error, Image, Images, OWN_IMAGE};
use berth_lifecycle::Fault;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;

use super::blocking;
use super::run_folder::RunFolder;
use crate::folders::subfolders;
use crate::{Pull, StoredImage};

const PULLS_AT_ONCE: usize = 4;
/// How long an image that was asked for counts as in use before any run shows it.
const RESERVATION: Duration = Duration::from_secs(60);

type Turn = tokio::sync::Mutex<()>;

pub struct Shelf {
    images: Images,
    containers: PathBuf,
    own_image: OnceCell<()>,
    pulls: Semaphore,
    /// Pods that want one image take turns, so that only the first downloads it.
    turns: Mutex<BTreeMap<String, Weak<Turn>>>,
    /// By layer folder.
    reserved_until: Mutex<BTreeMap<PathBuf, Instant>>,
}

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Shelf {
    pub fn new(images: Images, containers: PathBuf) -> Self {
        let (own_image, pulls) = (OnceCell::new(), Semaphore::new(PULLS_AT_ONCE));
        Self { images, containers, own_image, pulls, turns: Mutex::default(), reserved_until: Mutex::default() }
    }

    /// The image and the folders of its layers.
    pub async fn take(&self, name: &str) -> Result<(Image, Vec<PathBuf>), Fault> {
        if name == OWN_IMAGE {
            let images = self.images.clone();
            let assembled =
                self.own_image.get_or_try_init(|| blocking(move || images.ensure_own().map_err(io::Error::other)));
            assembled.await.map_err(|error| Fault::Node(format!("cannot assemble the image {name}: {error}")))?;
        }
        let found = self.images.find(name).map_err(|error| Fault::ImageUnusable(format!("cannot be read: {error}")))?;
        let mut image = found.ok_or(Fault::ImageMissing)?;
        image.check_architecture().map_err(|error| Fault::ImageUnusable(format!("cannot run here: {error}")))?;
        if !self.reserve(&image) {
            return Err(Fault::ImageUnusable("has lost a layer, and must be imported again".into()));
        }
        self.images.mark_used(&image);
        // A pod's status shows this, and tools take it for a name that they can pull.
        image.id = image.source.clone().unwrap_or(image.id);
        let layers = self.images.layer_folders(&image);
        Ok((image, layers))
    }

    pub fn has(&self, name: &str) -> bool {
        name == OWN_IMAGE || self.images.find(name).ok().flatten().is_some_and(|image| self.reserve(&image))
    }

    pub async fn pull(&self, Pull { image: name, secrets }: Pull) -> Result<(), Fault> {
        if name == OWN_IMAGE {
            return Ok(());
        }
        let turn = self.turn_for(&name);
        let (_turn, _seat) = (turn.lock().await, self.pulls.acquire().await);
        let earlier = match self.images.find(&name) {
            Err(Error::Invalid(why)) => return Err(Fault::ImageName(why)),
            found => found.ok().flatten(),
        };
        let cancel = CancelOnDrop(Arc::default());
        let (images, is_cancelled) = (self.images.clone(), cancel.0.clone());
        let pulled = blocking(move || Ok(images.pull(&name, secrets, &is_cancelled))).await;
        let image = pulled.unwrap_or_else(|error| Err(error.into())).map_err(|error| match error {
            Error::Io(error) if error.kind() == ErrorKind::StorageFull => {
                Fault::Pull("the node's disk is full; free some space in its data folder".into())
            }
            error => Fault::Pull(error.to_string()),
        })?;
        self.reserve(&image);
        if earlier.is_some_and(|earlier| earlier.layers != image.layers) {
            self.collect(0).await;
        }
        Ok(())
    }

    pub fn list(&self) -> Vec<StoredImage> {
        let stored = |Image { name, source, size_bytes, .. }| {
            let names = source.filter(|source| *source != name).into_iter().chain([name]).collect();
            StoredImage { names, size_bytes }
        };
        self.images.list().into_iter().flatten().flatten().map(stored).collect()
    }

    pub async fn collect(&self, bytes: u64) -> u64 {
        let (images, containers, now) = (self.images.clone(), self.containers.clone(), Instant::now());
        self.reserved_until.lock().retain(|_, until| *until > now);
        let mut in_use: BTreeSet<_> = self.reserved_until.lock().keys().cloned().collect();
        let freed = blocking(move || {
            let others = std::fs::read_dir(images.users()).into_iter().flatten().flatten().map(|link| link.path());
            let runs = others.chain([containers]).flat_map(|node| subfolders(&node)).flat_map(|pod| subfolders(&pod));
            in_use.extend(runs.filter_map(|run| RunFolder::at(run).plan().ok()).flat_map(|plan| plan.layers));
            images.collect(bytes, &in_use)
        });
        freed.await.inspect_err(|error| tracing::warn!("cannot collect images: {error}")).unwrap_or(0)
    }

    /// Returns whether all its layers are there.
    fn reserve(&self, image: &Image) -> bool {
        let until = Instant::now() + RESERVATION;
        self.reserved_until.lock().extend(self.images.layer_folders(image).into_iter().map(|layer| (layer, until)));
        self.images.is_whole(image)
    }

    fn turn_for(&self, name: &str) -> Arc<Turn> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(name).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(name.into(), Arc::downgrade(&turn));
        turn
    }
}
