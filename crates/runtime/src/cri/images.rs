//! The runtime's images. berth collects only those that it pulled, since others may not be fetched again.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use berth_api::Time;
use berth_image::Login;
use berth_lifecycle::Fault;

use super::messages::*;
use super::{Cri, PULLED};
use crate::Pull;

/// How long an image that was asked for counts as in use before any container shows it.
const RESERVATION_MILLIS: i64 = 60_000;

impl Cri {
    /// It holds when the image was last asked for.
    fn mark_of(&self, image: &Image) -> PathBuf {
        self.root.join(PULLED).join(image.id.replace('/', "_"))
    }

    fn mark(&self, image: &Image) {
        fs::write(self.mark_of(image), self.clock.now().millis().to_string()).ok();
    }

    async fn find_image(&self, name: &str) -> Result<Option<Image>, String> {
        Ok(self.client.call::<Images>("ImageStatus", ImageRequest { image: Some(Name::of(name)) }).await?.items.pop())
    }

    pub(super) async fn use_image(&self, name: &str) -> Result<Option<Image>, String> {
        let image = self.find_image(name).await?;
        image.iter().filter(|image| self.mark_of(image).exists()).for_each(|image| self.mark(image));
        Ok(image)
    }

    pub(super) async fn list_images(&self) -> Result<Vec<Image>, String> {
        Ok(self.client.call::<Images>("ListImages", ()).await?.items)
    }

    pub(super) async fn pull_image(&self, Pull { image: name, secrets }: Pull) -> Result<(), Fault> {
        let logins = berth_image::logins_for(&name, &secrets).map_err(|error| Fault::Pull(error.to_string()))?;
        let (earlier, mut refusal) = (self.use_image(&name).await.map_err(Fault::Pull)?, String::new());
        for login in logins {
            let login = match login {
                Login::Anonymous => None,
                Login::Basic(basic) => Some(Auth { basic, ..Auth::default() }),
                Login::Refresh(refresh_token) => Some(Auth { refresh_token, ..Auth::default() }),
            };
            let Err(why) = self.client.call::<()>("PullImage", PullImage { image: Some(Name::of(&name)), login }).await
            else {
                let pulled = self.find_image(&name).await.map_err(Fault::Pull)?;
                pulled.filter(|image| earlier.is_none_or(|it| it.id != image.id)).inspect(|image| self.mark(image));
                return Ok(());
            };
            refusal = why;
        }
        let is_about_login = ["authoriz", "denied", "forbidden"].iter().any(|it| refusal.to_lowercase().contains(it));
        let field = if is_about_login { "spec.imagePullSecrets" } else { "the container's image" };
        Err(Fault::Pull(format!("{refusal}; check {field}")))
    }

    pub(super) async fn remove_unused_images(&self, bytes: u64) -> Result<u64, String> {
        let containers = self.client.call::<Containers>("ListContainers", ()).await?.items;
        let in_use: BTreeSet<_> = containers.into_iter().map(|container| container.image).collect();
        let idle_since = |image: Image| {
            let used = Time::from_millis(fs::read_to_string(self.mark_of(&image)).ok()?.parse().ok()?);
            let is_held = image.is_pinned || image.digests.iter().chain([&image.id]).any(|it| in_use.contains(it));
            (!is_held && used.plus_millis(RESERVATION_MILLIS) < self.clock.now()).then_some((used, image))
        };
        let mut idle: Vec<_> = self.list_images().await?.into_iter().filter_map(idle_since).collect();
        idle.sort_by_key(|(used, _)| *used);
        let mut freed = 0;
        for (_, image) in idle {
            let request = ImageRequest { image: Some(Name::of(&image.id)) };
            if freed < bytes && self.client.call::<()>("RemoveImage", request).await.is_ok() {
                fs::remove_file(self.mark_of(&image)).ok();
                freed += image.size_bytes;
            }
        }
        Ok(freed)
    }
}
