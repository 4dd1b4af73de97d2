//! Keeps a pool's rendered config, and points the pool at it.

use std::sync::Arc;

use berth_api::resource::MACHINE_CONFIGS;
use berth_api::{JsonExt, Key, Notice, Object, Owner, Revision, Time, Write};
use berth_view::{Context, Decision, View};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::config::{have_same_content, render, rendered_name};
use crate::pool::Pool;
use crate::{API_VERSION, ROLE_LABEL, WORKER};

/// Configs that are applied together should cost a node one restart, and a bad one among them should stop them all.
const SETTLE_MILLIS: i64 = 1000;
const GENERATED_BY: &str = "machineconfiguration.openshift.io/generated-by-controller-version";

pub struct Rendering {
    sources: Vec<(SmolStr, Revision)>,
    since: Time,
    /// A name and a spec, or what is wrong with the sources.
    outcome: Result<(SmolStr, Value), Vec<String>>,
}

/// Whether the pool's `spec.configuration` is what its MachineConfigs now render to. Until then its status is old.
pub fn is_rendered(view: &View, pool: &Object) -> bool {
    let pool = Pool::of(pool);
    Rendering::refresh(None, &pool, view, Time::default()).is_in_force(&pool)
}

impl Rendering {
    /// Renders again only if the sources have changed.
    pub fn refresh(earlier: Option<Self>, pool: &Pool, view: &View, now: Time) -> Self {
        let mut configs: Vec<_> = view.list(MACHINE_CONFIGS, "").filter(|config| pool.takes(config)).collect();
        // A custom pool's own configs win over those that it inherits.
        configs.sort_by_key(|config| config.labels.get(ROLE_LABEL).is_none_or(|role| role != WORKER));
        let sources: Vec<_> = configs.iter().map(|config| (config.key.name.clone(), config.revision)).collect();
        earlier.filter(|earlier| earlier.sources == sources).unwrap_or_else(|| {
            let specs = configs.iter().map(|config| (config.key.name.as_str(), config.content().unset("spec")));
            let outcome = render(specs).map(|spec| (rendered_name(&pool.name, &spec), spec));
            Self { sources, since: now, outcome }
        })
    }

    pub fn faults(&self) -> &[String] {
        self.outcome.as_ref().err().map_or(&[], Vec::as_slice)
    }

    /// Whether the pool's target is what its sources now say.
    pub fn is_in_force(&self, pool: &Pool) -> bool {
        self.outcome.as_ref().is_ok_and(|(name, _)| *name == pool.target)
    }

    /// Stores the rendered config first, and points the pool at it in a later decision.
    pub fn publish(&self, pool: &Pool, object: &Arc<Object>, context: &Context) -> Decision {
        let mut decision = Decision::default();
        let Ok((name, spec)) = &self.outcome else { return decision };
        let settled_at = self.since.plus_millis(SETTLE_MILLIS);
        if context.now < settled_at && !have_same_content(name, &pool.target) {
            decision.wake_by(settled_at);
            return decision;
        }
        let key = Key::new(MACHINE_CONFIGS, "", name.clone());
        let owners = json!([Owner { block_owner_deletion: None, ..object.as_controller() }]);
        let metadata = json!({"annotations": {GENERATED_BY: env!("CARGO_PKG_VERSION")}, "ownerReferences": owners});
        let source =
            |(name, _): &(SmolStr, _)| json!({"apiVersion": API_VERSION, "kind": "MachineConfig", "name": name});
        let mut configuration = json!({"name": name});
        configuration.set("source", Some(Vec::from_iter(self.sources.iter().map(source))).filter(|it| !it.is_empty()));
        match context.view.get(&key).map(|stored| (stored, stored.content())) {
            None => {
                let config =
                    json!({"apiVersion": API_VERSION, "kind": "MachineConfig", "metadata": metadata, "spec": spec});
                let notice = Notice::normal(object, "RenderedConfigGenerated", format!("Rendered {name}"));
                decision.write_and_tell(Write::create(key, config), notice);
            }
            Some((stored, mut value)) if value["spec"] != *spec || value["metadata"]["ownerReferences"] != owners => {
                value.set("spec", spec.clone());
                value["metadata"].set("ownerReferences", owners);
                decision.write(Write::update(stored, value));
            }
            Some(_) if object.content()["spec"]["configuration"] != configuration => {
                let mut value = object.content();
                value["spec"].set("configuration", configuration);
                decision.write(Write::update(object, value));
            }
            Some(_) => {}
        }
        decision
    }
}
