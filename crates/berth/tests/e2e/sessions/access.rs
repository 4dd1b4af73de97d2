//! Who may open a session.

use base64::Engine;

use super::*;

const UPGRADE: [(&str, &str); 3] = [("Connection", "Upgrade"), ("Upgrade", "websocket"), ("Sec-WebSocket-Key", "a")];

#[test]
fn sessions_need_the_right_to_create_and_pass_admission() {
    let Some(()) = require("kubectl") else { return };
    let cluster = Cluster::control_plane();
    let path = cluster.create(PODS, pod("web", plain_spec()));
    for verb in ["get", "create"] {
        let resources = "pods/exec,pods/attach,pods/portforward,pods/proxy";
        cluster.kubectl(&format!("create role {verb} --verb={verb} --resource={resources}"), "");
        cluster.kubectl(&format!("create rolebinding {verb} --role={verb} --user={verb}"), "");
    }
    let open = |user, rest: &str| {
        let headers = [&UPGRADE[..], &[("Impersonate-User", user)]].concat();
        let (code, reply) = cluster.raw("GET", &format!("{path}/{rest}"), &headers, b"");
        (code, reply["message"].text().to_owned())
    };
    for rest in ["exec?command=ls&stdout=1", "attach?stdout=1", "portforward", "proxy/deep/path"] {
        assert_eq!((open("get", rest).0, open("create", rest).0), (403, 400), "{rest}");
    }
    assert_eq!(open("create", "attach").1, "pod web does not have a host assigned");

    let token = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(cluster.kubectl("create token default", "").trim());
    let offer = format!("base64url.bearer.authorization.k8s.io.{token}, v4.channel.k8s.io");
    let headers = [&UPGRADE[..], &[("Sec-WebSocket-Protocol", offer.as_str())]].concat();
    let (_, refusal) = Api::new(&cluster.kubeconfig(), None).raw("GET", &format!("{path}/attach"), &headers, b"");
    assert!(refusal["message"].text().contains("system:serviceaccount:default:default"), "{refusal}");

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"], "resources": ["pods/exec"]});
    let expression = "object.kind == 'PodExecOptions' && object.command != ['rm']";
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression, "message": "no rm"}]});
    let binding = json!({"policyName": "rm", "validationActions": ["Deny"]});
    for (plural, spec) in [("policies", policy), ("policybindings", binding)] {
        let collection = format!("/apis/admissionregistration.k8s.io/v1/validatingadmission{plural}");
        cluster.create(&collection, json!({"metadata": {"name": "rm"}, "spec": spec}));
    }
    assert!(open("create", "exec?command=rm&stdout=1").1.ends_with("no rm"));
    assert_eq!(open("create", "exec?command=ls&stdout=1").0, 400);
}
