//! Machine configuration on a real node, and what the pools' decisions need from a real server.

mod attempt;
mod commands;
mod etcd;
mod executable;
mod keeper;
mod layout;
mod record;
mod root;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use berth_api::{Client, Key, Object, Write};
use berth_pools::{DefaultPools, MASTER_LABEL, Report};
use berth_store::Store;
use berth_view::Decider;
use futures_util::future::BoxFuture;
use serde_json::json;

use crate::data_dir::DataDir;
use commands::Commands;
pub use executable::{Executable, Fixed};
use keeper::Keeper;
use record::Record;
use root::Root;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const SERVER_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", MASTER_LABEL];

#[derive(Clone, Default, clap::Args)]
#[group(id = "configure")]
pub struct Flags {
    /// Let MachineConfigs write files and systemd units on this machine
    #[arg(long)]
    machine_config: bool,
    /// The folder that their paths start from [default: /]
    #[arg(long, value_name = "DIR", requires = "machine_config")]
    machine_config_root: Option<PathBuf>,
    /// A shell command that puts the written files into effect, or `reboot` [default: nothing is restarted]
    #[arg(long, value_name = "COMMAND", requires = "machine_config")]
    machine_config_restart: Option<String>,
    /// A shell command that must succeed after that, or the config is rolled back
    #[arg(long, value_name = "COMMAND", requires = "machine_config")]
    machine_config_verify: Option<String>,
}

impl Flags {
    /// Run the result only once the node has started, or a config that keeps it from starting would pass for good.
    pub fn open(
        &self,
        data: &DataDir,
        client: Arc<dyn Client>,
        node: &str,
        executable: Arc<dyn Executable>,
    ) -> Result<BoxFuture<'static, ()>> {
        let node = Key::node(node);
        if !self.machine_config {
            return Ok(Box::pin(amend_node(client, node, Report::withdraw)));
        }
        let path = self.machine_config_root.as_deref().unwrap_or(Path::new("/"));
        let root = Root::open(path, data.path())
            .with_context(|| format!("cannot use {} as --machine-config-root", path.display()))?;
        let commands =
            Commands { restart: self.machine_config_restart.clone(), verify: self.machine_config_verify.clone() };
        ensure!(
            !commands.reboots() || root.path() == Path::new("/"),
            "a reboot does not put files under {} into effect; pass another --machine-config-restart",
            root.path().display()
        );
        let record = Record::load(data, root.path())?;
        let keeper = Keeper { client, node, data: data.clone(), root, commands, executable, record, checked: None };
        Ok(Box::pin(keeper.run()))
    }
}

pub fn server_labels() -> Vec<(String, String)> {
    SERVER_LABELS.map(|label| (label.into(), String::new())).into()
}

/// For a Node that was registered without them.
pub async fn label_server(client: Arc<dyn Client>, node: Key) {
    let patch = json!({"metadata": {"labels": {SERVER_LABELS[0]: "", SERVER_LABELS[1]: ""}}});
    let label = |node: &Object| node.labels.get(MASTER_LABEL).is_none().then(|| Write::amend(node, patch.clone()));
    amend_node(client, node, label).await;
}

/// Once, and only if the node exists.
async fn amend_node(client: Arc<dyn Client>, node: Key, change: impl Fn(&Object) -> Option<Write>) {
    loop {
        if let Ok(found) = client.get(&node).await {
            let Some(write) = found.and_then(|node| change(&node)) else { return };
            if client.write(write).await.is_ok() {
                return;
            }
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

pub fn deciders(store: &Store) -> Vec<Box<dyn Decider>> {
    let etcd = store.etcd().map(|etcd| Arc::new(etcd::Examiner::new(etcd.clone())) as _);
    let mut deciders = berth_pools::all(berth_pools::Settings { etcd, ..Default::default() });
    deciders.push(Box::new(DefaultPools::default()));
    deciders
}
