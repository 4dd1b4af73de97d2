//! Makes one snapshot of the objects in any number of files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{NODES, PODS};
use berth_api::{Change, JsonExt, Key, Kind, Kinds, Object, Time, ZONE_LABEL};
use berth_view::{Node, Pod};
use serde_json::Value;
use smol_str::SmolStr;

use crate::documents::{self, Entry, TypeMeta};
use crate::legacy::{self, BETA_ZONE_LABEL};
use crate::{Origin, Outline, SavedLogs, Snapshot, defaults, moment, take_in};

/// More than this of one file's problems are only counted.
const PROBLEMS_SHOWN: usize = 3;

/// What one file holds.
pub struct Sheet {
    name: String,
    /// The namespace, if the file is known to speak for just one.
    scope: Option<SmolStr>,
    finds: Vec<Find>,
}

enum Find {
    /// With the latest time that it mentions.
    Object(Arc<Object>, Time),
    /// Its definition may be in another file.
    Custom(Value),
    Listed(TypeMeta),
    /// An object of this resource that cannot be read.
    Lost(SmolStr, String),
    Problem(String),
}

impl Sheet {
    pub fn read(kinds: &Kinds, name: String, scope: Option<SmolStr>, bytes: Result<&[u8], String>) -> Self {
        let convert = |entry| match entry {
            Entry::Unreadable(problem) => Find::Problem(problem),
            Entry::Listed(list) => Find::Listed(list),
            Entry::Object(value) => match legacy::kind_of(kinds, value["apiVersion"].text(), value["kind"].text()) {
                Some(kind) => find(kind, value),
                None => Find::Custom(value),
            },
        };
        let finds = bytes.map_or_else(|problem| vec![Find::Problem(problem)], |bytes| documents::read(bytes, convert));
        Self { name, scope, finds }
    }
}

fn find(kind: &Kind, mut value: Value) -> Find {
    let name = value["metadata"]["name"].text().to_owned();
    if name.is_empty() {
        return Find::Lost(kind.storage.clone(), format!("a {} has no name", kind.kind));
    }
    let latest = moment::latest_in(if kind.custom.is_some() { &value["metadata"] } else { &value });
    defaults::fill(kind, &mut value);
    // A view leaves out in silence what it cannot read.
    let check = |object: Arc<Object>| match kind.storage.as_str() {
        PODS => Pod::of(&object).map(|_| object),
        NODES => Node::of(&object).map(|_| object),
        _ => Ok(object),
    };
    match take_in(kind, value).and_then(|object| check(object).map_err(|error| error.to_string())) {
        Ok(object) => Find::Object(object, latest),
        Err(problem) => Find::Lost(kind.storage.clone(), format!("{} {name}: {problem}", kind.kind)),
    }
}

/// What is known so far.
pub struct Assembly {
    pub kinds: Kinds,
    pub objects: Vec<Arc<Object>>,
    pub whole: BTreeSet<SmolStr>,
    pub limited: BTreeMap<SmolStr, BTreeSet<SmolStr>>,
    /// The resources that have lost an object, and so are whole nowhere.
    damaged: BTreeSet<SmolStr>,
    pub latest: Time,
    pub origin: Option<Origin>,
    pub saved_logs: SavedLogs,
    pub gaps: Vec<String>,
}

impl Assembly {
    pub fn new() -> Self {
        Self {
            kinds: Kinds::built_in(),
            objects: Vec::new(),
            whole: BTreeSet::new(),
            limited: BTreeMap::new(),
            damaged: BTreeSet::new(),
            latest: Time::default(),
            origin: None,
            saved_logs: SavedLogs::default(),
            gaps: Vec::new(),
        }
    }

    pub fn add(&mut self, sheets: Vec<Sheet>) {
        for find in sheets.iter().flat_map(|sheet| &sheet.finds) {
            if let Find::Object(object, _) = find {
                self.kinds.observe(&Change::added(object.clone()));
            }
        }
        for Sheet { name, scope, finds } in sheets {
            let problems = finds.into_iter().filter_map(|find| self.take(find, scope.as_ref()).err()).collect();
            self.report(&name, problems);
        }
    }

    pub fn report(&mut self, file: &str, problems: Vec<String>) {
        let more = problems.len().saturating_sub(PROBLEMS_SHOWN);
        self.gaps.extend(problems.iter().take(PROBLEMS_SHOWN).map(|problem| format!("skipped in {file}: {problem}")));
        self.gaps.extend((more > 0).then(|| format!("skipped in {file}: {more} more")));
    }

    fn take(&mut self, found: Find, scope: Option<&SmolStr>) -> Result<(), String> {
        let resource = match found {
            Find::Problem(problem) => return Err(problem),
            Find::Lost(resource, problem) => {
                self.damaged.insert(resource);
                return Err(problem);
            }
            Find::Custom(value) => {
                let (api_version, kind) = (value["apiVersion"].text(), value["kind"].text());
                if api_version.is_empty() || kind.is_empty() {
                    return Err("a document is no Kubernetes object: it lacks apiVersion or kind".into());
                }
                let outline = Outline::guess(api_version, kind, !value["metadata"]["namespace"].text().is_empty());
                let kind =
                    outline.add_to(&mut self.kinds).ok_or_else(|| format!("{api_version} has no kind {kind}"))?;
                return self.take(find(&kind, value), scope);
            }
            Find::Listed(list) => match legacy::kind_of(&self.kinds, &list.api_version, &list.kind) {
                Some(kind) => kind.storage.clone(),
                None => return Ok(()),
            },
            Find::Object(object, latest) => {
                self.latest = self.latest.max(latest);
                self.objects.push(object.clone());
                object.key.resource.clone()
            }
        };
        match scope.filter(|_| self.kinds.by_resource(&resource).is_some_and(|kind| kind.namespaced)) {
            Some(namespace) => self.limited.entry(resource).or_default().insert(namespace.clone()),
            None => self.whole.insert(resource),
        };
        Ok(())
    }

    pub fn finish(mut self) -> Snapshot {
        // Of an object's copies the latest stays: by revision, or else by the order of the files.
        self.objects.reverse();
        self.objects.sort_by(|one, other| one.key.cmp(&other.key).then(other.revision.cmp(&one.revision)));
        self.objects.dedup_by(|one, other| one.key == other.key);
        self.limited.retain(|resource, _| !self.whole.contains(resource));
        self.limited.extend(self.damaged.into_iter().map(|resource| (resource, BTreeSet::new())));
        let mut snapshot = Snapshot {
            captured: self.latest,
            origin: Origin::Kubernetes,
            kinds: self.kinds,
            objects: self.objects,
            known: self.whole.into_iter().chain(self.limited.keys().cloned()).collect(),
            limited: self.limited,
            logs: BTreeMap::new(),
            saved_logs: self.saved_logs,
            gaps: self.gaps,
        };
        let version =
            |node: &Arc<Object>| Origin::of_version(node.content()["status"]["nodeInfo"]["kubeletVersion"].text());
        let mut versions = snapshot.all(NODES).iter().map(version);
        snapshot.origin =
            self.origin.or_else(|| versions.find(|it| *it == Origin::Berth)).unwrap_or(Origin::Kubernetes);
        let repairs = [link_owners(&snapshot), name_zones(&snapshot)];
        snapshot.apply(repairs.into_iter().flatten().map(Change::added));
        snapshot
    }
}

fn amend(snapshot: &Snapshot, object: &Object, change: impl FnOnce(&mut Value)) -> Option<Arc<Object>> {
    let mut value = object.content();
    change(&mut value["metadata"]);
    take_in(snapshot.kinds.by_resource(&object.key.resource)?, value).ok()
}

/// Gives each reference that has no UID that of the object which it names.
fn link_owners(snapshot: &Snapshot) -> Vec<Arc<Object>> {
    let uid_of = |reference: &Value, dependent: &Key| {
        let kind = legacy::kind_of(&snapshot.kinds, reference["apiVersion"].text(), reference["kind"].text())?;
        let namespace = if kind.namespaced { dependent.namespace.as_str() } else { "" };
        Some(snapshot.get(&Key::new(kind.storage.clone(), namespace, reference["name"].text()))?.uid.to_string())
    };
    let link = |object: &Arc<Object>| {
        amend(snapshot, object, |metadata| {
            for reference in metadata.items_in("ownerReferences").iter_mut().filter(|it| it["uid"].text().is_empty()) {
                reference.set("uid", uid_of(reference, &object.key));
            }
        })
    };
    let unlinked = snapshot.objects.iter().filter(|object| object.owners.iter().any(|owner| owner.uid.is_empty()));
    unlinked.filter_map(link).collect()
}

/// Gives old nodes today's zone label, unless a pod asks for it: then its absence may be what is wrong.
fn name_zones(snapshot: &Snapshot) -> Vec<Arc<Object>> {
    let nodes = snapshot.all(NODES).iter().filter(|node| node.labels.get(ZONE_LABEL).is_none());
    let old: Vec<_> = nodes.filter_map(|node| Some((node, node.labels.get(BETA_ZONE_LABEL)?))).collect();
    let asks = |pod: &Arc<Object>| memchr::memmem::find(&pod.json(), ZONE_LABEL.as_bytes()).is_some();
    if old.is_empty() || snapshot.all(PODS).iter().any(asks) {
        return Vec::new();
    }
    let label = |(node, zone): (&Arc<Object>, &SmolStr)| {
        amend(snapshot, node, |metadata| metadata["labels"].set(ZONE_LABEL, zone.as_str()))
    };
    old.into_iter().filter_map(label).collect()
}
