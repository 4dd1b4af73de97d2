//! A set of paths into an object, and its `FieldsV1` form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::JsonExt;

/// A tree whose edges are `f:NAME` for a field, `k:KEYS` for an item of a keyed list and `v:VALUE` for one of a set.
/// No branch is empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, FieldSet>")]
pub struct FieldSet {
    /// Whether the path that ends here is itself in the set.
    pub(super) member: bool,
    children: BTreeMap<String, FieldSet>,
}

/// Marks a member that also has members below it.
const ITSELF: &str = ".";

const MAX_READABLE_BYTES: usize = 512;

impl FieldSet {
    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    /// The levels of nesting in its `FieldsV1` form.
    pub fn depth(&self) -> usize {
        1 + self.children.values().map(Self::depth).max().unwrap_or(0)
    }

    pub(super) fn child(&self, edge: &str) -> Option<&Self> {
        self.children.get(edge)
    }

    pub fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    pub(super) fn attach(&mut self, edge: impl ToString, branch: Self) {
        if !branch.is_empty() {
            self.children.entry(edge.to_string()).or_default().add(branch);
        }
    }

    pub fn add(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else {
            self.member |= other.member;
            other.children.into_iter().for_each(|(edge, branch)| self.children.entry(edge).or_default().add(branch));
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        self.children.retain(|edge, branch| {
            other.child(edge).inspect(|unwanted| branch.subtract(unwanted));
            !branch.is_empty()
        });
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut common = Self { member: self.member && other.member, ..Self::default() };
        for (edge, branch) in &self.children {
            other.child(edge).inspect(|theirs| common.attach(edge, branch.intersection(theirs)));
        }
        common
    }

    /// Drops the field at `path` with all that is below it. The paths that lead there stop being members.
    pub fn cut(&mut self, path: &[&str]) {
        let Some((name, rest)) = path.split_first() else { return *self = Self::default() };
        self.member = false;
        self.children.retain(|edge, branch| {
            if edge.strip_prefix("f:") == Some(name) {
                branch.cut(rest);
            }
            !branch.is_empty()
        });
    }

    /// A set that a client wrote, spelled as the server would. `None` if an edge is malformed.
    pub fn respelled(self) -> Option<Self> {
        let mut set = Self { member: self.member, ..Self::default() };
        for (edge, branch) in self.children {
            let edge = match edge.split_at_checked(2)? {
                ("f:", _) => edge,
                ("k:", keys) => format!("k:{}", Value::Object(serde_json::from_str(keys).ok()?)),
                (prefix @ ("v:" | "i:"), item) => format!("{prefix}{}", serde_json::from_str::<Value>(item).ok()?),
                _ => return None,
            };
            set.attach(edge, branch.respelled()?);
        }
        Some(set)
    }

    pub fn count(&self) -> usize {
        usize::from(self.member) + self.children.values().map(Self::count).sum::<usize>()
    }

    /// The first members as people read them, such as `.spec.containers[name="web"].image`. Shallow ones come first.
    pub fn paths(&self, limit: usize) -> Vec<String> {
        let own = self.children.iter().filter(|(_, branch)| branch.member).map(|(edge, _)| readable(edge));
        let mut paths: Vec<_> = own.take(limit).collect();
        for (edge, branch) in &self.children {
            let (start, below) = (readable(edge), branch.paths(limit - paths.len()));
            paths.extend(below.into_iter().map(|rest| format!("{start}{rest}")));
        }
        paths
    }
}

/// Long names are cut short, since a message repeats them for each field below.
pub(super) fn readable(edge: &str) -> String {
    let mut text = match edge.split_at_checked(2).unwrap_or_default() {
        ("f:", name) => format!(".{name}"),
        ("k:", keys) => {
            let keys: Value = serde_json::from_str(keys).unwrap_or_default();
            format!("[{}]", keys.entries().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
        }
        ("v:", value) => format!("[={value}]"),
        (_, index) => format!("[{index}]"),
    };
    text.truncate(text.floor_char_boundary(MAX_READABLE_BYTES));
    text
}

impl From<BTreeMap<String, Self>> for FieldSet {
    fn from(mut children: BTreeMap<String, Self>) -> Self {
        Self { member: children.is_empty() || children.remove(ITSELF).is_some(), children }
    }
}

impl Serialize for FieldSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let leaf = Self::default();
        let itself = (self.member && self.has_children()).then_some((ITSELF, &leaf));
        serializer.collect_map(itself.into_iter().chain(self.children.iter().map(|(edge, set)| (edge.as_str(), set))))
    }
}
