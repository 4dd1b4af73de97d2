//! Chooses what runs a node's containers.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use berth_network::Bridge;
use berth_runtime::{BuiltIn, Cri, Runtime};

use crate::data_dir::DataDir;
use crate::node::Unprivileged;

#[derive(Clone, Default, clap::Args)]
pub struct Engine {
    /// Have containerd or CRI-O at this socket run the containers, with its images and CNI plugins
    #[arg(long, value_name = "SOCKET")]
    pub cri: Option<PathBuf>,
}

impl Engine {
    /// There is no bridge where CNI plugins connect the pods. `owner` names the node's links.
    pub async fn open(&self, data: &DataDir, owner: &str) -> Result<(Arc<dyn Runtime>, Option<Arc<Bridge>>)> {
        let (socket, clock) = (self.socket()?, crate::real_clock());
        // Two runtimes would each run a copy of every pod.
        if let Some(earlier) = Cri::socket_in_use(&data.cri()).filter(|earlier| Some(earlier) != socket.as_ref()) {
            bail!("this node ran with --cri {}; pass that again, or run `berth down` first", earlier.display());
        }
        let Some(socket) = socket else {
            let bridge = Arc::new(Bridge::open(owner).await.map_err(|why| Unprivileged::Confined(why.to_string()))?);
            return Ok((
                Arc::new(BuiltIn::open(data.containers(), data.images(), bridge.clone(), clock)),
                Some(bridge),
            ));
        };
        ensure!(!BuiltIn::has_pods(&data.containers()), "the built-in runtime still runs pods; run `berth down` first");
        let cri = Cri::open(&socket, data.cri(), clock).await.map_err(|why| anyhow!("cannot use --cri: {why}"))?;
        Ok((Arc::new(cri), None))
    }

    /// The kubelet's spelling, `unix:///PATH`, works too.
    fn socket(&self) -> Result<Option<PathBuf>> {
        let path = self.cri.as_ref().map(|given| given.to_string_lossy().trim_start_matches("unix://").to_owned());
        path.map(std::path::absolute).transpose().context("--cri needs the path of a socket")
    }
}
