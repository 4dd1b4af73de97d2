//! Who is asking.

use std::collections::BTreeMap;

/// The group whose members may do anything.
pub const ADMINISTRATORS: &str = "system:masters";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub name: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// The controllers, scheduler and node inside the server's own process.
    pub fn berth() -> Self {
        Self { name: "system:berth".into(), groups: vec![ADMINISTRATORS.into()], ..Self::default() }
    }

    pub fn is_administrator(&self) -> bool {
        self.groups.iter().any(|group| group == ADMINISTRATORS)
    }
}
