//! The real API server.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_api::JsonExt;
use tempfile::TempDir;
use ureq::http::{Request, Response};
use ureq::tls::TlsConfig;

use crate::support::require;

const START_PATIENCE: Duration = Duration::from_secs(300);

pub struct Reference {
    agent: ureq::Agent,
    url: String,
    token: String,
    processes: Vec<Child>,
    folder: TempDir,
}

impl Reference {
    /// `None` if the test must be skipped.
    pub fn find_or_start() -> Option<Self> {
        let Some(path) = std::env::var_os("BERTH_DIFF_KUBECONFIG") else {
            return require("etcd").and_then(|()| require("kube-apiserver")).map(|()| Self::start());
        };
        let config = berth_api::codec::yaml::documents(&std::fs::read(path).unwrap()).unwrap().remove(0);
        Some(Self::at(config["clusters"][0]["cluster"]["server"].text(), config["users"][0]["user"]["token"].text()))
    }

    fn at(url: &str, token: &str) -> Self {
        assert!(url.starts_with("https://127.0.0.1:"), "the certificate is not checked, so {url} must be on loopback");
        #[expect(deprecated, reason = "the server uses ring too")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .disable_verification(true);
        let config = ureq::Agent::config_builder().tls_config(tls.build()).http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(120))).build().into();
        Self { agent, url: url.into(), token: token.into(), processes: Vec::new(), folder: TempDir::new().unwrap() }
    }

    pub fn start() -> Self {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, client, peer] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).unwrap();
        let mut server = Self::at(&format!("https://127.0.0.1:{port}"), &u128::from_le_bytes(secret).to_string());
        let key = rcgen::KeyPair::generate().unwrap();
        let users = format!("{},admin,admin,system:masters\n", server.token);
        for (name, text) in [("users", users), ("private", key.serialize_pem()), ("public", key.public_key_pem())] {
            std::fs::write(server.folder.path().join(name), text).unwrap();
        }
        let (client, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        server.spawn(
            "etcd",
            &format!(
                "--data-dir=data --listen-client-urls={client} --advertise-client-urls={client} \
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
        );
        // WatchList needs a newer etcd than distributions package.
        server.spawn(
            "kube-apiserver",
            &format!(
                "--etcd-servers={client} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=certificates \
                 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=users \
                 --authorization-mode=Node,RBAC --allow-privileged --service-cluster-ip-range=10.96.0.0/16 \
                 --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=public \
                 --service-account-signing-key-file=private --feature-gates=WatchList=false"
            ),
        );
        server.wait_until_ready();
        server
    }

    /// Writes an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        let config = serde_json::json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "clusters": [{"name": "it", "cluster": {"server": self.url, "certificate-authority": "certificates/apiserver.crt"}}],
            "users": [{"name": "it", "user": {"token": self.token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        let path = self.folder.path().join("kubeconfig");
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    pub fn spawn(&mut self, program: &str, flags: &str) {
        let folder: &Path = self.folder.path();
        let log = std::fs::File::options().append(true).create(true).open(folder.join("log")).unwrap();
        let mut command = Command::new(program);
        command.args(flags.split(' ')).current_dir(folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        self.processes.push(command.spawn().unwrap());
    }

    fn wait_until_ready(&mut self) {
        let deadline = Instant::now() + START_PATIENCE;
        while !self.send("GET", "/readyz", &[], b"").is_ok_and(|response| response.status() == 200) {
            let alive = self.processes.iter_mut().all(|process| process.try_wait().unwrap().is_none());
            let log = || std::fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(alive && Instant::now() < deadline, "Kubernetes did not start:\n{}", log());
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.agent.run(request.body(body).unwrap())
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        for process in self.processes.iter_mut().rev() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }
}
