//! Volumes that show objects of the cluster as files.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::*;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn field(path: &str, field: &str) -> Value {
    json!({"path": path, "fieldRef": {"fieldPath": field}})
}

#[test]
fn files_have_the_content_modes_and_owners_that_are_asked_for() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let map =
        json!({"metadata": {"name": "map"}, "data": {"a": "one\n", "b": "two\n"}, "binaryData": {"raw": "3q2+7w=="}});
    cluster.create(CONFIG_MAPS, map);
    cluster.create(SECRETS, json!({"metadata": {"name": "words"}, "stringData": {"word": "ahoy\n"}}));
    let resource = |path, resource, divisor| json!({"path": path, "resourceFieldRef": {"containerName": "main", "resource": resource, "divisor": divisor}});
    let own = [
        field("labels", "metadata.labels"),
        resource("cpu", "requests.cpu", "1m"),
        resource("memory", "limits.memory", "1Mi"),
    ];
    let sources = json!([
        {"configMap": {"name": "map", "items": [{"key": "b", "path": "deep/er/b", "mode": 0o500}]}},
        {"secret": {"name": "absent", "optional": true}},
        {"downwardAPI": {"items": own}},
    ]);
    let volumes = json!([
        {"name": "map", "configMap": {"name": "map"}},
        {"name": "secret", "secret": {"secretName": "words", "defaultMode": 0o400}},
        {"name": "mixed", "projected": {"sources": sources}},
    ]);
    let text = format!(
        "cat /map/a /secret/word /mixed/deep/er/b; od -An -tx1 /map/raw; stat -Lc '%a %u %g' /map/a /secret/word \
         /mixed/deep/er/b {ACCOUNT}/token; stat -fc %T /secret; for f in /mixed/labels /mixed/cpu /mixed/memory \
         {ACCOUNT}/namespace; do cat $f; echo; done; touch /map/new 2>&1"
    );
    let resources = json!({"resources": {"requests": {"cpu": "25m"}, "limits": {"memory": "64Mi"}}});
    let expected = |modes: [&'static str; 4]| {
        let rest = ["tmpfs", "app=\"plain\"", "25", "64", "default", "touch: /map/new: Read-only file system"];
        [&["one", "ahoy", "two", " de ad be ef"][..], &modes, &rest].concat()
    };
    let plain = start(&cluster, "plain", &text, volumes.clone(), resources.clone(), json!({}));
    assert_eq!(output_of(&cluster, &plain), expected(["644 0 0", "400 0 0", "500 0 0", "644 0 0"]));
    cluster.delete(&plain);
    cluster.wait_gone(&plain);
    let context = json!({"securityContext": {"runAsUser": 1000, "fsGroup": 1001}});
    let grouped = start(&cluster, "plain", &text, volumes.clone(), resources, context);
    assert_eq!(output_of(&cluster, &grouped), expected(["644 0 1001", "440 0 1001", "540 0 1001", "640 1000 1001"]));

    let mounts = json!({"volumeMounts": [
        {"name": "map", "mountPath": "/app"}, {"name": "secret", "mountPath": "/app/inner"},
        {"name": "map", "mountPath": "/app/single", "subPath": "b"},
    ]});
    let nested = start(&cluster, "nested", "cat /app/a /app/inner/word /app/single", volumes, mounts, json!({}));
    assert_eq!(output_of(&cluster, &nested), ["one", "ahoy", "two"]);

    let many: Value = (0..50).map(|index| json!({"name": format!("m{index}"), "configMap": {"name": "map"}})).collect();
    assert_eq!(output_of(&cluster, &run(&cluster, "many", "cat /m[0-9]*/a | wc -l", many)), ["50"]);

    let faults = [
        (
            "key",
            json!({"configMap": {"name": "map", "items": [{"key": "c", "path": "c"}]}}),
            "spec.volumes[0].configMap.items[0].key",
        ),
        ("nfs", json!({"nfs": {"server": "files.test", "path": "/"}}), "spec.volumes[0].nfs"),
        ("late", json!({"secret": {"secretName": "late"}}), "spec.volumes[0].secret.secretName"),
    ];
    for (name, source, field) in faults {
        wait_named(&cluster, &run(&cluster, name, "cat /v/word", json!([merged(json!({"name": "v"}), source)])), field);
    }
    cluster.create(SECRETS, json!({"metadata": {"name": "late"}, "stringData": {"word": "at last"}}));
    assert_eq!(output_of(&cluster, &format!("{PODS}/late")), ["at last"]);
    assert_all_goes(&cluster);
}

#[test]
fn files_follow_their_objects_across_restarts() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let pair = |text: &str| json!({"metadata": {"name": "pair"}, "data": {"a": text, "b": text, "old": ""}});
    let map = cluster.create(CONFIG_MAPS, pair("0"));
    let volumes = json!([
        {"name": "pair", "configMap": {"name": "pair"}},
        {"name": "extra", "secret": {"secretName": "extra", "optional": true}},
        {"name": "own", "downwardAPI": {"items": [field("note", "metadata.annotations['note']")]}},
    ]);
    let text =
        "while sleep 0.1; do echo $(ls /pair) $(cd /pair/..data && cat a b) $(cat /extra/* /own/note); done 2>&-";
    let pod = start(&cluster, "reader", text, volumes, json!({}), json!({"restartPolicy": "Always"}));
    let shows = |cluster: &Cluster, line: &str| {
        cluster.wait(&format!("{pod}/log"), line, |log| log.text().lines().last() == Some(line));
    };
    shows(&cluster, "a b old 00");
    cluster.patch(&map, json!({"data": {"a": "1", "b": "1", "old": null, "new": ""}}));
    shows(&cluster, "a b new 11");
    let secret = cluster.create(SECRETS, json!({"metadata": {"name": "extra"}, "stringData": {"word": "x"}}));
    cluster.patch(&pod, json!({"metadata": {"annotations": {"note": "y"}}}));
    shows(&cluster, "a b new 11 xy");
    cluster.delete(&map);
    wait_told(&cluster, "reader", "FailedMount", r#"configmap "pair" not found"#);

    // A token that is due in two seconds, in place of one that would take an hour.
    let metadata = cluster.get(&pod)["metadata"].take();
    let volume = cluster.get(&pod)["spec"]["volumes"][3]["name"].take();
    let file = folder(&cluster, &format!("memory/{}/{}/token", metadata["uid"].text(), volume.text()));
    let first = std::fs::read_to_string(&file).unwrap();
    cluster.kill();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let claims = json!({"iat": now - 478, "exp": now + 122});
    let ageing = format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    std::fs::write(&file, &ageing).unwrap();
    cluster.restart();
    let renewed = until_some("the token is renewed", || std::fs::read_to_string(&file).ok().filter(|it| *it != ageing));
    assert_ne!(renewed, first);
    let review =
        cluster.ok("POST", "/apis/authentication.k8s.io/v1/tokenreviews", &json!({"spec": {"token": renewed}}));
    assert_eq!(review["status"]["user"]["extra"]["authentication.kubernetes.io/pod-uid"][0], metadata["uid"]);
    cluster.delete(&secret);
    shows(&cluster, "a b new 11 y");

    cluster.create(CONFIG_MAPS, pair("2"));
    down_and_up(&mut cluster);
    cluster.patch(&pod, json!({"metadata": {"annotations": {"note": "z"}}}));
    shows(&cluster, "a b old 22 z");
    assert_all_goes(&cluster);
}
