//! The page on a running cluster.

use super::*;

const FOCUSED_NODE: &str = "document.activeElement.dataset.key";

/// One test, because starting a browser costs more than all of the steps.
#[test]
fn the_page_follows_and_explains_a_cluster() {
    let Some(()) = require("chromium").and_then(|()| isolate()) else { return };
    let mut cluster = Cluster::start(&["--simulated-nodes", "3", "--zones", "3", "--node-grace", "1h"]);
    let web = cluster.create(DEPLOYMENTS, workload("web", 3, plain_spec()));
    cluster.wait(&web, "is available", |web| web["status"]["availableReplicas"] == 3);
    let (mut console, mut browser) = (Console::start(&mut cluster.command(&["console"])), Browser::start());

    a_link_works_once(&mut console, &mut browser);
    changes_show_and_clicks_explain(&cluster, &web, &mut browser);
    keys_reach_a_forecast(&cluster, &mut browser);
    markup_stays_text(&cluster, &mut browser);

    cluster.kill();
    browser.wait_text(".alarm", "Lost the cluster");
    browser.wait_text(".status", "Not live");
    drop(console);
    browser.wait_text(".alarm", "berth console has stopped");
    assert_eq!(browser.complaints, [""; 0]);
}

fn a_link_works_once(console: &mut Console, browser: &mut Browser) {
    browser.open(&console.link);
    browser.wait_count(".zone .tile", 3);
    assert_eq!(browser.eval("location.hash + document.cookie"), "");
    browser.eval("window.isOld = true; location.reload()");
    browser.wait("!window.isOld && document.querySelectorAll('.tile').length == 3");
    browser.go("about:blank");

    browser.open(&console.link);
    browser.wait_text("h1", "needs a new link");
    console.press_enter();
    browser.go(&console.link);
    browser.wait_text(".status", "Live");
}

fn changes_show_and_clicks_explain(cluster: &Cluster, web: &str, browser: &mut Browser) {
    cluster.patch(web, json!({"spec": {"replicas": 6}}));
    browser.wait_text(".legend", "6 ready");
    browser.click("[data-key=sim-1] .dots");
    browser.wait_text("aside h2", "web-");
    browser.wait_count("[data-verdict=healthy]", 1);
    browser.wait_text("aside dl", "sim-1");

    let huge = cluster.create(PODS, pod("huge", spec(json!({"resources": {"requests": {"cpu": "100"}}}), json!({}))));
    browser.click(".unplaced .chip");
    browser.wait_text("aside h2", "huge");
    browser.wait_text(".answer .finding", "cpu");
    browser.wait_text(".happened", "FailedScheduling");
    browser.click(".close");
    browser.wait_text(".survey .finding", "default/huge");
    cluster.delete(&huge);
    browser.wait_count(".unplaced", 0);

    browser.click("nav a[href*=workloads]");
    browser.wait_text("tbody tr", "6 of 6");
    assert_eq!(browser.eval("[...document.querySelectorAll('.share')].map(it => it.textContent).join()"), "2,2,2");
    browser.click("nav a[href*=rollouts]");
    browser.wait_text(".rollouts .done", "6 of 6 pods current");
}

fn keys_reach_a_forecast(cluster: &Cluster, browser: &mut Browser) {
    browser.press("1");
    browser.wait_count(".tile", 3);
    browser.press("m");
    browser.press("ArrowRight");
    assert_eq!(browser.eval(FOCUSED_NODE), "sim-2");
    browser.press("Enter");
    browser.wait_count("aside .pods li", 2);
    browser.press("Tab");
    assert_eq!(browser.eval("document.activeElement.ariaLabel"), "Close");
    browser.press("Escape");
    browser.wait(&format!("{FOCUSED_NODE} == 'sim-2'"));
    cluster.patch(&format!("{NODES}/sim-2"), json!({"spec": {"unschedulable": true}}));
    browser.wait_text("[data-key=sim-2]", "Cordoned");
    assert_eq!(browser.eval(FOCUSED_NODE), "sim-2", "a change keeps the focus");

    browser.type_in("/sim-3");
    browser.wait_count(".tile", 1);
    browser.press("Enter");
    browser.press("Enter");
    browser.wait_count("#forecast", 1);
    browser.press("d");
    browser.wait_count(".forecast[data-verdict=finishes]", 1);
    browser.wait_count(".lane:has(.stopping):has(.serving)", 2);
    browser.wait_text(".lane", "→ sim-1");

    let budget = json!({"metadata": {"name": "all-of-web"}, "spec": {"minAvailable": 6, "selector": {"matchLabels": {"app": "web"}}}});
    cluster.create(BUDGETS, budget);
    browser.wait("fetch('/api/object?resource=poddisruptionbudgets.policy&namespace=default&name=all-of-web', {headers: {Authorization: `Bearer ${localStorage.session}`}}).then(it => it.ok)");
    browser.click(".heading .button");
    browser.wait_text(".forecast[data-verdict=blocks]", "all-of-web");
    browser.wait_count(".lane .blocked", 2);
    assert!(cluster.get(&format!("{NODES}/sim-3"))["spec"]["unschedulable"].is_null());
    assert_eq!(cluster.homes("web", 6), ["sim-1", "sim-1", "sim-2", "sim-2", "sim-3", "sim-3"]);
    browser.type_in("/");
    browser.press("Escape");
}

fn markup_stays_text(cluster: &Cluster, browser: &mut Browser) {
    let event = json!({
        "metadata": {"name": "odd"}, "involvedObject": {"kind": "Node", "name": "sim-1"},
        "type": "Warning", "reason": "<i>Odd</i>", "message": format!("{MARKUP}\u{202e}\u{7}"),
    });
    cluster.create("/api/v1/namespaces/default/events", event);
    browser.press("4");
    browser.wait_text("tbody", &format!("<i>Odd</i> {MARKUP}\u{fffd}\u{fffd}"));
    browser.type_in("/onerror");
    browser.wait_count("tbody tr", 1);
    browser.press("Enter");
    browser.press("Enter");
    browser.wait_text("aside .happened", MARKUP);
    browser.wait_count("#injected, .body img", 0);
}
