//! Importing and pulling images.

mod ordinary;
mod pull;
pub mod registry;

use std::path::Path;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::archive::*;
use crate::support::*;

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

#[test]
fn an_imported_shell_runs_a_script() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let path =
        cluster.create(PODS, pod("script", script("exit $((6 * 7))", json!({}), json!({"restartPolicy": "Never"}))));
    let ended = cluster.wait(&path, "has failed", |pod| pod["status"]["phase"] == "Failed");
    assert_eq!(main_container(&ended)["state"]["terminated"]["exitCode"], 42);
}
