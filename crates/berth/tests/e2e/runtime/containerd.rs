//! A containerd of the test's own.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use serde_json::json;
use tempfile::TempDir;

use crate::support::archive::{SHELL_IMAGE, digest, shell_layer, tar};
use crate::support::*;

/// In the test's own `/run`.
const SOCKET: &str = "/run/containerd/containerd.sock";
const CNI_PLUGINS: &str = "/usr/lib/cni";

pub struct Containerd {
    daemon: Child,
    folder: TempDir,
}

impl Containerd {
    /// `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        require("containerd").and(require("runc")).and(require("iptables"))?;
        if !Path::new(CNI_PLUGINS).exists() {
            return skip("needs the CNI plugins");
        }
        let (layer, folder) = (shell_layer()?, TempDir::new().unwrap());
        isolate()?;
        // containerd and the plugins keep some state there, whatever they are told.
        for path in ["/run", "/var/lib"] {
            mount("state", path, "tmpfs", MountFlags::empty(), None).unwrap();
        }
        mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC).unwrap();
        configure(folder.path());
        let archive = folder.path().join("image.tar");
        std::fs::write(&archive, image(&layer)).unwrap();
        let containerd = Self { daemon: launch(folder.path()), folder };
        ctr(&["image", "import", archive.to_str().unwrap()]).unwrap();
        Some(containerd)
    }

    pub fn cluster(&self) -> Cluster {
        Cluster::start(&["--cri", SOCKET])
    }

    pub fn restart(&mut self) {
        self.stop();
        self.daemon = launch(self.folder.path());
    }

    /// Of containers, sandboxes and addresses.
    pub fn is_empty(&self) -> bool {
        let mut addresses = std::fs::read_dir("/var/lib/cni/networks/test").unwrap().flatten();
        ctr(&["container", "list", "--quiet"]).unwrap().is_empty()
            && !addresses.any(|entry| entry.file_name().to_string_lossy().starts_with("10."))
    }

    fn stop(&mut self) {
        self.daemon.kill().unwrap();
        self.daemon.wait().unwrap();
    }
}

impl Drop for Containerd {
    fn drop(&mut self) {
        self.stop();
    }
}

fn configure(folder: &Path) {
    let bridge = json!({
        "type": "bridge", "isDefaultGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
    });
    let ports = json!({"type": "portmap", "capabilities": {"portMappings": true}});
    let network = json!({"cniVersion": "1.0.0", "name": "test", "plugins": [bridge, ports]});
    std::fs::write(folder.join("test.conflist"), network.to_string()).unwrap();
    let settings = format!(
        "version = 2\nroot = {:?}\ndisabled_plugins = ['io.containerd.internal.v1.opt']\n\
         [plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = {SHELL_IMAGE:?}\nrestrict_oom_score_adj = true\n\
         cni = {{ bin_dir = {CNI_PLUGINS:?}, conf_dir = {folder:?} }}\n",
        folder.join("root")
    );
    std::fs::write(folder.join("containerd.toml"), settings).unwrap();
}

/// Its own command waits, so that it also serves as the sandbox's image.
fn image(layer: &[u8]) -> Vec<u8> {
    let config = json!({
        "architecture": berth_api::architecture(), "os": "linux",
        "config": {"Cmd": ["sleep", "9999"], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    });
    let manifest = json!([{"Config": "config", "RepoTags": [SHELL_IMAGE], "Layers": ["layer"]}]);
    let [config, manifest] = [config, manifest].map(|json| json.to_string().into_bytes());
    tar(&[("layer", layer), ("config", &config), ("manifest.json", &manifest)])
}

fn launch(folder: &Path) -> Child {
    let mut command = Command::new("containerd");
    command.arg("--config").arg(folder.join("containerd.toml")).stdout(Stdio::null()).stderr(Stdio::null());
    let daemon = command.spawn().unwrap();
    until("containerd listens", || std::os::unix::net::UnixStream::connect(SOCKET).is_ok());
    daemon
}

fn ctr(arguments: &[&str]) -> Result<Vec<u8>, String> {
    let output = Command::new("ctr").args(["--address", SOCKET, "--namespace", "k8s.io"]).args(arguments).output();
    let output = output.unwrap();
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}
