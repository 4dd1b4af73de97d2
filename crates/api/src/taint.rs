//! Taints and tolerations.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Time;

pub mod taint_key {
    pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
    pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
    pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
    pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: SmolStr,
    #[serde(default)]
    pub value: SmolStr,
    pub effect: Effect,
    pub time_added: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    pub key: SmolStr,
    pub operator: SmolStr,
    pub value: SmolStr,
    pub effect: Option<Effect>,
    pub toleration_seconds: Option<i64>,
}

impl Taint {
    pub fn new(key: &'static str, effect: Effect) -> Self {
        Self { key: SmolStr::new_static(key), value: SmolStr::default(), effect, time_added: None }
    }

    /// The first toleration that matches decides, also about how long.
    pub fn tolerated_by<'a>(&self, tolerations: &'a [Toleration]) -> Option<&'a Toleration> {
        tolerations.iter().find(|toleration| {
            toleration.effect.is_none_or(|effect| effect == self.effect)
                && (toleration.key.is_empty() || toleration.key == self.key)
                && (toleration.operator == "Exists" || toleration.value == self.value)
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{sign}{}:{:?}", self.key, self.value, self.effect)
    }
}
