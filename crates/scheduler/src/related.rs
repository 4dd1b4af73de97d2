//! Finds the placed shapes that may bear on a pod, through its rules or theirs, without looking at the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;

use berth_api::{Operator, Requirement, Selector, stable_hash};
use berth_view::Shape;
use smol_str::SmolStr;

/// A hash of one label in one namespace. A collision only adds a candidate.
type Tag = u64;

/// What a rule that requires no label value, or names no namespaces, is filed under.
const ANY: Tag = 0;
const MAX_TAGS: usize = 64;

#[derive(Default)]
pub struct Relations {
    /// Each shape, under all of its labels and under `ANY`.
    bearers: Index,
    /// Each shape with affinity or anti-affinity, under tags of which whatever that selects has one.
    seekers: Index,
}

#[derive(Default)]
struct Index(BTreeMap<Tag, BTreeSet<Arc<Shape>>>);

impl Index {
    fn add(&mut self, tag: Tag, shape: &Arc<Shape>) {
        self.0.entry(tag).or_default().insert(shape.clone());
    }

    fn remove(&mut self, tag: Tag, shape: &Shape) {
        if self.0.get_mut(&tag).is_some_and(|shapes| shapes.remove(shape) && shapes.is_empty()) {
            self.0.remove(&tag);
        }
    }

    fn under(&self, tag: Tag) -> impl Iterator<Item = &Arc<Shape>> {
        self.0.get(&tag).into_iter().flatten()
    }
}

impl Relations {
    pub fn add(&mut self, shape: &Arc<Shape>) {
        tags_of(shape).for_each(|tag| self.bearers.add(tag, shape));
        for choices in choices_of_terms(shape) {
            self.rarest(choices).into_iter().for_each(|tag| self.seekers.add(tag, shape));
        }
    }

    pub fn remove(&mut self, shape: &Shape) {
        tags_of(shape).for_each(|tag| self.bearers.remove(tag, shape));
        choices_of_terms(shape).flatten().flatten().chain([ANY]).for_each(|tag| self.seekers.remove(tag, shape));
    }

    /// Each shape that a rule of `shape` selects, or whose rule selects it, once. There may be others among them.
    pub fn candidates(&self, shape: &Shape) -> Vec<&Arc<Shape>> {
        let selectors = shape.spread.iter().filter_map(|rule| rule.label_selector.as_ref());
        let of_spread = selectors.map(|selector| choices(selector, slice::from_ref(&shape.namespace)));
        let sought = choices_of_terms(shape).chain(of_spread).flat_map(|choices| self.rarest(choices));
        let mut found: Vec<_> = sought.flat_map(|tag| self.bearers.under(tag)).collect();
        found.extend(tags_of(shape).flat_map(|tag| self.seekers.under(tag)));
        let mut seen = BTreeSet::new();
        found.retain(|shape| seen.insert(Arc::as_ptr(shape)));
        found
    }

    fn rarest(&self, choices: Vec<Vec<Tag>>) -> Vec<Tag> {
        let bearers =
            |tags: &Vec<Tag>| tags.iter().filter_map(|tag| self.bearers.0.get(tag)).map(BTreeSet::len).sum::<usize>();
        choices.into_iter().min_by_key(bearers).unwrap_or(vec![ANY])
    }
}

fn tag(namespace: &str, key: &str, value: &str) -> Tag {
    stable_hash([namespace, key, value].join(" "))
}

fn tags_of(shape: &Shape) -> impl Iterator<Item = Tag> {
    shape.labels.iter().map(|(key, value)| tag(&shape.namespace, key, value)).chain([ANY])
}

/// Sets of tags. Whatever `selector` selects in `namespaces` has a tag of each set.
fn choices(selector: &Selector, namespaces: &[SmolStr]) -> Vec<Vec<Tag>> {
    let listing = selector.0.iter().filter(|requirement| requirement.operator == Operator::In);
    // Both lists are the user's, and their product must stay small.
    let listing = listing.filter(|requirement| requirement.values.len() * namespaces.len() <= MAX_TAGS);
    let tags = |Requirement { key, values, .. }: &Requirement| {
        namespaces.iter().flat_map(|namespace| values.iter().map(|value| tag(namespace, key, value))).collect()
    };
    listing.map(tags).collect()
}

fn choices_of_terms(shape: &Shape) -> impl Iterator<Item = Vec<Vec<Tag>>> {
    let terms = [&shape.affinity, &shape.anti_affinity]
        .into_iter()
        .flat_map(|terms| terms.required.iter().chain(terms.preferred.iter().map(|(_, term)| term)));
    terms.filter_map(|term| {
        let selector = term.selector()?;
        Some(term.namespaces().map_or_else(Vec::new, |namespaces| choices(selector, namespaces)))
    })
}
