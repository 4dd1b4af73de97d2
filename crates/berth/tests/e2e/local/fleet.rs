//! The fleet example, as its README tells it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_api::{JsonExt, ZONE_LABEL, find_condition};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;

const POOL: &str = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools/fleet";
const VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";
const PATIENCE: Duration = Duration::from_secs(20);

/// The first word of the answer, or what went wrong. It tries once.
fn ask(service: SocketAddr) -> String {
    let exchange = || {
        let (mut stream, mut reply) = (TcpStream::connect_timeout(&service, PATIENCE)?, String::new());
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut reply)?;
        std::io::Result::Ok(reply.lines().last().unwrap_or_default().split(' ').next().unwrap().to_owned())
    };
    exchange().unwrap_or_else(|error| error.to_string())
}

/// Keeps asking until it is dropped.
struct Visitor {
    answers: Arc<Mutex<Vec<String>>>,
    is_done: Arc<AtomicBool>,
}

impl Visitor {
    fn start(service: SocketAddr) -> Self {
        let visitor = Self { answers: Arc::default(), is_done: Arc::default() };
        let (answers, is_done) = (visitor.answers.clone(), visitor.is_done.clone());
        std::thread::spawn(move || {
            while !is_done.load(Ordering::Relaxed) {
                let answer = ask(service);
                answers.lock().push(answer);
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        visitor
    }

    /// Also waits for a request that may have been hanging.
    #[track_caller]
    fn assert_all_answered(&self, latest: &str) {
        let seen = self.answers.lock().len();
        until("requests still flow", || self.answers.lock().len() > seen + 10);
        let answers = self.answers.lock();
        let lost: Vec<_> = answers.iter().filter(|answer| !["Hello", latest].contains(&answer.as_str())).collect();
        assert!(lost.is_empty(), "of {} requests, these got no answer: {lost:?}", answers.len());
        assert!(answers[seen + 1..].iter().all(|answer| answer == latest));
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        self.is_done.store(true, Ordering::Relaxed);
    }
}

/// Waits until the pool is at rest with a ready pod on each machine, and gives the pods by node.
fn await_calm(cluster: &Cluster) -> Vec<Value> {
    cluster.wait(POOL, "is updated", |pool| {
        pool["status"]["readyMachineCount"] == 3 && find_condition(&pool["status"], "Updated")["status"] == "True"
    });
    let mut pods = until_some("three pods are ready", || {
        Some(cluster.pods_of("web")).filter(|pods| pods.len() == 3 && pods.iter().all(is_ready))
    });
    pods.sort_by_key(|pod| pod["spec"]["nodeName"].text().to_owned());
    pods
}

/// One wait for each machine, so that a slow host has time for each.
fn await_each(nodes: &[String], what: &str, has_happened: impl Fn(&str) -> bool) {
    for count in 1..=nodes.len() {
        until(&format!("{count} machines {what}"), || nodes.iter().filter(|node| has_happened(node)).count() >= count);
    }
}

/// The example's release, with an executable that leaves the host's name behind and then runs berth.
fn import_release(cluster: &Cluster, marks: &Path) -> String {
    let (folder, archive) = (marks.with_file_name("release"), marks.with_file_name("release.tar"));
    assert!(Command::new("cp").arg("-r").arg(format!("{EXAMPLE}/release")).arg(&folder).status().unwrap().success());
    let (marks, berth) = (marks.display(), env!("CARGO_BIN_EXE_berth"));
    let script = format!("#!/bin/sh\n[ \"$1\" != join ] || touch {marks}/$(uname -n)\nexec {berth} \"$@\"\n");
    fs::write(folder.join("berth"), script).unwrap();
    fs::set_permissions(folder.join("berth"), fs::Permissions::from_mode(0o755)).unwrap();
    let built = cluster.command(&["release", "build"]).arg(folder).arg(&archive).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    assert!(cluster.command(&["image", "import"]).arg(archive).output().unwrap().status.success());
    String::from_utf8_lossy(&built.stdout).trim().into()
}

#[test]
fn a_config_and_a_release_roll_through_three_zones_while_every_request_is_answered() {
    let Some(()) = require("kubectl").and(require("nft")).and_then(|()| isolate()) else { return };
    let manifests = format!("{EXAMPLE}/cluster");
    let cluster = Cluster::start(&["--manifests", &manifests, "--allow-upgrades", "--upgrade-trial", "1s"]);
    let first = await_calm(&cluster);
    let nodes: Vec<_> = first.iter().map(|pod| pod["spec"]["nodeName"].text().to_owned()).collect();
    let zone_of = |node| cluster.get(&format!("{NODES}/{node}"))["metadata"]["labels"][ZONE_LABEL].take();
    assert_eq!(nodes.iter().map(zone_of).collect::<Vec<_>>(), ["zone-a", "zone-b", "zone-c"]);
    let address = cluster.get("/api/v1/namespaces/default/services/web")["spec"]["clusterIP"].take();
    let service = SocketAddr::new(address.text().parse().unwrap(), 80);
    until("the Service answers", || ask(service) == "Hello");
    let visitor = Visitor::start(service);

    let stubborn = until_some("the stubborn pod is ready", || cluster.pods_of("stubborn").pop().filter(is_ready));
    greeting_of(&stubborn);
    let agents = || nodes.iter().flat_map(|node| processes(&folder_of(&cluster, node), "join")).collect::<Vec<_>>();
    let first_agents = agents();
    cluster.kubectl("apply -f -", &fs::read_to_string(format!("{EXAMPLE}/config.yaml")).unwrap());
    await_each(&nodes, "have the file", |node| {
        let file = folder_of(&cluster, node).join("root/etc/motd");
        fs::read_to_string(file).is_ok_and(|text| text == "Welcome to the fleet\n")
    });
    let second = await_calm(&cluster);
    assert!(first.iter().zip(&second).all(|(old, new)| name_of(old) != name_of(new)));
    assert!(first_agents.len() >= 3 && !agents().iter().any(|agent| first_agents.contains(agent)));
    visitor.assert_all_answered("Hello");

    // The drain left it its own grace period, and it was killed at the end of that.
    let (name, revision) = (name_of(&stubborn), stubborn["metadata"]["resourceVersion"].text());
    let mut fate =
        cluster.watch(&format!("{PODS}?watch&fieldSelector=metadata.name={name}&resourceVersion={revision}"));
    let leaving = fate.find(|event| is_deleting(&event["object"])).unwrap()["object"].take();
    assert_eq!(leaving["metadata"]["deletionGracePeriodSeconds"], 1);
    let last = fate.find(|event| event["type"] == "DELETED").unwrap()["object"].take();
    assert_eq!(main_container(&last)["state"]["terminated"]["exitCode"], 137, "{last}");

    let marks = cluster.data_dir().with_file_name("marks");
    fs::create_dir(&marks).unwrap();
    let image = import_release(&cluster, &marks);
    cluster.patch(VERSION, json!({"spec": {"desiredUpdate": {"image": image}}}));
    await_each(&nodes, "run the release", |node| marks.join(node).exists());
    cluster.wait(VERSION, "is complete", |version| {
        let latest = &version["status"]["history"][0];
        latest["version"] == "1.1.0" && latest["state"] == "Completed"
    });
    await_calm(&cluster);
    visitor.assert_all_answered("Ahoy");
}
