//! A List of MachineSets, applied as `--manifests` does by a server that may crash at any write.

use berth_api::resource::{MACHINE_HEALTH_CHECKS, MACHINE_SETS};
use berth_api::{JsonExt, Key};
use berth_manifests::{Tracker, publish, report_key};
use serde_json::{Value, json};

use super::{ASTRAY, FLEET};
use crate::scenarios::props::sleep_millis;
use crate::{CLOUD, Verdict, World, ensure};

/// The set that the schema refuses.
const REFUSED: &str = "refused";
const MAX_PASSES: usize = 200;

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": FLEET});
    json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn set(name: &str, replicas: i64, provider: &str) -> Value {
    let machine = json!({"providerSpec": {"value": {"provider": provider, "zone": format!("{name}-zone")}}});
    let labels = json!({"set": name, "provider": provider});
    let template = json!({"metadata": {"labels": labels}, "spec": machine});
    object("MachineSet", name, json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}))
}

/// Returns the names of the sets that can have machines.
pub async fn apply(world: &mut World) -> Verdict<Vec<String>> {
    world.add_namespace("kube-system").await?;
    let sound = Vec::from(["a", "b", "c"].map(String::from));
    let mut items: Vec<_> = sound.iter().map(|name| set(name, 1 + i64::from(world.rng.u8(..4) == 0), CLOUD)).collect();
    items.extend([set(REFUSED, -1, CLOUD), set(ASTRAY, 1, "nowhere")].into_iter().filter(|_| world.rng.bool()));
    let sets: Vec<String> = items.iter().map(|set| set["metadata"]["name"].text().into()).collect();
    let check = json!({
        "selector": {"matchLabels": {"provider": CLOUD}},
        "nodeStartupTimeout": "40s",
        "unhealthyConditions": [{"type": "Ready", "status": "Unknown", "timeout": "25s"}],
    });
    items.push(object("MachineHealthCheck", "all", check));
    items.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": FLEET}}));
    world.rng.shuffle(&mut items);
    let file = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();

    let exists = |resource, name: &str| world.store().get(&Key::new(resource, FLEET, name)).is_some();
    let mut running = None;
    for _ in 0..MAX_PASSES {
        let (server, tracker) = running.get_or_insert_with(|| {
            let mut tracker = Tracker::default();
            tracker.load("sets.json", Ok(file.clone().into_bytes()));
            (world.server.lock().clone(), tracker)
        });
        tracker.apply(&server.registry).await;
        let problems = tracker.problems(&server.registry);
        let published = publish(server.registry.as_ref(), "server", &problems, world.now()).await;
        if server.process.has_crashed() {
            running = None;
        } else if published.is_ok() {
            let report = world.value(&report_key());
            let is_reported =
                |name: &str| report["data"]["server"].text().contains(&format!("sets.json: MachineSet {name}:"));
            let dropped = sets.iter().find(|name| !exists(MACHINE_SETS, name) && !is_reported(name));
            ensure(dropped.is_none(), || format!("MachineSet {dropped:?} neither exists nor is reported"))?;
            if exists(MACHINE_HEALTH_CHECKS, "all") && sets.iter().all(|it| exists(MACHINE_SETS, it) == (it != REFUSED))
            {
                return Ok(sound);
            }
        }
        sleep_millis(1000).await;
    }
    Err("the List was never applied in full".into())
}
