//! The images that containers start from.

use std::io;
use std::path::PathBuf;

use berth_api::architecture;
use berth_image::{Image, Images, OWN_IMAGE};
use berth_lifecycle::Fault;
use tokio::sync::OnceCell;

use super::blocking;
use crate::{Pull, StoredImage};

pub struct Shelf {
    images: Images,
    own_image: OnceCell<()>,
}

impl Shelf {
    pub fn new(images: Images, _containers: PathBuf) -> Self {
        Self { images, own_image: OnceCell::new() }
    }

    /// The image and the folders of its layers.
    pub async fn take(&self, name: &str) -> Result<(Image, Vec<PathBuf>), Fault> {
        let image = self.image(name).await?;
        let layers = self.images.layer_folders(&image);
        if !layers.iter().all(|layer| layer.exists()) {
            return Err(Fault::ImageUnusable("has lost a layer, and must be imported again".into()));
        }
        Ok((image, layers))
    }

    pub fn has(&self, name: &str) -> bool {
        name == OWN_IMAGE || matches!(self.images.find(name), Ok(Some(_)))
    }

    pub async fn pull(&self, pull: Pull) -> Result<(), Fault> {
        self.image(&pull.image).await.map(drop)
    }

    pub fn list(&self) -> Vec<StoredImage> {
        let images = self.images.list().into_iter().flatten().flatten();
        images.map(|image| StoredImage { names: vec![image.name], size_bytes: image.size_bytes }).collect()
    }

    /// Imported images cannot be fetched again, so they stay.
    pub async fn collect(&self, _bytes: u64) -> u64 {
        0
    }

    async fn image(&self, name: &str) -> Result<Image, Fault> {
        if name == OWN_IMAGE {
            let images = self.images.clone();
            let assembled =
                self.own_image.get_or_try_init(|| blocking(move || images.ensure_own().map_err(io::Error::other)));
            assembled.await.map_err(|error| Fault::Node(format!("cannot assemble the image {name}: {error}")))?;
        }
        match self.images.find(name) {
            Ok(Some(image)) if image.architecture.is_empty() || image.architecture == architecture() => Ok(image),
            Ok(Some(image)) => {
                Err(Fault::ImageUnusable(format!("is for {}, and this node is {}", image.architecture, architecture())))
            }
            Ok(None) => Err(Fault::ImageMissing),
            Err(error) => Err(Fault::ImageUnusable(format!("cannot be read: {error}"))),
        }
    }
}
