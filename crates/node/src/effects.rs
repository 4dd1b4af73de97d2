//! Carries out what `Life::step` decides.

use std::collections::BTreeMap;
use std::io::SeekFrom;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use berth_api::JsonExt;
use berth_lifecycle::{ContainerId, Effect, Exit, Fault, Launch, Outcome, Pod, Sources};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::ports;
use crate::site::Site;

/// How much of a log can stand in for a termination message.
const TAIL_LINES: usize = 80;
const TAIL_BYTES: usize = 2048;
/// Holds that much text whatever the size of its records.
const TAIL_FILE_BYTES: u64 = 64 << 10;

/// A wait for an exit lasts as long as its container, so it holds neither the pod nor room for the larger futures.
pub async fn carry_out(site: &Site, pod: Arc<Pod>, address: Option<IpAddr>, effect: Effect) -> Option<Outcome> {
    let runtime = &site.runtime;
    match effect {
        Effect::CreateSandbox => {
            let create = Box::pin(async {
                if address.is_none() && !site.machine.is_simulated {
                    ports::check(&pod, &site.machine)?;
                }
                runtime.create_sandbox(pod.sandbox(&site.machine)?).await
            });
            return Some(Outcome::SandboxCreated(create.await));
        }
        Effect::RemoveSandbox => {
            runtime.remove_sandbox(&pod.object.uid).await;
            Box::pin(release_volumes(site, &pod.object.uid)).await;
            return Some(Outcome::SandboxRemoved);
        }
        Effect::Start(index, id) => {
            let start = Box::pin(async { runtime.start(launch(site, &pod, index, id, address).await?).await });
            return Some(Outcome::Started(index, start.await));
        }
        Effect::AwaitExit(index, id) => {
            let may_quote_log = pod.falls_back_to_log(index);
            drop(pod);
            let exit = runtime.wait(&id).await;
            return Some(Box::pin(exited(site, index, &id, exit, may_quote_log)).await);
        }
        Effect::Signal(id, signal) => runtime.signal(&id, signal).await,
        Effect::Discard(id) => runtime.discard(&id).await,
    }
    None
}

pub async fn release_volumes(site: &Site, pod_uid: &str) {
    if let Some(volumes) = &site.volumes {
        volumes.release(pod_uid).await;
    }
}

async fn launch(
    site: &Site,
    pod: &Pod,
    index: usize,
    id: ContainerId,
    address: Option<IpAddr>,
) -> Result<Launch, Fault> {
    let (document, uid) = (pod.object.content(), &pod.object.uid);
    let mut sources =
        Sources { document, address, machine: &site.machine, objects: BTreeMap::new(), services: Vec::new() };
    if site.machine.is_simulated {
        return pod.launch(index, id, &sources);
    }
    let container = pod.container_in(&sources.document, index);
    for key in pod.references(container) {
        let found = site.read_for(uid, &key).await.map_err(Fault::Node)?;
        sources.objects.extend(found.map(|object| (key, object.content())));
    }
    let has_links = sources.document["spec"]["enableServiceLinks"] != false;
    sources.services = site.services.visible_from(&pod.object.key.namespace, has_links).await.map_err(Fault::Node)?;
    let mut launch = pod.launch(index, id, &sources)?;
    if let Some(volumes) = &site.volumes {
        launch.mounts = volumes.mounts(&pod.object, container, &launch.environment).await.map_err(Fault::Config)?;
    }
    if !container["targetContainerName"].text().is_empty() {
        let target = site.records.current_run(uid, container["targetContainerName"].text());
        launch.target = Some(target.map_err(|why| Fault::Config(format!("targetContainerName: {why}")))?);
    }
    Ok(launch)
}

/// Adds its termination message to the end of a run.
pub async fn exited(site: &Site, index: usize, id: &ContainerId, exit: Exit, may_quote_log: bool) -> Outcome {
    let mut words = site.runtime.last_words(id).await;
    if words.is_empty() && exit.code != 0 && may_quote_log && !site.machine.is_simulated {
        words = end_of_log(&site.runtime.log_file(id)).await.unwrap_or_default();
    }
    Outcome::Exited(index, exit, words)
}

async fn end_of_log(path: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (tokio::fs::File::open(path).await?, Vec::new());
    let offset = file.metadata().await?.len().saturating_sub(TAIL_FILE_BYTES);
    file.seek(SeekFrom::Start(offset)).await?;
    file.read_to_end(&mut bytes).await?;
    let mut text = String::new();
    for record in String::from_utf8_lossy(&bytes).split('\n').skip(usize::from(offset > 0)) {
        if let [_, _, tag, line] = record.splitn(4, ' ').collect::<Vec<_>>()[..] {
            text.extend([line, if tag == "F" { "\n" } else { "" }]);
        }
    }
    let bytes: usize = text.split_inclusive('\n').rev().take(TAIL_LINES).map(str::len).sum();
    Ok(text.split_off(text.ceil_char_boundary(text.len() - bytes.min(TAIL_BYTES))))
}
