//! Releases that must not start.

use super::*;

#[test]
fn the_same_files_give_the_same_archive_and_a_broken_folder_none() {
    let one = Folder::new("1.0.0").with_map("1.yaml", "a").with_map("2.yaml", "b").with_script("true");
    let other = Folder::new("1.0.0").with_script("true").with_map("2.yaml", "b").with_map("1.yaml", "a");
    let file = fs::File::open(other.0.path().join("release/berth")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(one.build(), other.build());
    assert!(fs::read(one.archive()).unwrap() == fs::read(other.archive()).unwrap());
    assert_ne!(one.build(), other.with_map("2.yaml", "c").build());

    let valid = || Folder::new("1.0.0").with_map("1.yaml", "a");
    for (folder, words) in [
        (Folder::new("one"), "release.yaml: version is \"one\""),
        (valid().with("manifests/2.yaml", "a: ["), "manifests/2.yaml: line"),
        (valid().with("manifests/2.yaml", "{apiVersion: v1, kind: Pod}"), "2.yaml: Pod: it has no metadata.name"),
        (valid().with_map("2.yaml", "a"), "2.yaml: ConfigMap a: it repeats an object of manifests/1.yaml"),
        (valid().with("stray.yaml", ""), "stray.yaml would not be applied"),
        (valid().with("berth", "text"), "berth: it is neither a Linux executable nor a script"),
    ] {
        let said = stderr_of(&mut folder.builder());
        assert!(said.contains(words) && !folder.archive().exists(), "{said}");
    }
}

#[test]
fn a_bad_release_is_refused_by_name_before_anything_is_touched() {
    let Some(()) = isolate() else { return };
    let cluster = Cluster::control_plane();
    let (data, valid) = (cluster.data_dir(), |version| Folder::new(version).with_map("1.yaml", "untouched"));
    let refused = |image: &str, reason: &str, words: &[&str]| {
        ask_for(&cluster, image);
        let condition = says(&cluster, "ReleaseAccepted", &[&[image], words].concat());
        assert_eq!((condition["status"].text(), condition["reason"].text()), ("False", reason));
    };
    let good = valid("1.0.0");
    let (image, wrong) = (good.import_into(&data), format!("localhost/release@sha256:{}", "0".repeat(64)));
    refused("localhost/release:1", "NotPinned", &["not pinned by a digest"]);
    // A name is no proof of a digest.
    output_of(cluster.command(&["image", "import", "--name", &wrong]).arg(good.archive()));
    refused(&wrong, "RetrievePayload", &["no imported image has that digest"]);

    let riscv = [&b"\x7fELF\x02\x01"[..], &[0; 12], &[243, 0]].concat();
    refused(&valid("1.0.1").with("berth", riscv).import_into(&data), "LoadPayload", &["it is for riscv64"]);

    let broken = valid("1.0.2")
        .with_object("2.yaml", ("v1", "Secret"), json!({"metadata": {"name": "typo"}, "dat": {}}))
        .with_object("3.yaml", ("example.test/v1", "Widget"), named("odd"))
        .with_object("4.yaml", ("apps/v1", "Deployment"), json!({"metadata": {"name": "empty", "namespace": "new"}}))
        .with_object("4-new.yaml", ("v1", "Namespace"), named("new"))
        .with_object("5.yaml", ("v1", "Secret"), json!({"metadata": {"name": "lost", "namespace": "nowhere"}}));
    let words = ["2.yaml: Secret typo", "no kind Widget", "4.yaml: Deployment empty", "its namespace nowhere"];
    refused(&broken.import_into(&data), "PreconditionChecks", &words);

    let damaged = valid("1.0.3").with_map("rots.yaml", "rots").import_into(&data);
    let layers = fs::read_dir(data.join("images/layers")).unwrap();
    let file = layers.map(|layer| layer.unwrap().path().join("manifests/rots.yaml")).find(|file| file.exists());
    fs::write(file.unwrap(), "").unwrap();
    refused(&damaged, "LoadPayload", &["manifests/rots.yaml does not match its checksum"]);

    cluster.patch(VERSION, json!({"spec": {"desiredUpdate": {"image": image, "version": "2.0.0"}}}));
    says(&cluster, "ReleaseAccepted", &["it has version 1.0.0", "asks for 2.0.0"]);
    assert_eq!(history(&cluster.get(VERSION)["status"]).len(), 1);
    assert!(!cluster.exists(&format!("{CONFIG_MAPS}/untouched")) && !cluster.exists(&format!("{NAMESPACES}/new")));

    // One that is asked for too early starts when its image arrives.
    let late = valid("1.0.4");
    refused(&late.build(), "RetrievePayload", &["a pull failed"]);
    completed(&cluster, &late.import_into(&data));
    assert!(cluster.exists(&format!("{CONFIG_MAPS}/untouched")));
}

#[test]
fn a_cluster_version_of_another_name_says_that_it_does_nothing() {
    let cluster = Cluster::control_plane();
    let stray = json!({"metadata": {"name": "cluster"}, "spec": {"desiredUpdate": {"version": "2.0.0"}}});
    let stray = cluster.create(VERSION.trim_end_matches("/version"), stray);
    cluster.wait(&stray, "is refused", |it| find_condition(&it["status"], "ReleaseAccepted")["reason"] == "WrongName");
}
