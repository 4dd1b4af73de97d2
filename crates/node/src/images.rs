//! Gets a container's image onto the node, as its pull policy says.

use std::sync::atomic::Ordering;

use base64::Engine;
use berth_api::resource::SECRETS;
use berth_api::{JsonExt, Notice, Time};
use berth_lifecycle::{Fault, Pod, PullPolicy};
use berth_runtime::Pull;

use crate::site::Site;

/// Between looks for an image that someone may import while its pull is backing off.
const LOOK_SECONDS: i64 = 2;

pub async fn fetch(site: &Site, pod: &Pod, index: usize, image: &str, pull_at: Time) -> Result<(), Fault> {
    let report = |reason, message: String| site.report(Notice::normal(&pod.object, reason, message));
    let policy = pod.pull_policy(index);
    loop {
        if policy != PullPolicy::Always && site.runtime.has_image(image).await {
            // A retry that finds it has nothing new to say.
            if pull_at == Time::default() {
                report("Pulled", format!("Container image {image:?} already present on machine"));
            }
            return Ok(());
        }
        match site.clock.now() {
            _ if policy == PullPolicy::Never => return Err(Fault::MayNotPull),
            now if now < pull_at => site.sleep_until(pull_at.min(now.plus_seconds(LOOK_SECONDS))).await,
            _ => break,
        }
    }
    report("Pulling", format!("Pulling image {image:?}"));
    let began_at = site.clock.now();
    site.runtime.pull(Pull { image: image.into(), secrets: secrets(site, pod).await }).await?;
    site.has_new_images.store(true, Ordering::Relaxed);
    report("Pulled", format!("Successfully pulled image {image:?} in {:?}", site.clock.now().since(began_at)));
    Ok(())
}

/// One that cannot be used gets a warning, and the pull goes ahead without it.
async fn secrets(site: &Site, pod: &Pod) -> Vec<Vec<u8>> {
    let (spec, mut found) = (pod.object.content().unset("spec"), Vec::new());
    let names = spec["imagePullSecrets"].items().iter().map(|secret| secret["name"].text());
    for name in names.filter(|name| !name.is_empty()) {
        match secret(site, pod, name).await {
            Ok(content) => found.push(content),
            Err(why) => {
                let message = format!("spec.imagePullSecrets: {why}; the pull may fail");
                site.report(Notice::warning(&pod.object, "FailedToRetrieveImagePullSecret", message));
            }
        }
    }
    found
}

async fn secret(site: &Site, pod: &Pod, name: &str) -> Result<Vec<u8>, String> {
    let key = pod.object.key.sibling(SECRETS, name);
    let secret = site.read_for(&pod.object.uid, &key).await?.ok_or_else(|| format!("{key} does not exist"))?.content();
    let encoded = [".dockerconfigjson", ".dockercfg"].into_iter().find_map(|field| secret["data"][field].as_str());
    let content = encoded.and_then(|text| base64::prelude::BASE64_STANDARD.decode(text).ok());
    content.ok_or_else(|| format!("{key} has no key .dockerconfigjson"))
}
