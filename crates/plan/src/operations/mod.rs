//! What can be forecast, and how each is carried out on a stage.

mod apply;
mod drain;
mod patch;
mod recovery;
mod rollout;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use berth_api::resource::{MACHINE_CONFIG_POOLS, NODES, PODS};
use berth_api::{Key, Object, Time, ZONE_LABEL};
use berth_snapshot::Snapshot;
use berth_view::View;
use smol_str::SmolStr;

use crate::stage::Stage;
use crate::text::some_of;
use crate::{Blocker, DrainOptions, Error, Event, Staying};
pub use apply::Manifests;

#[derive(Clone, Debug)]
pub enum Operation {
    Drain(DrainOptions),
    /// Every node of the zone falls silent at once, for good.
    ZoneLoss(SmolStr),
    Apply(Manifests),
    /// The roll-out that is under way in a MachineConfigPool, or else a new one.
    Rollout(SmolStr),
}

/// How one run of an operation ended.
#[derive(Default)]
pub struct Ending {
    /// `None` is the time of the last event.
    pub at: Option<Time>,
    /// None if it finished. Those that are not `certain` rest on something that cannot be known.
    pub blockers: Vec<Blocker>,
    pub staying: Vec<Staying>,
    /// Those that no commit shows.
    pub events: Vec<Event>,
    pub unknowns: Vec<String>,
}

impl Operation {
    pub(crate) fn check(&self, snapshot: &Snapshot) -> Result<(), Error> {
        if let Some(resource) = [NODES, PODS].into_iter().find(|resource| !snapshot.knows(resource)) {
            return Err(Error::NotCaptured(resource));
        }
        let find = |what, name: &SmolStr, all: BTreeSet<&SmolStr>| {
            let hint = if all.is_empty() { "there are none".into() } else { format!("try {}", some_of(&all)) };
            all.contains(name).then_some(()).ok_or_else(|| Error::NotFound { what, name: name.to_string(), hint })
        };
        let names = |resource| snapshot.all(resource).iter().map(|object| &object.key.name).collect();
        match self {
            Self::Drain(options) => options.nodes.iter().try_for_each(|node| find("node", node, names(NODES))),
            Self::ZoneLoss(zone) => {
                find("zone", zone, snapshot.all(NODES).iter().filter_map(|node| node.labels.get(ZONE_LABEL)).collect())
            }
            Self::Apply(_) => Ok(()),
            Self::Rollout(pool) => find("MachineConfigPool", pool, names(MACHINE_CONFIG_POOLS)),
        }
    }

    /// The objects that every run starts with in place of the captured ones.
    pub(crate) fn prepare(&self, view: &View) -> Vec<Arc<Object>> {
        match self {
            Self::Rollout(pool) => rollout::prepare(view, pool),
            _ => Vec::new(),
        }
    }

    pub(crate) fn lost_nodes(&self, view: &View) -> BTreeSet<SmolStr> {
        let Self::ZoneLoss(zone) = self else { return BTreeSet::new() };
        let nodes = view.list(NODES, "").filter(|node| node.labels.get(ZONE_LABEL) == Some(zone));
        nodes.map(|node| node.key.name.clone()).collect()
    }

    /// Leaves the stage at rest.
    pub(crate) fn perform(&self, stage: &mut Stage) -> Ending {
        match self {
            Self::Drain(options) => drain::perform(stage, options),
            Self::ZoneLoss(_) => {
                stage.settle();
                Ending { blockers: recovery::from_loss(stage), ..Ending::default() }
            }
            Self::Apply(manifests) => apply::perform(stage, manifests),
            Self::Rollout(pool) => rollout::perform(stage, &Key::new(MACHINE_CONFIG_POOLS, "", pool.clone())),
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drain(options) => write!(f, "drain {}", some_of(&options.nodes)),
            Self::ZoneLoss(zone) => write!(f, "zone-loss {zone}"),
            Self::Apply(manifests) => {
                let files: BTreeSet<_> = manifests.objects.iter().map(|(file, _)| file).collect();
                write!(f, "apply {}", some_of(&files))
            }
            Self::Rollout(pool) => write!(f, "rollout {pool}"),
        }
    }
}
