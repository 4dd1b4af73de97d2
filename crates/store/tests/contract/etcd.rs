//! A real etcd of one member, on loopback.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use berth_store::{Cipher, Members, OpenError, Store};
use tempfile::TempDir;

pub struct Etcd {
    process: Child,
    pub port: u16,
    _folder: TempDir,
}

impl Etcd {
    /// `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        loop {
            let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let [port, peer] = listeners.map(|listener| listener.local_addr().unwrap().port());
            let (folder, client, peer) = (TempDir::new().unwrap(), url(port), url(peer));
            let flags = format!(
                "--data-dir=data --listen-client-urls={client} --advertise-client-urls={client} --listen-peer-urls={peer} \
                 --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            );
            let spawned =
                Command::new("etcd").args(flags.split(' ')).current_dir(&folder).stderr(Stdio::null()).spawn();
            let Ok(process) = spawned else {
                assert!(std::env::var_os("BERTH_NO_SKIP").is_none(), "this test may not be skipped, but it needs etcd");
                std::io::stderr().write_all(b"SKIPPED a part of the store's contract: it needs etcd\n").unwrap();
                return None;
            };
            let mut etcd = Self { process, port, _folder: folder };
            // It exits if another test has taken a port meanwhile.
            while etcd.process.try_wait().unwrap().is_none() {
                if TcpStream::connect(("127.0.0.1", port)).is_ok() && etcd.control(&["endpoint", "health"]).is_some() {
                    return Some(etcd);
                }
                std::thread::sleep(Duration::from_millis(50));
            }
        }
    }

    /// What `etcdctl` prints, if it succeeds.
    pub fn control(&self, arguments: &[&str]) -> Option<String> {
        let output = Command::new("etcdctl").args(["--endpoints", &url(self.port)]).args(arguments).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }

    pub async fn open(&self, cipher: &Cipher) -> Result<Store, OpenError> {
        Store::open_etcd(members(self.port), cipher.clone(), true).await
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

pub fn members(port: u16) -> Members {
    Members::new(&[url(port)], None).unwrap()
}
