use super::*;
use crate::{EventKind, Verdict};

fn lose_a(cluster: &Cluster) -> Forecast {
    cluster.plan(&Operation::ZoneLoss("a".into()))
}

#[test]
fn a_deployment_recovers_after_the_grace_the_toleration_and_each_nodes_turn() {
    let objects = [deployment("web", 6, small()), workload("DaemonSet", "logs", Value::Null, small())];
    let cluster = Cluster::of(&["a1", "a2", "b1", "c1"]).with(objects);
    let forecast = lose_a(&cluster);
    let web = impact(&forecast, "web");
    assert!(forecast.is_clear(), "{forecast}");
    assert_eq!((web.lowest, web.after, web.spread.clone()), (4, 6, [("b".into(), 3), ("c".into(), 3)].into()));
    assert_eq!(seconds(&forecast), (349, 362));
    assert_eq!(forecast.events.iter().filter(|event| event.kind == EventKind::NodeDown).count(), 2);
    assert_eq!(seconds(&lose_a(&cluster.upstream())).1, 367);
}

#[test]
fn what_cannot_recover_is_named() {
    let for_ever = json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]});
    let objects = [
        workload("StatefulSet", "db", 2, small()),
        deployment("big", 2, spec("3", json!({}))),
        deployment("stubborn", 2, spec("100m", for_ever)),
        pod("bare", spec("100m", json!({"nodeName": "a1"}))),
    ];
    let forecast = lose_a(&Cluster::of(&["a1", "b1"]).with(objects));
    assert_eq!(forecast.verdict, Verdict::Blocks);
    assert_eq!(reasons(&forecast), ["DeadNode", "NotEvicted", "Unmanaged", "Unschedulable"], "{forecast}");
}

#[test]
fn nothing_is_evicted_when_the_only_zone_is_lost() {
    let forecast = lose_a(&Cluster::of(&["a1", "a2"]).with([deployment("web", 2, small())]));
    assert_eq!((reasons(&forecast), impact(&forecast, "web").after), (vec!["NotEvicted"], 0), "{forecast}");
}

#[test]
fn recovery_needs_a_majority_of_the_control_plane() {
    let server = json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}});
    let verdict = |servers: &[&str]| {
        let cluster = Cluster::of(&["a1", "a2", "b1", "c1"]);
        lose_a(&servers.iter().fold(cluster, |cluster, name| cluster.edit(&Key::node(*name), server.clone()))).verdict
    };
    assert_eq!([verdict(&["a1", "b1", "c1"]), verdict(&["a1", "a2", "b1"])], [Verdict::Finishes, Verdict::Depends]);
}
