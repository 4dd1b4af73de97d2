use berth_api::resource::MACHINE_CONFIG_POOLS;

use super::*;
use crate::{EventKind, Verdict};

fn pool_of(mut cluster: Cluster, mut spec: Value) -> Cluster {
    let note = |name| format!("machineconfiguration.openshift.io/{name}");
    let notes = json!({note("currentConfig"): "old", note("desiredConfig"): "old", note("state"): "Done"});
    for node in cluster.0.all(NODES).to_vec() {
        let metadata = json!({"annotations": notes, "labels": {"node-role.kubernetes.io/worker": ""}});
        cluster = cluster.edit(&node.key, json!({"metadata": metadata}));
    }
    spec.set("configuration", json!({"name": "old"}));
    spec.set("nodeSelector", json!({"matchLabels": {"node-role.kubernetes.io/worker": ""}}));
    let pool = json!({
        "apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool",
        "metadata": {"name": "worker", "uid": "worker", "generation": 1}, "spec": spec,
        "status": {"configuration": {"name": "old"}, "conditions": [{"type": "Updated", "status": "True"}]},
    });
    cluster.0.apply([Change::added(made(MACHINE_CONFIG_POOLS, &pool).unwrap())]);
    cluster
}

fn roll(cluster: Cluster, spec: Value) -> Forecast {
    pool_of(cluster, spec).plan(&Operation::Rollout("worker".into()))
}

fn three_nodes(budget: Value) -> Cluster {
    Cluster::of(&["a1", "b1", "c1"]).with([deployment("web", 3, small()), budget])
}

#[test]
fn nodes_take_turns_and_the_budget_holds() {
    for cluster in [three_nodes(one_at_a_time("web")), three_nodes(one_at_a_time("web")).upstream()] {
        let forecast = roll(cluster, json!({}));
        assert!(forecast.is_clear(), "{forecast}");
        let turns = forecast.events.iter().map(|event| event.kind);
        let turns: Vec<_> = turns.filter(|kind| [EventKind::Cordoned, EventKind::Uncordoned].contains(kind)).collect();
        assert_eq!(turns, [EventKind::Cordoned, EventKind::Uncordoned].repeat(3), "{forecast}");
        assert_eq!((impact(&forecast, "web").lowest, impact(&forecast, "web").after), (2, 3));
        assert!(seconds(&forecast).0 < 60 && seconds(&forecast).1 > 900, "{forecast}");
    }
}

#[test]
fn a_budget_that_allows_nothing_blocks_it() {
    let forecast = roll(three_nodes(budget("web", "web", json!({"maxUnavailable": 0}))), json!({}));
    assert_eq!((forecast.verdict, reasons(&forecast)), (Verdict::Blocks, vec!["Budget"]), "{forecast}");
    assert_eq!(forecast.blockers[0].by, ["web"]);
}

#[test]
fn a_paused_pool_goes_nowhere() {
    let forecast = roll(three_nodes(one_at_a_time("web")), json!({"paused": true}));
    assert!(forecast.moves.is_empty() && reasons(&forecast).contains(&"Paused"), "{forecast}");
}
