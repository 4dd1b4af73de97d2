//! The guestbook example, as its user meets it.

use berth_api::JsonExt;
use serde_json::json;

use crate::support::archive::SHELL_IMAGE;
use crate::support::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/guestbook");
const DATABASE: &str = "/api/v1/namespaces/default/pods/book-database-0";
/// Prints the title of each answer, or what went wrong.
const STEADY_CLIENT: &str =
    "trap exit TERM; while :; do wget -qO- http://book-web 2>&1 | head -n 1; usleep 20000; done";

fn install(cluster: &Cluster, title: &str) {
    let values = format!("--set=image={SHELL_IMAGE},title={title}");
    let output = cluster.run("helm", &["upgrade", "--install", "book", CHART, &values, "--wait", "--timeout=100s"], "");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Asks from inside a pod, by the Service's name, until it gets an answer.
fn ask(cluster: &Cluster, query: &str) -> String {
    let url = format!("http://book-web/?{query}");
    let output = until_some("the guestbook answers", || {
        let output =
            cluster.run("kubectl", &["exec", "deploy/book-web", "--", "timeout", "5", "wget", "-qO-", &url], "");
        output.status.success().then_some(output.stdout)
    });
    String::from_utf8(output).unwrap()
}

#[test]
fn the_guestbook_serves_keeps_its_data_and_rolls_out_without_losing_a_request() {
    let Some(()) = require("helm").and(require("kubectl")).and(require("nft")) else { return };
    let Some(mut cluster) = Cluster::with_shell() else { return };
    install(&cluster, "One");
    assert_eq!(ask(&cluster, ""), "One\n\n");
    assert_eq!(ask(&cluster, "add=hello"), "One\nhello\n");

    let first = cluster.delete(DATABASE)["metadata"]["uid"].take();
    until("the database is back", || {
        let (_, pod) = cluster.call("GET", DATABASE, &json!(null));
        is_ready(&pod) && pod["metadata"]["uid"] != first
    });
    assert_eq!(ask(&cluster, ""), "One\nhello\n");
    cluster.restart();
    assert_eq!(ask(&cluster, "add=again"), "One\nhello\nagain\n");

    cluster.kubectl("create job now --from=cronjob/book-backup", "");
    cluster.wait("/apis/batch/v1/namespaces/default/jobs/now", "is done", |job| job["status"]["succeeded"] == 1);
    assert_eq!(
        cluster.run("kubectl", &["exec", "book-database-0", "--", "sh", "-c", "cat /data/backup-*"], "").stdout,
        b"hello\nagain\n"
    );

    let (client, _) = cluster.run_pod("client", script(STEADY_CLIENT, json!({}), json!({})));
    let answers = || cluster.get(&format!("{client}/log")).text().to_owned();
    until("requests flow", || answers().contains("One"));
    install(&cluster, "Two");
    until("the old pods are gone", || cluster.list(&format!("{PODS}?labelSelector=app=book-web")).len() == 2);
    let seen = answers().len();
    let answers = until_some("requests still flow", || Some(answers()).filter(|now| now.len() > seen + 40));
    assert!(answers.lines().all(|line| ["One", "Two"].contains(&line)) && answers.ends_with("Two\n"), "{answers}");
}
