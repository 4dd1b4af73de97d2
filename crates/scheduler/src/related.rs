//! Which placed shapes bear on a pod through its rules or theirs. Few do, and pods of one shape share the answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_view::{PodTerm, Shape};

use crate::fleet::{Cohort, Fleet};

/// Bounds the memory of the cache.
const MAX_ENTRIES: usize = 256;

pub type Related<'a> = [(&'a Arc<Shape>, &'a Cohort)];

#[derive(Default)]
pub struct Relations {
    shape_version: u64,
    known: BTreeMap<Arc<Shape>, Vec<Arc<Shape>>>,
}

impl Relations {
    pub fn of<'a>(&mut self, fleet: &'a Fleet, shape: &Arc<Shape>) -> Box<Related<'a>> {
        if self.shape_version != fleet.shape_version || self.known.len() > MAX_ENTRIES {
            *self = Self { shape_version: fleet.shape_version, ..Self::default() };
        }
        let others = self.known.entry(shape.clone()).or_insert_with(|| {
            let is_related = |other: &&Arc<Shape>| {
                is_spread_against(shape, other) || names(fleet, shape, other) || names(fleet, other, shape)
            };
            match shape.has_pod_terms() || !shape.spread.is_empty() {
                true => fleet.cohorts.keys().filter(is_related).cloned().collect(),
                false => fleet.opinionated.iter().filter(is_related).cloned().collect(),
            }
        });
        others.iter().filter_map(|other| fleet.cohorts.get_key_value(other)).collect()
    }
}

fn is_spread_against(shape: &Shape, other: &Shape) -> bool {
    let mut selectors = shape.spread.iter().filter_map(|rule| rule.label_selector.as_ref());
    shape.namespace == other.namespace && selectors.any(|selector| selector.matches(&other.labels))
}

/// Whether any affinity or anti-affinity of `shape` selects `other`.
fn names(fleet: &Fleet, shape: &Shape, other: &Shape) -> bool {
    [&shape.affinity, &shape.anti_affinity]
        .into_iter()
        .flat_map(|terms| terms.required.iter().chain(terms.preferred.iter().map(|(_, term)| term)))
        .any(|term| matches(fleet, term, other))
}

pub fn matches(fleet: &Fleet, term: &PodTerm, pod: &Shape) -> bool {
    term.matches(pod, |namespace| fleet.namespace_labels(namespace))
}
