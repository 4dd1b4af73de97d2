//! Service-account tokens.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use berth_api::{Client, Clock, Key, Reply, Time, Write, resource};
use berth_registry::Registry;
use berth_registry::access::ISSUER;
use berth_server::{Authority, Keys};

use super::*;

fn request(cluster: &Cluster, spec: Value) -> (u16, Value) {
    cluster.call("POST", &format!("{ACCOUNTS}/robot/token"), &json!({"spec": spec}))
}

fn issue(cluster: &Cluster, spec: Value) -> String {
    request(cluster, spec).1["status"]["token"].as_str().unwrap().into()
}

fn bound_to(kind: &str, name: &str) -> Value {
    json!({"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name}})
}

#[test]
fn a_token_survives_a_restart_and_dies_with_its_object_or_account() {
    let mut cluster = Cluster::control_plane();
    let account = cluster.create(ACCOUNTS, named("robot"));
    let plain = issue(&cluster, json!({}));
    cluster.restart();
    assert_eq!(cluster.data_dir().join("token-key.pem").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let plain = Caller::bearing(&cluster, &plain);
    assert_eq!(plain.identity()["username"], "system:serviceaccount:default:robot");

    let own_pod = pod("it", spec(json!({}), json!({"serviceAccountName": "robot"})));
    for (kind, collection, object) in
        [("Pod", PODS, own_pod), ("Secret", SECRETS, named("it")), ("Node", NODES, named("it"))]
    {
        let path = cluster.create(collection, object.clone());
        let bound = Caller::bearing(&cluster, &issue(&cluster, bound_to(kind, "it")));
        assert_eq!(bound.code("/apis"), 200);
        cluster.delete(&path);
        cluster.create(collection, object);
        assert_eq!(bound.code("/apis"), 401, "{kind}");
    }
    cluster.delete(&account);
    cluster.create(ACCOUNTS, named("robot"));
    assert_eq!(plain.code("/apis"), 401);
}

#[test]
fn a_token_is_good_only_for_its_audience_and_only_unaltered() {
    let cluster = Cluster::control_plane();
    cluster.create(ACCOUNTS, named("robot"));
    let token = issue(&cluster, json!({"audiences": ["vault"]}));
    let review = |audiences: &[&str]| {
        let review = json!({"spec": {"token": token, "audiences": audiences}});
        cluster.ok("POST", "/apis/authentication.k8s.io/v1/tokenreviews", &review)["status"].take()
    };
    assert_eq!(review(&["other", "vault"])["audiences"], json!(["vault"]));
    assert!(!review(&[])["authenticated"].flag());
    assert_eq!(Caller::bearing(&cluster, &token).code("/apis"), 401);

    let (parts, good) = (token.split('.').collect::<Vec<_>>(), issue(&cluster, json!({})));
    let spliced = format!("{}.{}", good.rsplit_once('.').unwrap().0, parts[2]);
    assert_eq!(Caller::bearing(&cluster, &spliced).code("/apis"), 401);
    let decode = |part| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap();
    let read = |path| Caller::bearing(&cluster, &good).call("GET", path, &Value::Null).1;
    assert_eq!(read("/openid/v1/jwks")["keys"][0]["kid"].as_str().unwrap(), decode(parts[0])["kid"]);
    assert_eq!(read("/.well-known/openid-configuration")["issuer"].as_str().unwrap(), decode(parts[1])["iss"]);

    cluster.create(PODS, pod("other", plain_spec()));
    assert_refused(request(&cluster, bound_to("Pod", "other")), 400, "service account");
    assert_refused(request(&cluster, json!({"expirationSeconds": 5})), 422, "spec.expirationSeconds");
}

#[test]
fn a_token_secret_is_filled_in_and_goes_with_its_account() {
    let cluster = Cluster::control_plane();
    let account = cluster.create(ACCOUNTS, named("robot"));
    let annotations = json!({"kubernetes.io/service-account.name": "robot"});
    let secret = json!({"metadata": {"annotations": annotations}, "type": "kubernetes.io/service-account-token"});
    let [first, second] = ["first", "second"].map(|name| cluster.create(SECRETS, with(name, secret.clone())));
    let filled = cluster.wait(&first, "has a token", |secret| secret["data"]["token"].is_string());
    let token = String::from_utf8(BASE64_STANDARD.decode(filled["data"]["token"].text()).unwrap()).unwrap();
    let robot = Caller::bearing(&cluster, &token);
    assert_eq!(robot.identity()["username"], "system:serviceaccount:default:robot");
    cluster.delete(&first);
    assert_eq!(robot.code("/apis"), 401);
    cluster.delete(&account);
    cluster.wait_gone(&second);
}

#[tokio::test]
async fn a_token_can_be_issued_in_process_and_expires() {
    let millis = Arc::new(AtomicI64::new(1_000_000_000));
    let hand = millis.clone();
    let clock = Clock::new(move || Time::from_millis(hand.load(Ordering::Relaxed)));
    let authority = Authority::from_pem(&Authority::generate(clock.now()).unwrap()).unwrap();
    let registry = Registry::new(berth_store::Store::in_memory(), clock, 1);
    registry.sign_with(Arc::new(Keys::new(&Keys::generate().unwrap(), Arc::new(authority)).unwrap()));
    registry.bootstrap().await.unwrap();
    let account = Key::new(resource::SERVICE_ACCOUNTS, "default", "robot");
    registry.write(Write::create(account.clone(), json!({}))).await.unwrap();

    let request = Write::create(account, json!({"spec": {"expirationSeconds": 600}})).through("token");
    let Reply::Other(answer) = registry.write(request).await.unwrap().reply else { panic!("no TokenRequest") };
    let is_valid_after = |passed| {
        millis.fetch_add(passed, Ordering::Relaxed);
        registry.authenticate(answer["status"]["token"].text(), &[ISSUER]).is_ok()
    };
    assert_eq!([599_000, 1000].map(is_valid_after), [true, false]);
}
