use std::io::Write;

use base64::Engine;
use serde_json::{Value, json};

use super::*;

fn spec(files: Value, units: Value) -> Value {
    json!({"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": files}, "systemd": {"units": units}}})
}

fn file(path: &str, contents: Value) -> Value {
    spec(json!([{"path": path, "contents": contents}]), json!([]))
}

fn gzipped(bytes: &[u8]) -> Value {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    let text = base64::engine::general_purpose::STANDARD.encode(encoder.finish().unwrap());
    json!({"source": format!("data:;base64,{text}"), "compression": "gzip"})
}

#[test]
fn contents_decode_in_every_form() {
    let mut hashed = gzipped(b"abc");
    hashed["verification"] = json!({"hash": "sha256-ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"});
    let forms = [
        (json!({"source": "data:,a+b%20c%0A,"}), "a+b c\n,"),
        (json!({"source": "data:text/plain;charset=utf-8;base64,aG\nk="}), "hi"),
        (json!({"source": "data:;base64,aGk"}), "hi"),
        (json!({}), ""),
        (hashed, "abc"),
    ];
    for (contents, expected) in forms {
        assert_eq!(Config::parse(&file("/a", contents)).unwrap().files["/a"].bytes, expected.as_bytes());
    }
    assert!(contents::decode(&gzipped(&[0; 1001]), 1000).unwrap_err().contains("over 32 MiB"));
}

#[test]
fn bad_input_is_named() {
    let unit = |unit: Value| spec(json!([]), json!([unit]));
    let source = |url: &str| file("/a", json!({"source": url}));
    let cases = [
        (file("/etc/../../x", json!({})), "\"/etc/../../x\": a path with \"..\""),
        (file("etc/x", json!({})), "must be absolute"),
        (file("/", json!({})), "empty"),
        (source("data:;base64,@@"), "not base64"),
        (source("data:,100%"), "hex digits"),
        (source("data:text"), "no comma"),
        (source("https://example.com/a"), "must be a data URL"),
        (file("/a", json!({"source": "data:,a", "compression": "gzip"})), "not gzip"),
        (file("/a", json!({"source": "data:,a", "verification": {"hash": "sha512-00"}})), "hash is wrong"),
        (spec(json!([{"path": "/a"}, {"path": "/a"}]), json!([])), "given twice"),
        (spec(json!([{"path": "/a"}, {"path": "/a/b"}]), json!([])), "is a file too"),
        (spec(json!([{"path": "/a", "append": [{}]}]), json!([])), "spec.config.storage.files[0].append is not"),
        (unit(json!({"name": "../a.service"})), "unit \"../a.service\""),
        (unit(json!({"name": "a"})), "ends in its type"),
        (unit(json!({"name": "a.service", "dropins": [{"name": "../x.conf"}]})), "drop-in \"../x.conf\""),
        (json!({"fips": true}), "spec.fips is not supported"),
        (json!({"config": {"storage": {"links": [{"path": "/a"}]}}}), "spec.config.storage.links is not"),
        (json!({"config": {"ignition": {"version": "2.2.0"}}}), "\"2.2.0\""),
        (json!({"osImageURL": "release:latest"}), "must be pinned"),
    ];
    for (spec, expected) in cases {
        let faults = render([("99-bad", spec)].into_iter()).unwrap_err().join("\n");
        assert!(faults.starts_with("MachineConfig 99-bad: ") && faults.contains(expected), "{faults}");
    }
}

#[test]
fn fields_that_ask_for_nothing_change_nothing() {
    let ignition = json!({"version": "3.4.0", "config": {"replace": {"source": null}}, "timeouts": {}});
    let config = json!({"ignition": ignition, "passwd": {}, "storage": {"files": []}});
    let filled =
        json!({"fips": false, "kernelType": "default", "kernelArguments": null, "osImageURL": "", "config": config});
    let name = rendered_name("worker", &render([("a", filled)].into_iter()).unwrap());
    assert!(have_same_content(&name, ""));
    // Nodes have stored this name.
    assert_eq!(name, "rendered-worker-f7dddfbbc4b6f65cc12ed4fa7cbc49e1");
}

#[test]
fn a_later_config_changes_only_what_it_gives() {
    let first = spec(
        json!([{"path": "/a", "mode": 0o600, "contents": gzipped(b"old")}]),
        json!([{"name": "a.service", "contents": "unit", "enabled": true, "dropins": [{"name": "1.conf", "contents": "1"}]}]),
    );
    let second = spec(
        json!([{"path": "/a", "contents": {"source": "data:,new"}}]),
        json!([{"name": "a.service", "enabled": false, "dropins": [{"name": "2.conf", "contents": "2"}]}]),
    );
    let config = Config::parse(&render([("a", first), ("b", second)].into_iter()).unwrap()).unwrap();
    let files: Vec<_> = config.files.values().map(|file| (str::from_utf8(&file.bytes).unwrap(), file.mode)).collect();
    assert_eq!(files, [("new", 0o600), ("unit", 0o644), ("1", 0o644), ("2", 0o644)]);
    assert_eq!(config.units["a.service"].enabled, Some(false));
}
