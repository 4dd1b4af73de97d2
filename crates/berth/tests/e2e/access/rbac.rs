//! Roles, impersonation and the audit log.

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io";

#[test]
fn a_role_allows_what_it_names_however_the_path_is_spelled() {
    let cluster = Cluster::control_plane();
    let ann = Caller::impersonating(&cluster, "ann");
    let words =
        r#"pods is forbidden: User "ann" cannot list resource "pods" in API group "" in the namespace "default""#;
    assert_refused(ann.call("GET", PODS, &Value::Null), 403, words);
    let mut one_map = rule(&["get", "list"], "", "configmaps");
    one_map.set("resourceNames", vec!["mine"]);
    let role = grant(&cluster, "ann", json!([rule(&["get", "list"], "", "pods"), one_map]));
    cluster.create(CONFIG_MAPS, named("mine"));
    cluster.create(PODS, pod("web", plain_spec()));
    let cases = [
        ("namespaces/default/pods", 200),
        ("namespaces/default//p%6fds/web/", 200),
        ("namespaces/default/pods/web/status", 403),
        ("namespaces/default/pods?watch=1", 403),
        ("watch/namespaces/default/pods", 403),
        ("watch/namespaces/default/pods/web", 403),
        ("pods", 403),
        ("namespaces/kube-system/pods", 403),
        ("namespaces/default/%73ecrets", 403),
        ("namespaces/default/status", 403),
        ("namespaces/default/configmaps", 403),
        ("namespaces/default/configmaps/mine", 200),
        ("namespaces/default/configmaps/other", 403),
        ("namespaces/default/configmaps?fieldSelector=metadata.name%3Dmine", 200),
        ("namespaces/default/configmaps?fieldSelector=metadata.name!%3Dmine", 403),
    ];
    for (path, code) in cases {
        assert_eq!(ann.code(&format!("/api/v1/{path}")), code, "{path}");
    }
    cluster.delete(&role);
    assert_refused(ann.call("GET", PODS, &Value::Null), 403, r#"RBAC: role.rbac.authorization.k8s.io "ann" not found"#);
}

#[test]
fn the_anonymous_see_only_health_and_version() {
    let cluster = Cluster::control_plane();
    let nobody = Caller { api: Api::new(&cluster.kubeconfig(), None), headers: Vec::new() };
    assert_eq!(["/version", "/livez", "/apis", "/metrics"].map(|path| nobody.code(path)), [200, 200, 403, 403]);
    assert_refused(nobody.call("GET", "/", &Value::Null), 403, r#"User "system:anonymous" cannot get path "/""#);
    assert_eq!(Caller::bearing(&cluster, "a.b.c").code("/version"), 401);
    assert_eq!(Caller::impersonating(&cluster, "ann").code("/apis"), 200);
}

#[test]
fn nobody_grants_what_they_do_not_have() {
    let cluster = Cluster::control_plane();
    let (ann, manage) = (Caller::impersonating(&cluster, "ann"), rule(&["create", "update"], RBAC, "*"));
    let own = grant(&cluster, "ann", json!([manage, rule(&["get"], "", "pods"), rule(&["list"], "", "pods")]));
    let role = |name, rule| with(name, json!({"rules": [rule]}));
    assert_eq!(ann.call("POST", ROLES, &role("same", rule(&["get", "list"], "", "pods"))).0, 201);
    assert_eq!(ann.call("POST", BINDINGS, &binding("bob", "Role", "same")).0, 201);
    for more in [rule(&["*"], "", "pods"), rule(&["get"], "", "pods/log"), rule(&["get"], "*", "pods")] {
        assert_refused(ann.call("PUT", &own, &role("ann", more)), 403, "not currently held");
    }
    let to_root = binding("ann", "ClusterRole", "cluster-admin");
    assert_refused(ann.call("POST", BINDINGS, &to_root), 403, "not currently held");
    assert_eq!(ann.call("POST", BINDINGS, &binding("ann", "Role", "later")).0, 404);

    cluster.patch(&own, json!({"rules": [rule(&["create", "escalate", "bind"], RBAC, "*")]}));
    assert_eq!(ann.call("POST", ROLES, &role("more", rule(&["*"], "", "secrets"))).0, 201);
    assert_eq!(ann.call("POST", BINDINGS, &to_root).0, 201);
}

#[test]
fn an_update_that_creates_needs_the_right_to_create() {
    let cluster = Cluster::control_plane();
    grant(&cluster, "ann", json!([rule(&["update"], RBAC, "roles")]));
    let reply = Caller::impersonating(&cluster, "ann").call("PUT", &format!("{ROLES}/new"), &named("new"));
    assert_refused(reply, 403, "cannot create");
}

#[test]
fn aggregates_follow_their_parts() {
    let cluster = Cluster::control_plane();
    let ann = Caller::impersonating(&cluster, "ann");
    cluster.create(CLUSTER_BINDINGS, binding("ann", "ClusterRole", "admin"));
    until("admin includes view", || ann.code(PODS) == 200);
    assert_eq!(ann.code(NODES), 403);
    let labels = json!({format!("{RBAC}/aggregate-to-view"): "true"});
    let part = json!({"metadata": {"labels": labels}, "rules": [rule(&["list"], "", "nodes")]});
    let part = cluster.create(CLUSTER_ROLES, with("nodes", part));
    until("the part is included", || ann.code(NODES) == 200);
    cluster.delete(&part);
    until("the part is gone", || ann.code(NODES) == 403);
}

#[test]
fn each_part_of_an_assumed_identity_needs_permission_and_is_audited() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let cluster = Cluster::start(&["--no-node", "--audit-log", log.path().to_str().unwrap()]);
    cluster.create(ACCOUNTS, named("robot"));
    let token = cluster.ok("POST", &format!("{ACCOUNTS}/robot/token"), &json!({}))["status"]["token"].take();
    let (mut robot, name) = (Caller::bearing(&cluster, token.text()), "system:serviceaccount:default:robot");
    robot.headers.push(("Impersonate-User", "ann".into()));
    assert_refused(robot.call("GET", "/apis", &Value::Null), 403, r#"cannot impersonate resource "users""#);
    grant_everywhere(&cluster, name, json!([rule(&["impersonate"], "", "users")]));
    assert_eq!(robot.identity(), json!({"username": "ann", "groups": ["system:authenticated"]}));
    for (header, resource) in
        [("Impersonate-Uid", "uids"), ("Impersonate-Extra-a", "userextras/a"), ("Impersonate-Group", "groups")]
    {
        robot.headers.push((header, "system:masters".into()));
        assert_refused(robot.call("GET", "/apis", &Value::Null), 403, &format!("{resource:?}"));
        robot.headers.pop();
    }
    assert_eq!(robot.code(SECRETS), 403);

    let text = std::fs::read_to_string(log.path()).unwrap();
    let last: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    assert_eq!(
        [&last["user"]["username"], &last["impersonatedUser"]["username"], &last["verb"]],
        [name, "ann", "list"]
    );
    assert_eq!(last["objectRef"], json!({"resource": "secrets", "namespace": "default"}));
    assert_eq!(last["responseStatus"]["code"], 403);
    assert_eq!(last["sourceIPs"], json!(["127.0.0.1"]));
    assert!(!text.contains(token.text()));
}

#[test]
fn kubectl_asks_who_it_is_and_what_it_can_do() {
    let Some(cluster) = require("kubectl").map(|()| Cluster::control_plane()) else { return };
    let kubectl = |line: &str| cluster.kubectl(line, "");
    kubectl("create serviceaccount robot");
    kubectl("create role reader --verb=get --resource=pods,pods/log");
    kubectl("create rolebinding reader --role=reader --serviceaccount=default:robot");
    let robot = "--as=system:serviceaccount:default:robot";
    assert_eq!(kubectl(&format!("auth can-i get pods --subresource=log {robot}")), "yes\n");
    assert_eq!(cluster.run("kubectl", &["auth", "can-i", "delete", "pods", robot], "").stdout, b"no\n");
    let list = kubectl(&format!("auth can-i --list {robot}"));
    assert!(list.contains("pods/log") && list.contains("/openid/v1/jwks") && !list.contains("secrets"), "{list}");
    assert!(kubectl("auth whoami").contains("system:masters"));
    let token = kubectl("create token robot --duration=20m");
    assert_eq!(Caller::bearing(&cluster, token.trim()).code(&format!("{PODS}/none")), 404);
}
