//! Finds and reads the files under the paths that a user gives.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use berth_api::manifest::objects_in;
use berth_api::resource::PODS;
use serde_json::Value;
use smol_str::SmolStr;

use crate::assemble::{Assembly, Sheet};
use crate::{Snapshot, gathered, moment, parallel};

const STANDARD_INPUT: &str = "-";

impl Snapshot {
    /// Reads YAML or JSON documents, and fails unless all of them can be read.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut assembly = Assembly::new();
        assembly.add(vec![Sheet::read(&assembly.kinds, "the text".into(), None, Ok(text.as_bytes()))]);
        if assembly.gaps.is_empty() { Ok(assembly.finish()) } else { Err(assembly.gaps.join("; ")) }
    }

    /// Reads what `berth gather`, must-gather or `kubectl get` wrote. A file that cannot be read is named in `gaps`.
    pub fn read(paths: &[PathBuf]) -> Result<Self, String> {
        let (mut search, mut assembly) = (Search { knows_layouts: true, ..Search::default() }, Assembly::new());
        for path in paths {
            if path != Path::new(STANDARD_INPUT) {
                path.metadata().map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            }
            search.given(path);
        }
        for folder in &search.gathered {
            gathered::read(folder, &mut assembly)?;
        }
        let read = |(path, scope): &(PathBuf, Option<SmolStr>)| {
            let filled =
                |bytes: Vec<u8>| if bytes.trim_ascii().is_empty() { Err("it is empty".into()) } else { Ok(bytes) };
            let bytes = contents(path).and_then(filled);
            Sheet::read(&assembly.kinds, name_of(path), scope.clone(), bytes.as_deref().map_err(String::clone))
        };
        assembly.add(parallel::map(&search.files, read));
        if let Some(namespaces) = assembly.limited.get(PODS).filter(|_| !search.must_gather.is_empty()) {
            let count = namespaces.len();
            assembly.gaps.push(format!("the must-gather has the pods of {count} namespace(s); any others are unknown"));
        }
        let start = |root: &PathBuf| moment::must_gather_start(&fs::read_to_string(root.join("timestamp")).ok()?);
        assembly.latest = search.must_gather.iter().filter_map(start).fold(assembly.latest, Ord::max);
        assembly.saved_logs.must_gather = search.must_gather;
        if assembly.objects.is_empty() && assembly.whole.is_empty() {
            let names: Vec<_> = paths.iter().map(|path| name_of(path)).collect();
            let reasons: String = assembly.gaps.iter().take(5).map(|gap| format!("; {gap}")).collect();
            return Err(format!("found no Kubernetes objects in {}{reasons}", names.join(", ")));
        }
        Ok(assembly.finish())
    }
}

/// The objects in files and folders, as they are written and in their order, each with the name of its file.
pub fn manifests(paths: &[PathBuf]) -> Vec<(String, Result<Value, String>)> {
    let mut search = Search::default();
    paths.iter().for_each(|path| search.given(path));
    let read = |(path, _): &(PathBuf, _)| {
        let objects = contents(path).map_or_else(|problem| vec![Err(problem)], |bytes| objects_in(&bytes));
        objects.into_iter().map(|object| (name_of(path), object)).collect::<Vec<_>>()
    };
    search.files.iter().flat_map(read).collect()
}

fn name_of(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) { "standard input".into() } else { path.display().to_string() }
}

fn contents(path: &Path) -> Result<Vec<u8>, String> {
    let mut input = Vec::new();
    let bytes = match path.to_str() {
        Some(STANDARD_INPUT) => io::stdin().read_to_end(&mut input).map(|_| input),
        _ => fs::read(path),
    };
    match bytes.map_err(|error| error.to_string())? {
        bytes if bytes.starts_with(b"\x1f\x8b") || bytes.starts_with(b"PK\x03\x04") => {
            Err("it is an archive; unpack it first".into())
        }
        bytes => Ok(bytes),
    }
}

#[derive(Default)]
struct Search {
    /// Whether gather and must-gather folders are told from others.
    knows_layouts: bool,
    /// Each with the namespace that it speaks for, in a must-gather.
    files: Vec<(PathBuf, Option<SmolStr>)>,
    gathered: Vec<PathBuf>,
    must_gather: Vec<PathBuf>,
    /// So that links cannot lead in circles.
    visited: BTreeSet<PathBuf>,
}

impl Search {
    fn given(&mut self, path: &Path) {
        if path.is_dir() { self.folder(path, None) } else { self.files.push((path.into(), None)) }
    }

    fn folder(&mut self, folder: &Path, scope: Option<&SmolStr>) {
        if !self.visited.insert(folder.canonicalize().unwrap_or_else(|_| folder.into())) {
            return;
        }
        if self.knows_layouts && gathered::is_in(folder) {
            return self.gathered.push(folder.into());
        }
        if self.knows_layouts && scope.is_none() && is_must_gather(folder) {
            return self.inspection(folder);
        }
        // Reading it as a file reports what is wrong with it.
        let Ok(children) = children(folder) else { return self.files.push((folder.into(), None)) };
        for child in children {
            let extension = child.extension().and_then(|it| it.to_str()).unwrap_or_default().to_lowercase();
            if child.is_dir() {
                self.folder(&child, scope);
            } else if ["json", "yaml", "yml"].contains(&extension.as_str()) && (child.is_file() || !child.exists()) {
                self.files.push((child, scope.cloned()));
            }
        }
    }

    /// The other folders of a must-gather hold JSON that is not objects.
    fn inspection(&mut self, root: &Path) {
        self.must_gather.push(root.into());
        if root.join(CLUSTER_SCOPED).is_dir() {
            self.folder(&root.join(CLUSTER_SCOPED), None);
        }
        for namespace in children(&root.join("namespaces")).unwrap_or_default().iter().filter(|it| it.is_dir()) {
            self.folder(namespace, namespace.file_name().and_then(|name| name.to_str()).map(SmolStr::new).as_ref());
        }
    }
}

const CLUSTER_SCOPED: &str = "cluster-scoped-resources";

fn is_must_gather(folder: &Path) -> bool {
    let namespaces = || children(&folder.join("namespaces")).unwrap_or_default();
    folder.join(CLUSTER_SCOPED).is_dir() || namespaces().iter().any(|namespace| namespace.join("core").is_dir())
}

/// In order, and without hidden ones.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let shown = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    Ok(Vec::from_iter(shown.map(fs::DirEntry::path).collect::<BTreeSet<_>>()))
}
