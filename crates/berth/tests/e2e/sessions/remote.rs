//! Sessions with pods on other machines.

use super::commands::check_sessions;
use super::*;
use crate::joining::hosts::Hosts;

#[test]
fn an_agent_gives_the_servers_all_that_a_local_node_does() {
    let Some(hosts) = require("kubectl").and_then(|()| Hosts::new()) else { return };
    let server = hosts.add("server").up(&["--no-node"]);
    let mut agent = hosts.add("agent").join(&server, &[]);
    let Some(()) = agent.load_shell() else { return };
    let users = User::all(server.kubeconfig());
    check_sessions(&server, &users, json!({}));
    assert_eq!(users[0].output("kubectl logs shell --tail=1 --since=1h"), "two\n");
    assert!(users[0].run("kubectl logs shell --previous").2.contains("previous terminated container"));
    assert!(users[0].output("kubectl top pod shell --no-headers").starts_with("shell"));
    assert!(users[0].output("kubectl top node --no-headers").starts_with("agent"));
    assert_eq!(server.get(&format!("{NODES}/agent/proxy/healthz")), "ok");

    // Another node names the agent's address as its own.
    let status = server.get(&format!("{NODES}/agent"))["status"].take();
    server.create(NODES, json!({"metadata": {"name": "other"}, "status": status}));
    let (code, refusal) = server.call("GET", &format!("{NODES}/other/proxy/healthz"), &Value::Null);
    assert!(code == 503 && refusal["message"].text().contains("certificate"), "{refusal}");

    agent.kill();
    assert!(users[0].run("kubectl logs shell").2.contains("cannot reach node agent"));
}
