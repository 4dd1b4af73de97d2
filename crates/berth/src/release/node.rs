//! A node's part in an upgrade: its pool names a release, and it switches to that executable.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use berth_api::{Client, JsonExt, Key, Write};
use berth_upgrade::EXECUTABLE_ANNOTATION;
use serde_json::json;

use super::Executable;
use super::executables::Executables;
use crate::configure;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A node that may not switch takes the rest of its config, so that it does not stop its pool.
#[async_trait]
impl configure::Executable for Executable {
    async fn prepare(&self, release: &str) -> Result<()> {
        if !self.flags.allow_upgrades {
            tracing::warn!("this node keeps its executable in place of {release}, since it lacks --allow-upgrades");
        } else if self.running != release {
            self.stage(release).await?;
        }
        Ok(())
    }

    async fn switch(&self, release: Option<&str>, attempt: &str) -> Result<()> {
        let image = release.unwrap_or_default();
        if self.is_on_trial() {
            // The verdict is the guard's, and comes as another restart.
            return std::future::pending().await;
        }
        if !self.flags.allow_upgrades || self.running == image {
            return Ok(());
        }
        self.check_not_failed(image, attempt)?;
        if release.is_some() && Executables::of(&self.data).path_of(image).is_err() {
            self.stage(image).await?;
        }
        self.try_out(image, attempt).await
    }
}

/// For the node in a server's process, whose executable changes when the server has the turn.
pub struct OfServer(pub Arc<Executable>);

#[async_trait]
impl configure::Executable for OfServer {
    async fn prepare(&self, release: &str) -> Result<()> {
        let is_content = self.0.running == release || !self.0.flags.allow_upgrades;
        ensure!(is_content, "a server takes its executable from the ClusterVersion, not from osImageURL");
        Ok(())
    }

    async fn switch(&self, _: Option<&str>, _: &str) -> Result<()> {
        Ok(())
    }
}

/// Call it once a joined node has started. It says on the Node which executable runs.
pub fn announce(executable: &Executable, client: Arc<dyn Client>, node: Key) {
    executable.show_pulse(client.clone(), node.clone());
    let running = executable.running.clone();
    let patch =
        json!({"metadata": {"annotations": {EXECUTABLE_ANNOTATION: (!running.is_empty()).then_some(&running)}}});
    tokio::spawn(async move {
        loop {
            match client.get(&node).await {
                Ok(Some(node))
                    if node.content()["metadata"]["annotations"][EXECUTABLE_ANNOTATION].text() == running =>
                {
                    return;
                }
                Ok(Some(node)) => drop(client.write(Write::amend(&node, patch.clone())).await),
                _ => {}
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    });
}
