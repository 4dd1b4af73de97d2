//! Tries each object of a release against the cluster, and changes nothing.

use berth_api::resource::MACHINE_CONFIGS;
use berth_api::{Action, JsonExt, Key, Reason, Write};
use berth_pools::config::Config;
use berth_registry::{Options, Registry, UnknownFields};
use berth_upgrade::{Ground, Manifest, Refusal, Release};

const MAX_PROBLEMS: usize = 20;

pub async fn check(release: &Release, registry: &Registry) -> Result<(), Refusal> {
    let mut problems = Vec::new();
    for manifest in release.manifests.iter().filter(|manifest| !manifest.is_removal()) {
        if let Err(why) = check_one(manifest, release, registry).await {
            problems.push(format!("{manifest}: {why}"));
        }
    }
    let more = problems.split_off(problems.len().min(MAX_PROBLEMS)).len();
    problems.extend((more > 0).then(|| format!("and {more} more")));
    if problems.is_empty() { Ok(()) } else { Err(Ground::PreconditionChecks.because(problems.join("\n"))) }
}

async fn check_one(manifest: &Manifest, release: &Release, registry: &Registry) -> Result<(), String> {
    let (kinds, mut object) = (registry.kinds(), manifest.object.clone());
    let comes_in_time = |needed: &Manifest| needed.level <= manifest.level;
    // Only its new definition can judge it.
    if release.definition_of(manifest).is_some_and(comes_in_time) {
        return Ok(());
    }
    let mut key = manifest.key(&kinds)?;
    // The API stores such a config, and only its pool would object, after earlier levels have changed the nodes.
    if key.resource == MACHINE_CONFIGS {
        Config::parse(&object["spec"]).map_err(|faults| faults.join("; "))?;
    }
    if !key.namespace.is_empty() && registry.store().get(&Key::namespace(key.namespace.clone())).is_none() {
        if !release.namespace(&key.namespace).is_some_and(comes_in_time) {
            return Err(format!(
                "its namespace {} is neither in the cluster, nor in this or an earlier level",
                key.namespace
            ));
        }
        // Of a namespace that is yet to come, nothing is known. In this one, at least the object's form is checked.
        key.namespace = "kube-node-lease".into();
        object["metadata"].set("namespace", key.namespace.as_str());
    }
    let kind = kinds.by_kind(object["apiVersion"].text(), object["kind"].text()).cloned();
    let options = Options { kind, dry_run: true, unknown_fields: UnknownFields::Refuse, ..Options::default() };
    let write = Write { key, subresource: "", action: Action::Apply { object, force: true } };
    match registry.submit(write, options).await {
        Err(status) if matches!(status.reason, Reason::Invalid | Reason::BadRequest) => Err(status.message),
        // An earlier level may bring what is missing, such as a ServiceAccount or more quota.
        _ => Ok(()),
    }
}
