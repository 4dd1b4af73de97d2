//! How many replicas each ReplicaSet of a Deployment should have next.

use berth_api::resource::PODS;
use berth_view::{View, Wait};

use super::Rollout;
use crate::claim::controlled_by;

pub struct Sizes {
    pub old: Vec<i64>,
    /// `None` if the new set should not be created yet.
    pub new: Option<i64>,
}

impl Rollout<'_> {
    pub(super) fn sizes(&self, view: &View, waits: &mut Vec<Wait>) -> Sizes {
        let was_scaled =
            self.sets().any(|set| set.size > 0 && set.sized_for().is_some_and(|size| size != self.replicas));
        if self.is_paused() || was_scaled {
            self.scaled()
        } else if self.value["spec"]["strategy"]["type"] == "Recreate" {
            self.recreated(view, waits)
        } else {
            self.rolled()
        }
    }

    /// Follows a change of `spec.replicas` without moving the rollout: each set keeps its share.
    fn scaled(&self) -> Sizes {
        let mut sizes: Vec<_> = self.sets().map(|set| set.size).collect();
        let current: i64 = sizes.iter().sum();
        let is_split = sizes.iter().filter(|size| **size > 0).count() > 1 && self.replicas > 0;
        if self.new.as_ref().is_some_and(|new| new.size == self.replicas && new.available == self.replicas) {
            sizes[..self.old.len()].fill(0);
        } else if !is_split || self.sets().any(|set| set.size > 0 && set.sized_for() != Some(self.replicas)) {
            let total = self.replicas + if is_split { self.max_surge } else { 0 };
            // Each share is of the total that its set was sized under, since only some of the last writes may have landed.
            for (size, set) in sizes.iter_mut().zip(self.sets()) {
                let whole = set.sized_under().unwrap_or(current).max(*size).max(1);
                *size = size.saturating_mul(total).saturating_add(whole / 2) / whole;
            }
            let was_in_use: Vec<_> = self.sets().map(|set| set.size > 0).collect();
            let largest = (0..sizes.len()).max_by_key(|index| (was_in_use[*index], sizes[*index]));
            let rounded_away = total - sizes.iter().sum::<i64>();
            largest.into_iter().for_each(|index| sizes[index] = (sizes[index] + rounded_away).max(0));
        }
        let new = self.new.as_ref().and_then(|_| sizes.pop());
        Sizes { old: sizes, new }
    }

    fn recreated(&self, view: &View, waits: &mut Vec<Wait>) -> Sizes {
        let pods =
            self.old.iter().flat_map(|set| controlled_by(view, set.object, PODS)).filter_map(|pod| view.pod(&pod.key));
        let lingering: Vec<_> = pods.filter(|pod| !pod.is_finished()).map(|pod| pod.key.clone()).collect();
        let is_clear = lingering.is_empty() && self.old.iter().all(|set| set.size == 0 && set.is_settled());
        waits.extend((!lingering.is_empty()).then_some(Wait::Removal(lingering)));
        let new = if is_clear { Some(self.replicas) } else { self.new.as_ref().map(|set| set.size) };
        Sizes { old: vec![0; self.old.len()], new }
    }

    fn rolled(&self) -> Sizes {
        let (new_size, new_available) = self.new.as_ref().map_or((0, 0), |set| (set.size, set.available));
        let occupied: i64 = self.sets().map(|set| set.size.max(set.pods)).sum();
        let new = self.replicas.min(new_size + (self.replicas + self.max_surge - occupied).max(0));

        let mut old: Vec<_> = self.old.iter().map(|set| set.size).collect();
        let mut spare = old.iter().sum::<i64>() + new_available - (self.replicas - self.max_unavailable);
        // Unavailable replicas go first, since losing them costs nothing.
        for keep_available in [true, false] {
            for (size, set) in old.iter_mut().zip(&self.old).filter(|_| self.new.is_some()) {
                let cut = spare.clamp(0, (*size - if keep_available { set.available } else { 0 }).clamp(0, *size));
                (*size, spare) = (*size - cut, spare - cut);
            }
        }
        Sizes { old, new: Some(new) }
    }
}
