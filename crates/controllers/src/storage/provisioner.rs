//! The built-in provisioner. It creates only the object, tied to a node; that node makes the storage on first use.

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use berth_api::{HOSTNAME_LABEL, JsonExt, Key, Notice, Write};
use berth_view::storage::annotation::{self, PROVISIONED_BY, SELECTED_NODE};
use berth_view::storage::{Claim, Class, NODE_LABEL, PROVISIONER, Recipe, Volume, node_label};
use berth_view::{Context, Decider, Decision, Delta, Node, View};
use serde_json::{Value, json};

use super::sites::Sites;
use super::unsettled::{Unsettled, waiting};

#[derive(Default)]
pub struct Provisioner {
    sites: Sites,
    unsettled: Unsettled,
}

impl Decider for Provisioner {
    fn name(&self) -> &'static str {
        PROVISIONER
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource == PERSISTENT_VOLUME_CLAIMS {
            due.push(key.clone());
        } else if key.resource == PERSISTENT_VOLUMES {
            let volume = Volume::of(&change.object);
            self.sites.set(key, volume.home().filter(|_| !change.removed));
            due.extend(volume.claim().filter(|_| change.removed));
        } else if key.resource == STORAGE_CLASSES || delta.node.before != delta.node.after {
            due.extend(self.unsettled.keys());
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let claim = context.view.get(key).filter(|claim| !claim.is_deleting()).map(Claim::of);
        let decision = claim.and_then(|claim| match claim.volume_name() {
            Some(name) => expand(&claim, &Volume::of(context.view.get(&volume_key(name))?)),
            None => self.provision(&claim, context),
        });
        self.unsettled.note(key, decision.unwrap_or_default())
    }
}

fn volume_key(name: &str) -> Key {
    Key::new(PERSISTENT_VOLUMES, "", name)
}

impl Provisioner {
    fn provision(&mut self, claim: &Claim, Context { view, refusal, .. }: &Context) -> Option<Decision> {
        let key = volume_key(&format!("pvc-{}", claim.uid));
        let class = Class::of(claim, view).filter(|class| class.is_built_in() && view.get(&key).is_none())?;
        let failure = |why: String| waiting(Notice::warning(&claim.object, "ProvisioningFailed", why));
        // Even before a pod asks for it, so that the mistake shows at once.
        let recipe = match class.recipe(claim) {
            Ok(recipe) => recipe,
            Err(why) => return Some(failure(why)),
        };
        // The binder sets this once it has found no volume.
        claim.annotation(annotation::PROVISIONER).filter(|name| *name == PROVISIONER)?;
        self.sites.set(&key, None);
        let node = match self.node_for(claim, &class, view)? {
            Ok(node) => node,
            Err(why) => {
                let mut decision = failure(why);
                if claim.selected_node().is_some() {
                    decision.write(Write::amend(claim, json!({"metadata": {"annotations": {SELECTED_NODE: null}}})));
                }
                return Some(decision);
            }
        };
        self.sites.set(&key, Some(&node.name));
        let mut decision = refusal.map(|refusal| failure(refusal.to_string())).unwrap_or_default();
        let message = format!("Successfully provisioned volume {}", key.name);
        let volume = volume_for(claim, &class, &recipe, node, &key.name);
        decision.write_and_tell(
            Write::create(key, volume),
            Notice::normal(&claim.object, "ProvisioningSucceeded", message),
        );
        Some(decision)
    }

    /// `None` while the scheduler has yet to choose.
    fn node_for<'a>(&self, claim: &Claim, class: &Class, view: &'a View) -> Option<Result<&'a Node, String>> {
        let (node, why) = match claim.selected_node() {
            Some(name) => (
                view.node(name).filter(|node| class.allows(&node.labels)),
                format!("the selected node {name} is gone, or outside the class's allowedTopologies"),
            ),
            None if class.waits_for_consumer() => return None,
            None => (
                self.sites.choose(class, view),
                "no ready, schedulable node is within the class's allowedTopologies; add one, or change them".into(),
            ),
        };
        Some(node.map(AsRef::as_ref).ok_or(why))
    }
}

fn volume_for(claim: &Claim, class: &Class, recipe: &Recipe, node: &Node, name: &str) -> Value {
    let size = match claim.bytes() < recipe.least_mebibytes << 20 {
        true => format!("{}Mi", recipe.least_mebibytes).into(),
        false => claim.spec()["resources"]["requests"]["storage"].clone(),
    };
    let mut source = json!({"driver": PROVISIONER, "volumeHandle": name, "volumeAttributes": {"node": node.name}});
    source.set("fsType", recipe.filesystem);
    let mut spec = json!({
        "capacity": {"storage": size},
        "accessModes": claim.spec()["accessModes"],
        "claimRef": Volume::reference_to(claim),
        "storageClassName": claim.class_name(),
        "persistentVolumeReclaimPolicy": class.document["reclaimPolicy"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term_for(node, class)]}},
        "csi": source,
    });
    spec.set("mountOptions", class.document["mountOptions"].clone());
    let metadata =
        json!({"labels": {NODE_LABEL: node_label(&node.name)}, "annotations": {PROVISIONED_BY: PROVISIONER}});
    json!({"metadata": metadata, "spec": spec})
}

/// Selects the node, and shows where it is in the class's topology.
fn term_for(node: &Node, class: &Class) -> Value {
    let is = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
    let terms = class.document["allowedTopologies"].items().iter();
    let keys: Vec<_> =
        terms.flat_map(|term| term["matchLabelExpressions"].items()).map(|it| it["key"].text()).collect();
    let mut term = Value::Null;
    // Tools look for the label, which need not be the name.
    let has_own_label = node.labels.get(HOSTNAME_LABEL) == Some(&node.name);
    for (key, value) in node.labels.iter() {
        if keys.contains(&key.as_str()) || (has_own_label && key == HOSTNAME_LABEL) {
            term.push_to("matchExpressions", is(key, value));
        }
    }
    if !has_own_label {
        term.push_to("matchFields", is("metadata.name", &node.name));
    }
    term
}

/// A plain folder has no limit, so its capacity can be whatever is asked for.
fn expand(claim: &Claim, volume: &Volume) -> Option<Decision> {
    if volume.home().is_none() || volume.claim_uid() != claim.uid || claim.bytes() <= volume.bytes {
        return None;
    }
    if let Some(kind) = volume.spec()["csi"]["fsType"].as_str() {
        let why = format!("{PROVISIONER} cannot grow a volume of type {kind}; copy its data to a larger claim");
        return Some(waiting(Notice::warning(&claim.object, "VolumeResizeFailed", why)));
    }
    let size = &claim.spec()["resources"]["requests"]["storage"];
    Some(Write::amend(volume, json!({"spec": {"capacity": {"storage": size}}})).into())
}
