//! Pulling from a real registry.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use berth_api::{JsonExt, architecture};
use berth_image::{Image, Images};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tempfile::TempDir;

use super::registry::{LOGIN, Registry, logins};
use crate::support::archive::*;
use crate::support::*;

struct Node(TempDir);

impl Node {
    fn with_registry() -> Option<(Self, Registry)> {
        isolate()?;
        Some((Self(TempDir::new().unwrap()), Registry::start()?))
    }

    fn images(&self) -> Images {
        Images::at(self.0.path())
    }

    fn pull(&self, name: &str, secrets: &[String]) -> Result<Image, String> {
        let secrets = secrets.iter().map(|secret| secret.clone().into_bytes()).collect();
        self.images().pull(name, secrets, &AtomicBool::new(false)).map_err(|error| error.to_string())
    }

    #[track_caller]
    fn refuses(&self, name: &str, secrets: &[String], words: &str) {
        let message = self.pull(name, secrets).unwrap_err();
        assert!(message.contains(words), "{message}");
    }

    fn configure(&self, yaml: &str) {
        std::fs::write(self.0.path().join("registries.yaml"), yaml).unwrap();
    }
}

/// In two frames with a skippable one between them, as chunked layers are.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    let frame = |part: &[u8]| compress_to_vec(part, CompressionLevel::Fastest);
    [frame(&bytes[..100]), b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec(), frame(&bytes[100..])].concat()
}

#[test]
fn an_image_arrives_verified_and_for_this_machine() {
    let Some((node, registry)) = Node::with_registry() else { return };
    let [lower, upper, bad] = [b"1", b"2", b"3"].map(|content| tar(&[("file", content)]));
    let ours = registry.push("app", "ours", architecture(), &[(&lower, gzip(&lower)), (&upper, zstd(&upper))]);
    let foreign = registry.push("app", "foreign", "mips", &[(&bad, bad.clone())]);
    let index = registry.push_index("app", "both", &[&foreign, &ours]);
    registry.push_index("app", "others", &[&foreign]);
    registry.push("app", "damaged", architecture(), &[(&bad, gzip(&bad))]);
    registry.damage(&gzip(&bad));

    let name = |version: &str| format!("{}/app{version}", Registry::OPEN);
    let image = node.pull(&name(":both"), &[]).unwrap();
    let content = |layer: &std::path::PathBuf| std::fs::read_to_string(layer.join("file")).unwrap();
    assert_eq!(node.images().layer_folders(&image).iter().map(content).collect::<Vec<_>>(), ["2", "1"]);
    let by_digest = name(&format!("@{}", index["digest"].text()));
    assert_eq!((image.source.as_ref(), node.pull(&by_digest, &[]).unwrap().id), (Some(&by_digest), image.id));

    node.refuses(&name(":absent"), &[], "has no version absent of app");
    node.refuses(&name(":foreign"), &[], "it is for mips");
    node.refuses(&name(":others"), &[], "it is for linux/mips");
    node.refuses(&name(":damaged"), &[], "does not match that digest");
    node.refuses(&name("@sha256:00"), &[], "64 hexadecimal digits");
    node.refuses("127.0.0.1:5009/app", &[], "cannot reach 127.0.0.1:5009");
    assert_eq!(node.images().list().unwrap().len(), 2);
}

#[test]
fn logins_authorities_and_mirrors_are_honoured() {
    let Some((node, registry)) = Node::with_registry() else { return };
    let layer = tar(&[("file", b"1")]);
    registry.push("team/app", "1", architecture(), &[(&layer, layer.clone())]);
    node.refuses(&format!("{}/team/app:1", Registry::PRIVATE), &[], "set ca for it");
    node.configure(&format!("{}: {{ca: {}/ca.pem}}", Registry::PRIVATE, registry.folder.path().display()));
    for host in [Registry::PRIVATE, Registry::WITH_TOKENS] {
        let (name, wrong) = (format!("{host}/team/app:1"), logins(host, "team:guess"));
        node.refuses(&name, &[logins("example.test", LOGIN)], "set spec.imagePullSecrets");
        node.refuses(&name, std::slice::from_ref(&wrong), "refused the credentials");
        node.pull(&name, &[wrong, logins(host, LOGIN)]).unwrap();
    }

    node.configure(&format!(
        "127.0.0.1:5008: {{mirrors: ['http://127.0.0.1:5009', 'http://{}/team']}}",
        Registry::OPEN
    ));
    assert_eq!(node.pull("127.0.0.1:5008/app:1", &[]).unwrap().name, "127.0.0.1:5008/app:1");
    node.configure("127.0.0.1:5008: {mirror: []}");
    node.refuses("127.0.0.1:5008/app:1", &[], "registries.yaml: unknown field `mirror`");
}

#[test]
fn collection_takes_the_oldest_pulled_image_that_nothing_uses() {
    let Some((node, registry)) = Node::with_registry() else { return };
    let pull = |tag: &str, content: &[u8]| {
        let layer = tar(&[("file", content)]);
        registry.push("app", tag, architecture(), &[(&layer, layer.clone())]);
        node.pull(&format!("{}/app:{tag}", Registry::OPEN), &[]).unwrap()
    };
    let (images, imported) = (node.images(), tar(&[("file", b"imported")]));
    images.import(&docker_archive(&imported, &imported)[..], None).unwrap();
    let [running, old, replaced, new] =
        [("running", b"1"), ("old", b"2"), ("new", b"3"), ("new", b"4")].map(|(tag, content)| pull(tag, content));
    let in_use: BTreeSet<_> = images.layer_folders(&running).into_iter().collect();
    let left_after = |bytes| {
        assert!(images.collect(bytes, &in_use).unwrap() > 0);
        [&running, &old, &replaced, &new].map(|image| images.is_whole(image))
    };
    assert_eq!(left_after(0), [true, true, false, true]);
    assert_eq!(left_after(1), [true, false, false, true]);
    assert_eq!(left_after(u64::MAX), [true, false, false, false]);
    assert!(images.is_whole(&images.find("example.test/app:1").unwrap().unwrap()));
}
