//! The entries of `metadata.managedFields`.

use std::collections::BTreeMap;
use std::fmt;

use berth_api::codec::MAX_DEPTH;
use berth_api::schema::fields::FieldSet;
use berth_api::{Object, Reason, Status};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use smol_str::SmolStr;

/// Beyond this many, the oldest updates are folded into one entry for each API version.
const MAX_UPDATERS: usize = 10;
const FOLDED: &str = "ancient-changes";

/// The object, its metadata, the list and the entry.
const LEVELS_ABOVE_FIELDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operation {
    Apply,
    Update,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manager {
    #[serde(default, rename = "manager")]
    pub name: SmolStr,
    pub operation: Operation,
    pub api_version: SmolStr,
    #[serde(default)]
    pub subresource: SmolStr,
    /// In its canonical spelling, which sorts by age.
    pub time: Option<SmolStr>,
    #[serde(default, rename = "fieldsV1")]
    pub fields: FieldSet,
}

impl Manager {
    /// An applier stays the same when it moves to another API version. An updater does not.
    fn identity(&self) -> (Operation, &str, &str, &str) {
        let api_version = if self.operation == Operation::Update { &self.api_version } else { "" };
        (self.operation, &self.name, api_version, &self.subresource)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Managers(Vec<Manager>);

impl Managers {
    pub fn of(object: &Object) -> Self {
        Self(object.managed_fields().iter().filter_map(|entry| serde_json::from_slice(entry).ok()).collect())
    }

    /// What a client asks for. `None` keeps what is stored, so that a client that knows nothing of them does no harm.
    pub fn given(entries: Value) -> Option<Self> {
        let Value::Array(entries) = entries else { return None };
        let mut managers = Self::default();
        if entries == [json!({})] {
            return Some(managers);
        }
        for entry in entries {
            let manager = Manager::deserialize(&entry).ok().filter(|_| entry["fieldsType"] == "FieldsV1")?;
            managers.0.push(Manager { fields: manager.fields.respelled()?, ..manager });
        }
        // Of two entries for one manager, the later counts.
        managers.0.reverse();
        managers.0.sort_by(|a, b| a.identity().cmp(&b.identity()));
        managers.0.dedup_by(|a, b| a.identity() == b.identity());
        Some(managers)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Manager> {
        self.0.iter()
    }

    /// Whether the same managers own the same fields, whenever they wrote them.
    pub fn owns_as(&self, other: &Self) -> bool {
        let [mine, theirs] = [self, other].map(|managers| {
            managers.iter().map(|it| ((it.identity(), &it.api_version), &it.fields)).collect::<BTreeMap<_, _>>()
        });
        mine == theirs
    }

    /// Takes `fields` away from everybody.
    pub fn release(&mut self, fields: &FieldSet) {
        self.0.retain_mut(|manager| {
            manager.fields.subtract(fields);
            manager.fields.has_children()
        });
    }

    /// Takes out the entry of the same manager as `like`.
    pub fn remove(&mut self, like: &Manager) -> Option<Manager> {
        let position = self.iter().position(|manager| manager.identity() == like.identity())?;
        Some(self.0.remove(position))
    }

    /// Adds to what `manager` already owns.
    pub fn extend(&mut self, mut manager: Manager) {
        if !manager.fields.is_empty() {
            manager.fields.add(self.remove(&manager).map(|earlier| earlier.fields).unwrap_or_default());
            self.0.push(manager);
        }
    }

    /// The JSON of each entry.
    pub fn encode(mut self) -> Result<Vec<Vec<u8>>, Status> {
        if self.iter().any(|manager| LEVELS_ABOVE_FIELDS + manager.fields.depth() > MAX_DEPTH) {
            let limit = MAX_DEPTH - LEVELS_ABOVE_FIELDS - 1;
            return Err(Reason::BadRequest.because(format!("the object is nested more than {limit} levels deep")));
        }
        self.sort();
        self.fold_oldest();
        let entries = self.iter().map(serde_json::to_vec).collect::<Result<_, _>>();
        entries.map_err(|error| Reason::InternalError.because(error.to_string()))
    }

    fn sort(&mut self) {
        self.0.sort_by(|a, b| (a.operation, &a.time, a.identity()).cmp(&(b.operation, &b.time, b.identity())));
    }

    fn fold_oldest(&mut self) {
        let updaters = self.0.split_off(self.0.partition_point(|manager| manager.operation == Operation::Apply));
        let mut excess = updaters.len().saturating_sub(MAX_UPDATERS);
        if excess == 0 {
            return self.0.extend(updaters);
        }
        let (folded, others): (Vec<_>, Vec<_>) = updaters.into_iter().partition(|manager| manager.name == FOLDED);
        let mut oldest_of_version = BTreeMap::new();
        for manager in folded.into_iter().chain(others) {
            let oldest = *oldest_of_version.entry(manager.api_version.clone()).or_insert(self.0.len());
            match self.0.get_mut(oldest).filter(|_| excess > 0) {
                Some(older) => {
                    (older.name, older.subresource, older.time) = (FOLDED.into(), SmolStr::default(), manager.time);
                    older.fields.add(manager.fields);
                    excess -= 1;
                }
                None => self.0.push(manager),
            }
        }
        self.sort();
    }
}

impl Serialize for Manager {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_map(None)?;
        entry.serialize_entry("apiVersion", &self.api_version)?;
        entry.serialize_entry("fieldsType", "FieldsV1")?;
        entry.serialize_entry("fieldsV1", &self.fields)?;
        entry.serialize_entry("operation", &self.operation)?;
        let time = self.time.as_deref().unwrap_or_default();
        for (field, text) in [("manager", &*self.name), ("subresource", &self.subresource), ("time", time)] {
            if !text.is_empty() {
                entry.serialize_entry(field, text)?;
            }
        }
        entry.end()
    }
}

/// As a conflict names it.
impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        if !self.subresource.is_empty() {
            write!(f, " with subresource {:?}", self.subresource)?;
        }
        if self.operation == Operation::Update { write!(f, " using {}", self.api_version) } else { Ok(()) }
    }
}
