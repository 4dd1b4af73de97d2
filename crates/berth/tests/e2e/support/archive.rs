//! Builds image archives.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use super::{Cluster, require};

/// An image of BusyBox, which `Cluster::with_shell` loads.
pub const SHELL_IMAGE: &str = "example.test/busybox:1";

/// An entry whose content starts with `->` is a symbolic link. Names go in unchecked.
pub fn tar(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in entries {
        let (mut header, target) = (Header::new_gnu(), content.strip_prefix(b"->"));
        let content = if target.is_some() { &[][..] } else { content };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target.unwrap_or_default()).unwrap();
        header.set_entry_type(if target.is_some() { EntryType::Symlink } else { EntryType::Regular });
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".into(), |text: String, byte| text + &format!("{byte:02x}"))
}

pub fn config(layers: &[&[u8]], defaults: &Value) -> Vec<u8> {
    json!({"config": defaults, "rootfs": {"diff_ids": layers.iter().map(|layer| digest(layer)).collect::<Value>()}})
        .to_string()
        .into()
}

pub fn docker_archive(layer: &[u8], claimed: &[u8]) -> Vec<u8> {
    let manifest = json!([{"Config": "config", "RepoTags": ["example.test/app:1"], "Layers": ["layer"]}]).to_string();
    tar(&[("layer", layer), ("config", &config(&[claimed], &json!({}))), ("manifest.json", manifest.as_bytes())])
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn oci_archive(name: &str, layers: &[&[u8]], defaults: &Value) -> Vec<u8> {
    let (mut blobs, config): (Vec<_>, _) = (layers.iter().map(|layer| gzip(layer)).collect(), config(layers, defaults));
    let descriptors: Value = blobs.iter().map(|blob| json!({"digest": digest(blob)})).collect();
    let manifest = json!({"config": {"digest": digest(&config)}, "layers": descriptors}).to_string().into_bytes();
    let index = json!({"manifests": [{"digest": digest(&manifest), "annotations": {"org.opencontainers.image.ref.name": name}}]});
    blobs.extend([config, manifest]);
    let (paths, index): (Vec<_>, _) =
        (blobs.iter().map(|blob| format!("blobs/{}", digest(blob).replace(':', "/"))).collect(), index.to_string());
    let entries = paths.iter().map(String::as_str).zip(blobs.iter().map(Vec::as_slice));
    tar(&entries.chain([("index.json", index.as_bytes())]).collect::<Vec<_>>())
}

pub fn import(cluster: &Cluster, archive: &[u8]) -> std::process::Command {
    let file = cluster.data_dir().with_file_name("image.tar");
    std::fs::write(&file, archive).unwrap();
    cluster.command(&["image", "import", file.to_str().unwrap()])
}

/// `None` if the test must be skipped.
pub fn shell_archive() -> Option<Vec<u8>> {
    Some(oci_archive(SHELL_IMAGE, &[&shell_layer()?], &json!({"Cmd": ["sh"], "Env": ["PATH=/bin"]})))
}

pub fn shell_layer() -> Option<Vec<u8>> {
    require("busybox")?;
    let said = |arguments: &[&str]| Command::new("busybox").args(arguments).output().unwrap().stdout;
    let (program, applets) = (said(&["cat", "/proc/self/exe"]), String::from_utf8(said(&["--list"])).unwrap());
    let links: Vec<_> = applets.lines().filter(|name| *name != "busybox").map(|name| format!("bin/{name}")).collect();
    let files = [("bin/busybox", &program[..]), ("etc/passwd", b"root:x:0:0::/:/bin/sh\n"), ("tmp/.keep", b"")];
    let links = links.iter().map(|name| (name.as_str(), &b"->busybox"[..]));
    Some(tar(&files.into_iter().chain(links).collect::<Vec<_>>()))
}

impl Cluster {
    /// A cluster whose node has `SHELL_IMAGE`. `None` if the test must be skipped.
    pub fn with_shell() -> Option<Self> {
        let (archive, cluster) = (shell_archive()?, Self::with_node()?);
        assert!(import(&cluster, &archive).output().unwrap().status.success());
        Some(cluster)
    }
}
