use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use anyhow::anyhow;
use berth_pools::config::Config;
use serde_json::{Value, json};

use super::attempt::{Attempt, Stage};
use super::*;

struct Bench {
    folder: tempfile::TempDir,
    data: DataDir,
    root: Root,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let data = DataDir::create(&folder.path().join("root/data")).unwrap();
        let bench = Self { root: Root::open(&folder.path().join("root"), data.path()).unwrap(), data, folder };
        fs::create_dir_all(bench.at("usr/lib/systemd/system")).unwrap();
        fs::write(bench.at("usr/lib/systemd/system/getty@.service"), "[Install]\nWantedBy=a.target").unwrap();
        fs::write(bench.at("motd"), "mine").unwrap();
        fs::set_permissions(bench.at("motd"), PermissionsExt::from_mode(0o640)).unwrap();
        symlink("usr/lib", bench.at("lib")).unwrap();
        bench
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn record(&self) -> Record {
        Record::load(&self.data, self.root.path()).unwrap()
    }

    fn plan(&self, files: Value, units: Value) -> Result<Attempt> {
        let config =
            json!({"ignition": {"version": "3.2.0"}, "storage": {"files": files}, "systemd": {"units": units}});
        let config = Config::parse(&json!({"config": config})).unwrap();
        Attempt::plan("next", "1", &config, &self.root, &self.record().originals)
    }

    /// As if it crashed in every stage: each is done twice, from nothing but the saved record.
    fn apply(&self, files: Value, units: Value, restarts: [bool; 2]) -> Record {
        let mut record = self.record();
        record.begin(self.plan(files, units).unwrap(), &self.root);
        loop {
            record.save(&self.data).unwrap();
            record = self.record();
            let Some(attempt) = &record.attempt else { return record };
            let outcome = match attempt.stage {
                Stage::Write => attempt.write(&self.root).and_then(|()| attempt.write(&self.root)),
                Stage::Restart if !restarts[usize::from(attempt.failure.is_some())] => Err(anyhow!("it broke")),
                Stage::Verify => attempt.verify(&self.root),
                _ => Ok(()),
            };
            record.advance(outcome, &self.root);
        }
    }

    fn tree(&self) -> Vec<String> {
        let (mut lines, mut folders) = (Vec::new(), vec![self.root.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).filter(|it| it != self.data.path()) {
                let facts = path.symlink_metadata().unwrap();
                let (mode, link, text) =
                    (facts.permissions().mode(), path.read_link().ok(), fs::read_to_string(&path).ok());
                lines.push(format!("{} {mode:o} {link:?} {text:?}", path.display()));
                folders.extend(facts.is_dir().then_some(path));
            }
        }
        lines.sort();
        lines
    }
}

fn file(path: &str, text: &str) -> Value {
    json!({"path": path, "contents": {"source": format!("data:,{text}")}})
}

#[test]
fn what_leaves_the_config_is_as_it_was_before() {
    let bench = Bench::new();
    let pristine = bench.tree();
    let units = json!([
        {"name": "a.service", "enabled": true, "contents": "[Install]\nWantedBy=x.target\nWantedBy=\nRequiredBy=b.target"},
        {"name": "getty@1.service", "enabled": true},
        {"name": "b.timer", "mask": true},
    ]);
    bench.apply(json!([file("/motd", "1"), file("/lib/new/deep", "1")]), units, [true; 2]);
    let link = |name: &str| bench.at("etc/systemd/system").join(name).read_link().unwrap();
    assert_eq!(link("b.target.requires/a.service"), Path::new("/etc/systemd/system/a.service"));
    assert_eq!(link("a.target.wants/getty@1.service"), Path::new("/usr/lib/systemd/system/getty@.service"));
    assert_eq!(link("b.timer"), Path::new("/dev/null"));
    assert!(bench.at("usr/lib/new/deep").exists() && !bench.at("etc/systemd/system/x.target.wants").exists());

    let first = bench.tree();
    let report = bench.apply(json!([file("/motd", "2"), file("/other/a", "2")]), json!([]), [false, true]).report;
    assert_eq!(report.finish.failure.as_deref(), Some("next failed and was rolled back: it broke"));
    assert_eq!(bench.tree(), first);

    assert!(bench.apply(json!([file("/motd", "3"), file("/b", "")]), json!([]), [false; 2]).report.finish.is_broken);
    let record = bench.apply(json!([]), json!([]), [true; 2]);
    assert!(!record.report.finish.is_broken && record.originals.is_empty() && record.folders.is_empty());
    assert_eq!(bench.tree(), pristine);
}

#[test]
fn what_cannot_be_written_here_is_refused_by_name() {
    let bench = Bench::new();
    symlink(bench.folder.path(), bench.at("out")).unwrap();
    symlink("../gone", bench.at("dangling")).unwrap();
    let cases = [
        (file("/out/a", ""), "/out is a symlink that leaves the root"),
        (file("/dangling/a", ""), "leads nowhere"),
        (file("/dangling", ""), "it is a symlink that leaves the root"),
        (file("/motd/a", ""), "/motd is not a folder"),
        (file("/usr", ""), "a folder or a special file"),
        (file("/data/lock", ""), "berth's data folder"),
        (json!({"path": "/motd", "overwrite": false}), "overwrite is false"),
        (json!({"path": "/a", "user": {"name": "core"}}), "/etc/passwd has no \"core\""),
    ];
    for (file, expected) in cases {
        let refusal = format!("{:#}", bench.plan(json!([file]), json!([])).err().unwrap());
        assert!(refusal.starts_with(&format!("file {}: ", file["path"])) && refusal.contains(expected), "{refusal}");
    }
    let escaping = json!([{"name": "a.service", "enabled": true, "contents": "[Install]\nWantedBy=../../x.target"}]);
    assert!(format!("{:#}", bench.plan(json!([]), escaping).err().unwrap()).contains("WantedBy=../../x.target"));
    assert!(bench.plan(json!([]), json!([{"name": "absent.service", "enabled": true}])).is_err());
}

#[test]
fn a_record_from_a_newer_berth_or_another_root_is_refused() {
    let bench = Bench::new();
    bench.apply(json!([file("/a", "")]), json!([]), [true; 2]);
    let refusal = |root: &Path| Record::load(&bench.data, root).err().unwrap().to_string();
    assert!(refusal(bench.folder.path()).contains("pass that as --machine-config-root"));
    fs::write(bench.data.path().join("machine-config.json"), r#"{"version": 2}"#).unwrap();
    assert!(refusal(bench.root.path()).contains("newer berth"));
}
