//! What the controllers write.

use super::*;

fn slices_of(service: &str) -> String {
    format!("{SLICES}?labelSelector=kubernetes.io/service-name={service}")
}

fn endpoints_in(list: &Value) -> Vec<&Value> {
    list["items"].items().iter().flat_map(|slice| slice["endpoints"].items()).collect()
}

/// A pod of `web` on the node `a1`, reported as its node would.
fn report(api: &Api, name: &str, address: &str, port: u16, is_ready: bool) {
    let container = json!({"ports": [{"name": "http", "containerPort": port}]});
    let spec = spec(container, json!({"nodeName": "a1", "hostname": name, "subdomain": "web"}));
    let path = api.create(PODS, pod_of("web", name, spec));
    let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]);
    let status = json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": conditions});
    api.patch(&format!("{path}/status"), json!({"status": status}));
}

#[test]
fn endpoints_follow_pods() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    let ports = json!([{"port": 80, "targetPort": "http"}]);
    let web = cluster.create(SERVICES, service("web", json!({"selector": {"app": "web"}, "ports": ports})));
    let (slices, legacy) = (slices_of("web"), format!("{ENDPOINTS}/web"));
    cluster.wait(&slices, "has an empty slice", |list| list["items"].items().len() == 1);
    cluster.wait(&legacy, "is empty", |endpoints| endpoints["subsets"].is_null());

    report(&cluster, "one", "10.244.0.2", 8080, true);
    report(&cluster, "two", "10.244.0.3", 9090, false);
    let list = cluster.wait(&slices, "has both", |list| endpoints_in(list).len() == 2);
    let slice_at = |port: u16| list["items"].items().iter().find(|slice| slice["ports"][0]["port"] == port).unwrap();
    let one = &slice_at(8080)["endpoints"][0];
    assert_eq!(
        json!([one["addresses"], one["hostname"], one["nodeName"], one["zone"]]),
        json!([["10.244.0.2"], "one", "a1", "a"])
    );
    assert_eq!(
        slice_at(9090)["endpoints"][0]["conditions"],
        json!({"ready": false, "serving": false, "terminating": false})
    );
    let both = cluster.wait(&legacy, "has both", |endpoints| endpoints["subsets"].items().len() == 2);
    assert_eq!(both["subsets"][0]["addresses"][0]["targetRef"]["name"], "one");
    assert_eq!(both["subsets"][1]["notReadyAddresses"][0]["ip"], "10.244.0.3");

    cluster.delete(&format!("{PODS}/one"));
    let leaving = json!({"ready": false, "serving": true, "terminating": true});
    cluster.wait(&slices, "shows it leaving", |list| endpoints_in(list).iter().any(|it| it["conditions"] == leaving));
    cluster.wait(&legacy, "drops it", |endpoints| endpoints["subsets"].items().len() == 1);
    cluster.patch(&web, json!({"spec": {"publishNotReadyAddresses": true}}));
    cluster.wait(&slices, "is all ready", |list| endpoints_in(list).iter().all(|it| it["conditions"]["ready"] == true));

    cluster.delete(&web);
    cluster.wait_gone(&legacy);
    cluster.wait(&slices, "is empty", |list| list["items"].items().is_empty());
}

#[test]
fn hand_made_endpoints_are_mirrored_in_slices_of_a_hundred() {
    let cluster = Cluster::control_plane();
    cluster.create(SERVICES, service("far", json!({"ports": [{"port": 80}]})));
    let subsets = |count: u8| {
        let addresses: Value = (1..=count).map(|last| json!({"ip": format!("192.0.2.{last}")})).collect();
        json!([{"addresses": addresses, "ports": [{"port": 80}]}])
    };
    let far = cluster.create(ENDPOINTS, json!({"metadata": {"name": "far"}, "subsets": subsets(230)}));
    let slices = slices_of("far");
    let before = cluster.wait(&slices, "has all", |list| endpoints_in(list).len() == 230);
    let mut sizes: Vec<_> = before["items"].items().iter().map(|slice| slice["endpoints"].items().len()).collect();
    sizes.sort();
    assert_eq!(sizes, [30, 100, 100]);

    cluster.patch(&far, json!({"subsets": subsets(229)}));
    let after = cluster.wait(&slices, "has one less", |list| endpoints_in(list).len() == 229);
    assert_eq!(after["items"].items().iter().filter(|slice| !before["items"].items().contains(slice)).count(), 1);
    cluster.delete(&far);
    cluster.wait(&slices, "is empty", |list| list["items"].items().is_empty());
}

#[test]
fn nodes_get_ranges_and_lend_their_addresses_to_load_balancers() {
    let cluster = Cluster::control_plane();
    let range_of =
        |node: &str| cluster.wait(node, "has a range", |it| it["spec"]["podCIDR"].is_string())["spec"].take();
    cluster.create(NODES, json!({"metadata": {"name": "own"}, "spec": {"podCIDR": "10.244.0.0/23"}}));
    let node = cluster.add_node("a1");
    assert_eq!(range_of(&node)["podCIDRs"], json!(["10.244.2.0/24"]));
    for (name, range) in [("first", "10.255.255.0/24"), ("second", "10.224.0.0/24")] {
        let metadata = json!({"name": name, "labels": {"berth.dev/pod-range": "10.255.255.0"}});
        assert_eq!(range_of(&cluster.create(NODES, json!({"metadata": metadata})))["podCIDR"], range);
    }

    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.7"}]);
    cluster.patch(&format!("{node}/status"), json!({"status": {"addresses": addresses}}));
    let balancer =
        |name| cluster.create(SERVICES, service(name, json!({"type": "LoadBalancer", "ports": [{"port": 80}]})));
    let has_address = |service: &Value| service["status"]["loadBalancer"]["ingress"][0]["ip"] == "192.0.2.7";
    let older = balancer("older");
    cluster.wait(&older, "has an address", has_address);
    let newer = balancer("newer");
    assert!(
        cluster
            .wait_event("newer", "SyncLoadBalancerFailed")
            .contains("80/TCP of the nodes is taken by Service default/older")
    );
    cluster.delete(&older);
    cluster.wait(&newer, "has an address", has_address);
}
