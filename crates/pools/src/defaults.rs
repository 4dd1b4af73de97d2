//! Keeps the pools `master` and `worker` once there is a use for them, and points out what of a config reaches no node.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::{MACHINE_CONFIG_POOLS, MACHINE_CONFIGS, NODES};
use berth_api::{Key, Notice, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;
use smol_str::SmolStr;

use crate::config::skipped;
use crate::pool::{Pool, is_a_pools};
use crate::{API_VERSION, MASTER, MASTER_LABEL, Notes, ROLE_LABEL, WORKER};

/// A config's pool may come just after it.
const PATIENCE_SECONDS: i64 = 3;

#[derive(Default)]
pub struct DefaultPools {
    are_needed: bool,
    /// By config: its UID, with each warning that has been given and still holds.
    warned: BTreeMap<Key, BTreeSet<(SmolStr, String)>>,
}

fn create(key: &Key) -> Write {
    let nodes = match key.name.as_str() {
        MASTER => json!({"matchLabels": {MASTER_LABEL: ""}}),
        // A node may not give itself a role, so one that joins has none.
        _ => json!({"matchExpressions": [{"key": MASTER_LABEL, "operator": "DoesNotExist"}]}),
    };
    let pool = json!({
        "apiVersion": API_VERSION,
        "kind": "MachineConfigPool",
        "metadata": {"labels": {format!("pools.operator.machineconfiguration.openshift.io/{}", key.name): ""}},
        "spec": {"machineConfigSelector": {"matchLabels": {ROLE_LABEL: key.name}}, "nodeSelector": nodes},
    });
    Write::create(key.clone(), pool)
}

impl DefaultPools {
    fn warn(&mut self, key: &Key, context: &Context) -> Decision {
        let (mut decision, warned) = (Decision::default(), self.warned.remove(key).unwrap_or_default());
        let Some(config) = context.view.get(key).filter(|config| !is_a_pools(config)) else { return decision };
        let (mut warnings, fields) = (Vec::new(), skipped(&config.content()["spec"]).join(", "));
        if !fields.is_empty() {
            warnings.push(("FieldsSkipped", format!("berth does not act on {fields}. The rest is rolled out.")));
        }
        let is_selected = context.view.list(MACHINE_CONFIG_POOLS, "").any(|pool| Pool::of(pool).takes(config));
        let due = config.created.plus_seconds(PATIENCE_SECONDS);
        if !is_selected && context.now < due {
            decision.wake_by(due);
        } else if !is_selected {
            let message = format!("No pool selects it, so it reaches no node. Label it {ROLE_LABEL}=worker or master.");
            warnings.push(("NoPool", message));
        }
        for (reason, message) in warnings {
            let warning = (config.uid.clone(), message.clone());
            if !warned.contains(&warning) {
                decision.notices.push(Notice::warning(config, reason, message));
            }
            self.warned.entry(key.clone()).or_default().insert(warning);
        }
        decision
    }
}

impl Decider for DefaultPools {
    fn name(&self) -> &'static str {
        "machineconfigoperator"
    }

    fn observe(&mut self, _: &View, delta: &Delta, due: &mut Vec<Key>) {
        match delta.key().resource.as_str() {
            NODES if !self.are_needed => self.are_needed = Notes::of(&delta.change.object).accepts(),
            MACHINE_CONFIGS => {
                self.are_needed = true;
                due.push(delta.key().clone());
            }
            MACHINE_CONFIG_POOLS if delta.change.removed => {}
            _ => return,
        }
        if self.are_needed {
            due.extend([MASTER, WORKER].map(|name| Key::new(MACHINE_CONFIG_POOLS, "", name)));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        match key.resource.as_str() {
            MACHINE_CONFIGS => self.warn(key, context),
            _ => context.view.get(key).is_none().then(|| create(key)).into_iter().collect(),
        }
    }
}
