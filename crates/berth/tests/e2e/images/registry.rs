//! A real registry on loopback, and what it takes to push to it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::archive::digest;
use crate::support::*;

pub const LOGIN: &str = "team:open sesame";
const HASHED_LOGIN: &str = "team:$2b$04$0xhgnXXT4aesGHgto8ePEuvIIRb06e/dweLXK6L8sVtURfXRB3pXW";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Servers on several ports over one storage. The test's network must be its own.
pub struct Registry {
    pub folder: TempDir,
    servers: Vec<Child>,
}

impl Registry {
    pub const OPEN: &str = "127.0.0.1:5000";
    /// Wants `LOGIN`, over TLS with the certificate in `ca.pem`.
    pub const PRIVATE: &str = "localhost:5001";
    /// Wants a token, which it gives for `LOGIN`, and redirects to `OPEN`.
    pub const WITH_TOKENS: &str = "127.0.0.1:5002";

    pub fn start() -> Option<Self> {
        require("docker-registry")?;
        let mut registry = Self { folder: TempDir::new().unwrap(), servers: Vec::new() };
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let tls = json!({
            "certificate": registry.write("ca.pem", &identity.cert.pem()),
            "key": registry.write("key.pem", &identity.signing_key.serialize_pem()),
        });
        let auth = json!({"htpasswd": {"realm": "test", "path": registry.write("logins", HASHED_LOGIN)}});
        registry.serve(Self::OPEN, json!({"http": {"addr": Self::OPEN}}));
        registry.serve(Self::PRIVATE, json!({"http": {"addr": Self::PRIVATE, "tls": tls}, "auth": auth}));
        let listener = TcpListener::bind(Self::WITH_TOKENS).unwrap();
        std::thread::spawn(move || listener.incoming().flatten().for_each(demand_token));
        Some(registry)
    }

    fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    fn serve(&mut self, address: &str, mut config: Value) {
        config["version"] = "0.1".into();
        config["storage"] = json!({"filesystem": {"rootdirectory": self.folder.path()}});
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(self.write(address, &config.to_string())).stdout(Stdio::null()).stderr(Stdio::null());
        self.servers.push(command.spawn().unwrap());
        until("the registry listens", || TcpStream::connect(address).is_ok());
    }

    /// Each layer is its content and its compressed form. Returns the manifest's descriptor.
    pub fn push(&self, repository: &str, tag: &str, architecture: &str, layers: &[(&[u8], Vec<u8>)]) -> Value {
        let contents: Value = layers.iter().map(|(content, _)| digest(content)).collect();
        let config =
            json!({"architecture": architecture, "os": "linux", "rootfs": {"type": "layers", "diff_ids": contents}});
        let blob = |media_type: &str, bytes: &[u8]| {
            let begun = agent().post(format!("http://{}/v2/{repository}/blobs/uploads/", Self::OPEN)).send_empty();
            let location = begun.unwrap().headers()["location"].to_str().unwrap().to_owned();
            agent().put(format!("{location}&digest={}", digest(bytes))).send(bytes).unwrap();
            json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": blob("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes()),
            "layers": layers.iter().map(|(_, bytes)| blob("application/vnd.oci.image.layer.v1.tar", bytes)).collect::<Value>(),
        });
        let mut descriptor = put(repository, tag, &manifest);
        descriptor["platform"] = json!({"os": "linux", "architecture": architecture});
        descriptor
    }

    pub fn push_index(&self, repository: &str, tag: &str, manifests: &[&Value]) -> Value {
        let index =
            json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": manifests});
        put(repository, tag, &index)
    }

    /// Changes the last byte of a stored blob.
    pub fn damage(&self, blob: &[u8]) {
        let hex = digest(blob).replace("sha256:", "");
        let damaged = [&blob[..blob.len() - 1], &[!blob[blob.len() - 1]]].concat();
        let path = format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]);
        std::fs::write(self.folder.path().join(path), damaged).unwrap();
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        for server in &mut self.servers {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }
}

/// A pull secret's content.
pub fn logins(host: &str, login: &str) -> String {
    json!({"auths": {host: {"auth": BASE64_STANDARD.encode(login)}}}).to_string()
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

fn put(repository: &str, tag: &str, document: &Value) -> Value {
    let (url, text) = (format!("http://{}/v2/{repository}/manifests/{tag}", Registry::OPEN), document.to_string());
    agent().put(url).content_type(document["mediaType"].as_str().unwrap()).send(&text).unwrap();
    json!({"mediaType": document["mediaType"], "digest": digest(text.as_bytes()), "size": text.len()})
}

fn demand_token(mut stream: TcpStream) {
    let mut reader = BufReader::new(&stream);
    let is_plain = reader.fill_buf().unwrap().first().is_some_and(u8::is_ascii_uppercase);
    let lines = reader.lines().take(if is_plain { 50 } else { 0 });
    let head: Vec<_> = lines.map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let shows = |secret: &str| head.iter().any(|line| line.ends_with(secret));
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let reply = if path.starts_with("/token?")
        && ["service=test", "scope=repository"].iter().all(|it| path.contains(it))
        && shows(&BASE64_STANDARD.encode(LOGIN))
    {
        "200 OK\r\nConnection: close\r\n\r\n{\"token\": \"ticket\"}".into()
    } else if shows("Bearer ticket") {
        format!("307 Moved\r\nConnection: close\r\nLocation: http://{}{path}\r\n\r\n", Registry::OPEN)
    } else {
        let challenge = format!(r#"Bearer realm="http://{}/token",service="test""#, Registry::WITH_TOKENS);
        format!("401 Unauthorized\r\nConnection: close\r\nWWW-Authenticate: {challenge}\r\n\r\n")
    };
    write!(stream, "HTTP/1.1 {reply}").ok();
}
