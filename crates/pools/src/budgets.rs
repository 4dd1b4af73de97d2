//! Keeps the drains of different pools from competing for one disruption budget.

use std::collections::BTreeMap;

use berth_api::Key;
use berth_api::resource::BUDGETS;
use berth_view::View;
use smol_str::SmolStr;

/// How many pods of each budget a node's drain takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims(BTreeMap<Key, i64>);

impl Claims {
    pub fn of(view: &View, node: &SmolStr) -> Self {
        let mut claims = Self::default();
        let stays = |pod: &berth_view::Pod| pod.controller().is_some_and(|owner| owner.kind == "DaemonSet");
        for pod in view.pods_on(node).filter(|pod| pod.is_active() && !stays(pod)) {
            view.budgets_of(pod).for_each(|budget| *claims.0.entry(budget.object.key.clone()).or_default() += 1);
        }
        claims
    }

    /// A claim lasts until the node is back, since the pods that left may have nowhere else to go.
    pub fn with_recorded(mut self, recorded: &str) -> Self {
        for (namespace, name) in recorded.split(',').filter_map(|budget| budget.split_once('/')) {
            self.0.entry(Key::new(BUDGETS, namespace, name)).or_insert(1);
        }
        self
    }

    pub fn record(&self) -> Option<String> {
        let names: Vec<_> = self.0.keys().map(|key| format!("{}/{}", key.namespace, key.name)).collect();
        (!names.is_empty()).then(|| names.join(","))
    }

    /// A budget that cannot pay for this node as well as for the `taken` ones, and one of those that claims it.
    pub fn clash(&self, view: &View, taken: &[(&SmolStr, &Claims)]) -> Option<(Key, SmolStr)> {
        self.0.iter().find_map(|(budget, own)| {
            let rivals = taken.iter().filter_map(|(node, claims)| Some((*node, *claims.0.get(budget)?)));
            let (rival, _) = rivals.clone().next()?;
            let needed = own + rivals.map(|(_, count)| count).sum::<i64>();
            (view.budget(budget)?.allowed() < needed).then(|| (budget.clone(), rival.clone()))
        })
    }
}
