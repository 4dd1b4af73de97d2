//! ValidatingAdmissionPolicy.

use serde_json::{Value, json};

use super::*;
use crate::support::{CONFIG_MAPS, Cluster, DEPLOYMENTS, plain_spec, workload};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

const POLICY: &str = r#"
metadata: {name: limit}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
    excludeResourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"], resourceNames: [excluded]}]
  matchConditions: [{name: a, expression: "!object.metadata.name.startsWith('free')"}]
  variables:
    - {name: most, expression: int(params.data.most)}
    - {name: unused, expression: object.nothing}
    - {name: fits, expression: object.spec.replicas <= variables.most}
  validations:
    - expression: variables.fits
      messageExpression: "'at most %d in %s'.format([variables.most, namespaceObject.metadata.name])"
      reason: Forbidden
    - expression: authorizer.requestResource.check('delete').allowed()
"#;

#[test]
fn a_bound_policy_denies_or_warns_by_its_params() {
    let cluster = Cluster::control_plane();
    let create = |name, replicas| cluster.call("POST", DEPLOYMENTS, &workload(name, replicas, plain_spec()));
    let policy = cluster.create(POLICIES, yaml(POLICY));
    cluster.wait(&policy, "is observed", |policy| policy["status"]["observedGeneration"] == 1);
    assert_eq!(create("unbound", 3).0, 201);

    let params = json!({"name": "limits", "parameterNotFoundAction": "Deny"});
    let spec = json!({"policyName": "limit", "validationActions": ["Deny"], "paramRef": params});
    let binding = cluster.create(BINDINGS, json!({"metadata": {"name": "all"}, "spec": spec}));
    assert_refused(create("a", 1), 422, "no params found");
    let limits = cluster.create(CONFIG_MAPS, json!({"metadata": {"name": "limits"}, "data": {"most": "2"}}));
    assert_refused(create("a", 3), 403, "'limit' with binding 'all' denied request: at most 2 in default");
    assert_eq!([create("a", 2).0, create("free", 3).0, create("excluded", 3).0], [201; 3]);

    cluster.patch(&limits, json!({"data": {"most": "many"}}));
    assert_refused(create("b", 1), 422, "resulted in error");
    cluster.patch(&policy, json!({"spec": {"failurePolicy": "Ignore"}}));
    assert_eq!(create("b", 1).0, 201);

    cluster.patch(&limits, json!({"data": {"most": "0"}}));
    cluster.patch(&binding, json!({"spec": {"validationActions": ["Warn"]}}));
    let warnings = warnings_of(&cluster, DEPLOYMENTS, &workload("c", 1, plain_spec()));
    assert!(warnings.concat().contains("at most 0"), "{warnings:?}");
}

#[test]
fn a_runaway_expression_is_cut_off() {
    let cluster = Cluster::control_plane();
    let mut policy = yaml(POLICY);
    let runaway = "lists.range(5000).all(a, lists.range(5000).all(b, lists.range(5000).all(c, true)))";
    policy["spec"].set("validations", json!([{"expression": runaway}]));
    cluster.create(POLICIES, policy);
    cluster.create(
        BINDINGS,
        json!({"metadata": {"name": "all"}, "spec": {"policyName": "limit", "validationActions": ["Deny"]}}),
    );
    assert_refused(cluster.call("POST", DEPLOYMENTS, &workload("a", 1, plain_spec())), 422, "cost limit");
    assert_eq!(cluster.list(DEPLOYMENTS), Vec::<Value>::new());
}

#[test]
fn params_may_be_named_only_by_someone_who_can_read_them() {
    let cluster = Cluster::control_plane();
    let rule = json!({"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["create"]});
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let role =
        cluster.create(&format!("{rbac}/clusterroles"), json!({"metadata": {"name": "author"}, "rules": [rule]}));
    let binding = yaml(
        "{metadata: {name: author}, roleRef: {kind: ClusterRole, name: author}, subjects: [{kind: User, name: ann}]}",
    );
    cluster.create(&format!("{rbac}/clusterrolebindings"), binding);
    let headers = [("Impersonate-User", "ann"), ("Content-Type", "application/yaml")];
    assert_refused(cluster.raw("POST", POLICIES, &headers, POLICY.as_bytes()), 422, "spec.paramKind: Forbidden");
    cluster.patch(&role, json!({"rules": [rule, {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]}));
    assert_eq!(cluster.raw("POST", POLICIES, &headers, POLICY.as_bytes()).0, 201);
}
