//! Importing image archives.

use std::io::Write;
use std::path::Path;

use berth_api::JsonExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::support::*;

/// An entry whose content starts with `->` is a symbolic link. Names go in unchecked.
fn tar(entries: &[(&str, &[u8])]) -> Vec<u8> {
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

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".into(), |text: String, byte| text + &format!("{byte:02x}"))
}

fn config(layers: &[&[u8]], defaults: &Value) -> Vec<u8> {
    json!({"config": defaults, "rootfs": {"diff_ids": layers.iter().map(|layer| digest(layer)).collect::<Value>()}})
        .to_string()
        .into()
}

fn docker_archive(layer: &[u8], claimed: &[u8]) -> Vec<u8> {
    let manifest = json!([{"Config": "config", "RepoTags": ["example.test/app:1"], "Layers": ["layer"]}]).to_string();
    tar(&[("layer", layer), ("config", &config(&[claimed], &json!({}))), ("manifest.json", manifest.as_bytes())])
}

fn oci_archive(name: &str, layers: &[&[u8]], defaults: &Value) -> Vec<u8> {
    let gzip = |layer: &&[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        encoder.write_all(layer).unwrap();
        encoder.finish().unwrap()
    };
    let (mut blobs, config): (Vec<_>, _) = (layers.iter().map(gzip).collect(), config(layers, defaults));
    let descriptors: Value = blobs.iter().map(|blob| json!({"digest": digest(blob)})).collect();
    let manifest = json!({"config": {"digest": digest(&config)}, "layers": descriptors}).to_string().into_bytes();
    let index = json!({"manifests": [{"digest": digest(&manifest), "annotations": {"org.opencontainers.image.ref.name": name}}]});
    blobs.extend([config, manifest]);
    let (paths, index): (Vec<_>, _) =
        (blobs.iter().map(|blob| format!("blobs/{}", digest(blob).replace(':', "/"))).collect(), index.to_string());
    let entries = paths.iter().map(String::as_str).zip(blobs.iter().map(Vec::as_slice));
    tar(&entries.chain([("index.json", index.as_bytes())]).collect::<Vec<_>>())
}

fn import(cluster: &Cluster, archive: &[u8]) -> std::process::Command {
    let file = cluster.data_dir().with_file_name("image.tar");
    std::fs::write(&file, archive).unwrap();
    cluster.command(&["image", "import", file.to_str().unwrap()])
}

/// The files of the built-in image, which has a program that can run anywhere.
fn runnable_layer(cluster: &Cluster) -> (Vec<u8>, Value) {
    cluster.run_pod("seed", plain_spec());
    let images = berth_image::Images::at(cluster.data_dir().join("images"));
    let image = images.find(berth_image::OWN_IMAGE).unwrap().unwrap();
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_dir_all(".", &images.layer_folders(&image)[0]).unwrap();
    (builder.into_inner().unwrap(), json!(image.defaults))
}

#[test]
fn a_waiting_pod_starts_once_its_layered_image_is_imported() {
    let Some(cluster) = Cluster::with_node() else { return };
    let (base, mut defaults) = runnable_layer(&cluster);
    let middle = tar(&[("etc/passwd", b"app:x:1234:99::/:/"), ("hidden", b"1"), ("wiped/old", b"2")]);
    let top = tar(&[(".wh.hidden", b""), ("wiped/.wh..wh..opq", b""), ("wiped/new", b"fresh")]);
    defaults.set("User", "app");
    let printing = |file: &str| {
        let args = json!(["--exit=0", "--print=/proc/self/status", format!("--print=/{file}")]);
        let spec = spec(json!({"image": "example.test/app:1", "args": args}), json!({"restartPolicy": "Never"}));
        cluster.create(PODS, pod(&file.replace('/', "-"), spec))
    };
    let pods = [("wiped/new", "Succeeded"), ("wiped/old", "Failed"), ("hidden", "Failed")]
        .map(|(file, phase)| (printing(file), phase));
    cluster.wait_event("hidden", "Failed");
    assert!(
        import(&cluster, &oci_archive("example.test/app:1", &[&base, &middle, &top], &defaults))
            .output()
            .unwrap()
            .status
            .success()
    );
    for (path, phase) in pods {
        cluster.wait(&path, phase, |pod| pod["status"]["phase"] == phase);
        assert!(cluster.get(&format!("{path}/log")).text().contains("Uid: 1234"));
    }
}

#[test]
fn a_bad_archive_is_refused_and_writes_nothing_outside() {
    let Some(cluster) = Cluster::with_node() else { return };
    let outside = cluster.data_dir().with_file_name("outside");
    std::fs::create_dir(&outside).unwrap();
    let (good, link) = (tar(&[("file", b"x")]), format!("->{}", outside.display()));
    let of = |entries: &[(&str, &[u8])]| docker_archive(&tar(entries), &tar(entries));
    let cases = [
        (of(&[("../../../../../outside/file", b"x")]), "leaves the layer"),
        (of(&[("link", link.as_bytes()), ("link/file", b"x")]), "through a link"),
        (of(&[("link", link.as_bytes()), ("link/.wh.file", b"")]), "through a link"),
        (docker_archive(&good, b"other"), "does not match its digest"),
        (docker_archive(&good, &good)[..700].to_vec(), "cut short"),
        (good.clone(), "docker save"),
    ];
    for (archive, words) in cases {
        let message = stderr_of(&mut import(&cluster, &archive));
        assert!(message.contains(words), "{message}");
    }
    assert!(Path::new(&outside).read_dir().unwrap().next().is_none());
    assert!(import(&cluster, &docker_archive(&good, &good)).output().unwrap().status.success());
    let listed: Value =
        serde_json::from_slice(&cluster.command(&["image", "list", "-o", "json"]).output().unwrap().stdout).unwrap();
    assert_eq!(listed.items().iter().map(|image| image["name"].text()).collect::<Vec<_>>(), ["example.test/app:1"]);
}
