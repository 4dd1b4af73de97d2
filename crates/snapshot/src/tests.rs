use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use berth_api::resource::*;
use berth_api::{FieldSelector, JsonExt, Query, ZONE_LABEL};
use serde_json::{Value, json};

use super::*;

fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "shop"},
           "spec": {"containers": [{"name": "app"}]}})
}

fn write(root: &Path, path: &str, text: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), text).unwrap();
}

fn read(path: &Path) -> Snapshot {
    Snapshot::read(&[path.into()]).unwrap()
}

fn content(snapshot: &Snapshot, reference: &str) -> Value {
    snapshot.find(reference, "default").unwrap().content()
}

#[test]
fn kinds_are_found_as_kubectl_finds_them() {
    let snapshot =
        Snapshot::parse("{apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, metadata: {name: m}}").unwrap();
    for word in ["deploy", "Deployment", "deployments", "deployments.apps", "deployment.v1.apps", "deploy.apps"] {
        assert_eq!(snapshot.resolve(&format!("{word}/web"), "shop"), Ok(Key::new(DEPLOYMENTS, "shop", "web")));
    }
    assert_eq!(snapshot.resolve("no/a.b", "shop"), Ok(Key::node("a.b")));
    assert_eq!(snapshot.kind("events.events.k8s.io").unwrap().storage, EVENTS);
    assert_eq!(snapshot.kind("machine").unwrap().storage, "machines.cluster.x-k8s.io");
    assert_eq!(snapshot.kind("machine.machine.openshift.io").unwrap().storage, MACHINES);
    for wrong in ["deploy", "deploy/", "deploy.batch/web", "widget/web"] {
        assert!(snapshot.resolve(wrong, "shop").is_err(), "{wrong}");
    }
}

#[test]
fn a_kind_that_was_not_captured_is_unknown_and_not_absent() {
    let snapshot =
        Snapshot::parse(&format!("{}\n---\n{{apiVersion: v1, kind: SecretList, items: []}}", pod("a"))).unwrap();
    let error = |reference| snapshot.find(reference, "default").unwrap_err();
    assert_eq!(error("pod/a"), "there is no pod \"a\" in namespace default; try -n shop");
    assert!(error("secret/a").starts_with("there is no secret"));
    assert!(error("cm/a").contains("not captured"));
}

#[test]
fn an_object_that_cannot_be_read_is_named_and_unknown() {
    let (folder, mut broken) = (tempfile::tempdir().unwrap(), pod("b"));
    broken["spec"]["priority"] = "high".into();
    write(folder.path(), "empty.yaml", "\n");
    write(folder.path(), "pods.json", json!([pod("a"), broken]).to_string());
    let snapshot = read(folder.path());
    assert!(snapshot.gaps[0].ends_with("empty.yaml: it is empty") && snapshot.gaps[1].contains("pods.json: Pod b: "));
    assert!(snapshot.find("pod/a", "shop").is_ok() && snapshot.find("pod/b", "shop").unwrap_err().contains("unknown"));
}

#[test]
fn older_versions_are_read_as_todays() {
    let snapshot = Snapshot::parse(
        "
kind: List
items:
- {apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: none}, spec: {selector: {}}, status: {disruptedPods: null}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {selector: {}}}
- {apiVersion: extensions/v1beta1, kind: ReplicaSet, metadata: {name: web, uid: u}, spec: {template: {metadata: {labels: {a: b}}}}}
- {apiVersion: events.k8s.io/v1beta1, kind: Event, metadata: {name: e}, note: full, regarding: {name: web}}
- {apiVersion: v1, kind: Node, metadata: {name: n1, labels: {failure-domain.beta.kubernetes.io/zone: east}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: p, creationTimestamp: null, ownerReferences: [{apiVersion: extensions/v1beta1, kind: ReplicaSet, name: web}]}
  spec: {containers: [{name: app, resources: {limits: {cpu: 2}}}]}
",
    )
    .unwrap();
    let (view, pod) = (snapshot.view().0, snapshot.find("pod/p", "default").unwrap());
    assert_eq!(Vec::from_iter(view.budgets_of(pod).map(|budget| budget.object.key.name.as_str())), ["all"]);
    assert!(view.budget(&Key::new(BUDGETS, "default", "none")).is_some());
    let set = content(&snapshot, "rs/web");
    assert_eq!((&set["spec"]["replicas"], set["spec"]["selector"]["matchLabels"]["a"].text()), (&json!(1), "b"));
    assert_eq!(content(&snapshot, "event/e")["message"], "full");
    assert_eq!(view.node("n1").unwrap().labels.get(ZONE_LABEL).unwrap(), "east");
    assert_eq!(pod.owners[0].uid, "u");
    assert_eq!(view.pod(&pod.key).unwrap().shape.scheduler, "default-scheduler");
    assert_eq!(pod.content()["spec"]["containers"][0]["resources"]["requests"]["cpu"], 2);
}

#[test]
fn the_latest_copy_stays_and_the_clock_starts_at_the_last_thing_that_happened() {
    let copy = |version: &str, node: &str| {
        let mut pod = pod("a");
        pod["metadata"]["resourceVersion"] = version.into();
        pod["metadata"]["deletionTimestamp"] = "2024-05-01T10:10:00Z".into();
        pod["metadata"]["deletionGracePeriodSeconds"] = 600.into();
        pod["status"] = json!({"startTime": "2024-05-01T09:00:00Z"});
        pod["spec"]["nodeName"] = node.into();
        format!("{pod}\n")
    };
    let snapshot =
        Snapshot::parse(&[copy("9", "old"), copy("10", "tie"), copy("10", "new"), copy("8", "old")].concat()).unwrap();
    assert_eq!(Vec::from_iter(snapshot.objects.iter().map(|pod| pod.content()["spec"]["nodeName"].take())), ["new"]);
    assert_eq!(snapshot.captured.to_string(), "2024-05-01T10:00:00Z");
}

#[test]
fn lists_too_large_to_parse_whole_are_read_and_a_broken_item_hides_no_other() {
    const COUNT: usize = 1100;
    let args = vec![json!([]); 100];
    let pods = (0..COUNT).map(|index| json!({"metadata": {"name": format!("p{index}")}, "padding": args}));
    let json = json!({"apiVersion": "v1", "kind": "PodList", "items": pods.clone().collect::<Value>()});
    assert_eq!(Snapshot::parse(&json.to_string()).unwrap().all(PODS).len(), COUNT);

    let items: String = pods.map(|pod| format!("  - {pod}\r\n")).collect();
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "pods.yaml",
        format!("---\r\napiVersion: v1\r\nitems:\r\n  - a: b: c\r\n{items}kind: PodList\r\n"),
    );
    let snapshot = read(folder.path());
    assert_eq!((snapshot.all(PODS).len(), snapshot.gaps.len()), (COUNT, 1));
    assert!(snapshot.gaps[0].contains("pods.yaml: line 4:"), "{:?}", snapshot.gaps);
}

#[test]
fn fields_of_the_wrong_type_never_panic() {
    let paths = [
        "metadata",
        "metadata/labels",
        "metadata/ownerReferences",
        "spec",
        "spec/strategy",
        "spec/template",
        "status",
        "data",
    ];
    for kind in Kinds::built_in().iter() {
        for (path, junk) in paths.iter().flat_map(|path| [json!(7), json!("x"), json!([1, null])].map(|it| (path, it)))
        {
            let old_version = kind.api_version.replace("/v", "/old");
            let mut object = json!({"apiVersion": old_version, "kind": kind.kind, "metadata": {"name": "a"}});
            *path.split('/').fold(&mut object, |parent, field| &mut parent[field]) = junk;
            assert!(Snapshot::parse(&object.to_string()).map_or(true, |snapshot| snapshot.objects.len() == 1));
        }
    }
}

#[test]
fn a_must_gather_speaks_only_for_its_namespaces() {
    let folder = tempfile::tempdir().unwrap();
    let root = &folder.path().join("must-gather.local.1/image-sha256-0");
    write(root, "timestamp", "2021-03-04 10:11:12.5 +0100 CET m=+0.1\n2021-03-04 10:15:00 +0100 CET\n");
    write(root, "etcd_info/members.json", "{\"members\": []}");
    write(root, "cluster-scoped-resources/core/nodes/n1.yaml", "{apiVersion: v1, kind: Node, metadata: {name: n1}}");
    write(
        root,
        "namespaces/shop/core/pods.yaml",
        json!({"apiVersion": "v1", "kind": "PodList", "items": [pod("a")]}).to_string(),
    );
    write(root, "namespaces/shop/core/secrets.yaml", "{apiVersion: v1, kind: SecretList, items: null}");
    write(root, "namespaces/shop/core/events.yaml", "items: [unclosed");
    write(root, "namespaces/shop/pods/a/a.yaml", pod("a").to_string());
    write(root, "namespaces/shop/pods/a/app/app/logs/previous.log", "2021-03-04T09:00:00.1Z no database\n");

    let snapshot = read(folder.path());
    assert_eq!((snapshot.objects.len(), snapshot.captured.to_string().as_str()), (2, "2021-03-04T09:11:12Z"));
    assert!(snapshot.is_whole(NODES) && snapshot.knows_in(SECRETS, "shop"));
    assert!(!snapshot.knows_in(PODS, "other") && !snapshot.knows(EVENTS));
    assert!(snapshot.gaps.len() == 2 && snapshot.gaps[0].contains("events.yaml"), "{:?}", snapshot.gaps);
    assert_eq!(snapshot.saved_logs.read(&Key::new(PODS, "shop", "a"), "app").unwrap().previous, "no database\n");
}

fn gathered() -> (tempfile::TempDir, Snapshot) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"a": "hunter2"}, "data": {"b": "hunter2"},
                        "metadata": {"name": "s", "annotations": {"tool.example/original": "hunter2"}}});
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    let mut snapshot = Snapshot::parse(&json!([pod("a"), pod("b"), secret, widget]).to_string()).unwrap();
    snapshot.known.insert(NODES.into());
    let folder = tempfile::tempdir().unwrap();
    Folder::create(folder.path()).unwrap().save_objects(&snapshot).unwrap();
    (folder, snapshot)
}

#[test]
fn a_gathered_folder_reads_back_whole_and_holds_no_secret() {
    let (folder, original) = gathered();
    let copy = read(folder.path());
    let contents = |snapshot: &Snapshot| Vec::from_iter(snapshot.objects.iter().map(|object| object.content()));
    assert_eq!((contents(&copy), &copy.known, &copy.gaps), (contents(&original), &original.known, &vec![]));
    assert_eq!(content(&copy, "secret/s")["data"], json!({"a": "", "b": ""}));
    assert_eq!(content(&copy, "widgets/w")["kind"], "Widget");
    let secrets = folder.path().join("objects/secrets.json");
    assert!(!fs::read_to_string(&secrets).unwrap().contains("hunter2"));
    assert_eq!(secrets.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(Folder::create(folder.path()).is_err());
}

#[test]
fn objects_read_from_a_gather_answer_field_selectors() {
    let snapshot = read(gathered().0.path());
    let count = |fields| {
        let query = Query { fields: FieldSelector::parse(PODS, fields).unwrap(), ..Query::all(PODS) };
        snapshot.all(PODS).iter().filter(|pod| query.matches(pod) && pod.type_meta() == ("v1", "Pod")).count()
    };
    assert_eq!((count("status.phase=Pending,spec.restartPolicy=Always"), count("spec.nodeName=n1")), (2, 0));
}

#[test]
fn what_a_damaged_folder_has_lost_is_unknown() {
    let (folder, _) = gathered();
    let pods = fs::read(folder.path().join("objects/pods.json")).unwrap();
    write(folder.path(), "objects/pods.json", &pods[..pods.len() - 20]);
    fs::remove_file(folder.path().join("objects/secrets.json")).unwrap();
    let snapshot = read(folder.path());
    assert!(snapshot.find("pod/a", "shop").is_ok() && !snapshot.knows(SECRETS));
    assert!(snapshot.find("pod/b", "shop").unwrap_err().contains("unknown"));
    assert!(snapshot.gaps[0].ends_with("pods.json: 1 of its 2 objects"), "{:?}", snapshot.gaps);

    write(folder.path(), "berth-snapshot.json", "{\"format\": 2}");
    assert!(Snapshot::read(&[folder.path().into()]).err().unwrap().contains("use a newer one"));
}

#[test]
fn printable_text_is_one_plain_line() {
    assert_eq!(printable("é\u{1b}[2J\n\u{9b}\u{202e}b"), "é [2J   b");
}
