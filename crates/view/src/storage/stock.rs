//! Finds the volumes that a claim could have, without looking at those that others have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Change, Key};

use super::{Claim, Volume};
use crate::View;

#[derive(Default)]
pub struct Stock {
    free: BTreeMap<Key, Arc<Volume>>,
    /// Each other volume, after the claim that it names.
    kept: BTreeSet<(Key, Key)>,
    /// Free volumes that a write in flight takes, and the keys whose decisions sent those.
    promised: BTreeMap<Key, Key>,
}

impl Stock {
    /// Takes in a change to a volume, and returns the claims that it names before and after. `None` stands for any.
    pub fn observe(&mut self, change: &Change) -> Vec<Option<Key>> {
        let key = &change.object.key;
        let (earlier, volume) =
            (change.previous.as_ref().and_then(|it| Volume::of(it).claim()), Volume::of(&change.object));
        let claim = volume.claim();
        self.free.remove(key);
        self.promised.remove(key);
        for named in earlier.iter().chain(&claim) {
            self.kept.remove(&(named.clone(), key.clone()));
        }
        match &claim {
            _ if change.removed => {}
            Some(claim) => drop(self.kept.insert((claim.clone(), key.clone()))),
            None => drop(self.free.insert(key.clone(), Arc::new(volume))),
        }
        earlier.map(Some).into_iter().chain([claim]).collect()
    }

    /// The volumes that name a claim.
    pub fn naming<'a>(&'a self, claim: &'a Key) -> impl Iterator<Item = &'a Key> {
        let pairs = self.kept.range((claim.clone(), Key::default())..);
        pairs.take_while(move |(named, _)| named == claim).map(|(_, volume)| volume)
    }

    /// A volume that is kept for the claim, and can hold it.
    pub fn kept_for(&self, claim: &Claim, view: &View) -> Option<Volume> {
        let mut volumes = self.naming(&claim.key).filter_map(|key| view.get(key)).map(Volume::of);
        volumes.find(|volume| volume.is_kept_for(claim) && volume.shortfall(claim).is_none())
    }

    /// The free volumes that suit the claim: those with the fewest access modes first, then the smallest.
    pub fn offers(&self, claim: &Claim) -> Vec<Arc<Volume>> {
        let suits = |volume: &&Arc<Volume>| {
            volume.phase() == "Available"
                && !self.promised.contains_key(&volume.key)
                && volume.has_class_of(claim)
                && volume.shortfall(claim).is_none()
                && volume.is_selected_by(claim)
        };
        let mut offers: Vec<_> = self.free.values().filter(suits).cloned().collect();
        offers.sort_by_key(|volume| (volume.spec()["accessModes"].as_array().map(Vec::len), volume.bytes));
        offers
    }

    pub fn promise(&mut self, volume: &Key, to: &Key) {
        self.promised.insert(volume.clone(), to.clone());
    }

    /// Returns whether anything was promised to that key.
    pub fn withdraw(&mut self, from: &Key) -> bool {
        self.promised.extract_if(.., |_, holder| holder == from).count() > 0
    }
}
