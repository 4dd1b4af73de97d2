//! What berth needs from its machine, and what it leaves there.

use std::process::Stdio;

use super::*;

fn is_forwarding() -> bool {
    std::fs::read_to_string("/proc/sys/net/ipv4/conf/eth0/forwarding").unwrap().trim() == "1"
}

#[test]
fn two_clusters_share_a_machine_and_leave_nothing() {
    let Some((_machine, outsider)) = Place::machine_and_outsider() else { return };
    run("nft add table inet theirs");
    let state = || ["nft list ruleset", "ip -o -4 address", "ip -4 route"].map(run);
    let before = state();
    outsider.serve(9000);
    let Some([first, second]) = cluster_here().zip(cluster_here()).map(<[_; 2]>::from) else { return };
    let pods = [(&first, "first"), (&second, "second")].map(|(cluster, name)| {
        let ports = json!([{"port": 80, "targetPort": 8080}]);
        expose(cluster, "web", json!({"clusterIP": "10.96.7.7", "selector": {"app": "web"}, "ports": ports}));
        start_idle(cluster, "web", name)
    });
    for pod in &pods {
        assert_eq!([pod.reach("10.96.7.7", 80).server, pod.reach(OUTSIDER, 9000).client], [&pod.name, MACHINE]);
    }

    // The machine does not become a router for its neighbours.
    let beyond = Place::beyond("198.51.100");
    beyond.serve(9000);
    assert_eq!(pods[0].reach(&beyond.address, 9000).client, "198.51.100.1");
    outsider.enter(|| run(&format!("ip route add default via {MACHINE}")));
    assert!(outsider.is_dropped(&beyond.address, 9000));
    run("ip link delete eth1");

    drop(first);
    assert_eq!(pods[1].ask(OUTSIDER, 9000).client, MACHINE);
    assert!(is_forwarding());
    drop(second);
    assert!(!is_forwarding());
    assert_eq!(state(), before);
}

#[test]
fn without_nft_pods_run_unless_a_policy_selects_them() {
    let Some(()) = isolate() else { return };
    let folder = tempfile::tempdir().unwrap();
    let (data, log) = (folder.path().join("data"), folder.path().join("log"));
    let mut command = berth();
    command.args(["up", "--listen", "127.0.0.1:0", "--data-dir"]).arg(&data).env("PATH", "/nowhere");
    let server = command.stdout(Stdio::null()).stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    let _down = Down(server, data.clone());
    let said = || std::fs::read_to_string(&log).unwrap();
    until("it serves", || said().contains("is serving"));
    let api = Api::new(&data.join("kubeconfig"), Some(&data.join("kubeconfig")));

    assert!(greeting_of(&api.run_pod("open", plain_spec()).1).contains("open"));
    api.create(POLICIES, json!({"metadata": {"name": "all"}, "spec": {"podSelector": {}}}));
    assert!(api.wait_event("all", "NotEnforced").contains("install nftables"));
    let shut = api.create(PODS, pod("shut", plain_spec()));
    let shut = api.wait(&shut, "says why", |pod| pod["status"].to_string().contains("NetworkPolicy selects the pod"));
    assert_eq!(shut["status"]["phase"], "Pending");
    assert_eq!(said().matches("Services, outbound NAT and network policies do not work").count(), 1, "{}", said());
}

struct Down(std::process::Child, std::path::PathBuf);

impl Drop for Down {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
        berth().args(["down", "--data-dir"]).arg(&self.1).output().unwrap();
    }
}
