//! The page on saved objects: roll-outs, logs, themes, a narrow window and a large cluster.

use super::*;

const OBJECTS: &str = include_str!("saved.yaml");
const PAPER: &str = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])";

#[test]
fn the_page_shows_a_saved_cluster() {
    let Some(()) = require("chromium").and_then(|()| isolate()) else { return };
    let folder = TempDir::new().unwrap();
    let objects = folder.path().join("namespaces/shop/core");
    std::fs::create_dir_all(&objects).unwrap();
    std::fs::write(objects.join("objects.yaml"), OBJECTS).unwrap();
    let logs = folder.path().join("namespaces/shop/pods/cart/main/main/logs");
    std::fs::create_dir_all(&logs).unwrap();
    std::fs::write(logs.join("current.log"), format!("\x1b[31mred\x1b[0m {MARKUP}\n")).unwrap();
    std::fs::write(logs.join("previous.log"), "the run before\n").unwrap();
    let console = Console::start(berth().args(["console", "--from"]).arg(folder.path()));
    let mut browser = Browser::start();
    browser.open(&console.link);
    browser.wait_text(".status", "Snapshot of");

    browser.wait_text(".zone h2", "<u>zone</u>");
    browser.click(".dots:has(.failing)");
    browser.wait_text("aside dl", "CrashLoopBackOff");
    browser.wait_count("[data-verdict=broken]", 1);
    browser.wait_text(".tail", &format!("red {MARKUP}"));
    browser.click("[name=previous]");
    browser.wait_text(".tail", "the run before");
    browser.wait_count("#injected, u", 0);

    browser.click("nav a[href*=rollouts]");
    browser.wait_text(".rollouts :is(.moving, .stuck)", "37% of the way to 1.2.0");
    browser.wait_text(".rollouts .failing", "1 of 3 nodes updated");
    browser.wait_text(".rollouts .failing", "the unit did not start");
    browser.wait_text(".rollouts :is(.moving, .stuck)", "2 of 3 machines ready");
    browser.wait_text(".rollouts .paused", "1 of 4 pods current and available, 3 old to go");

    both_themes(&mut browser);
    nothing_is_wider_than_a_narrow_window(&mut browser);
    a_large_cluster_fits_and_can_be_searched(&mut browser);
    assert_eq!(browser.complaints, [""; 0]);
}

fn both_themes(browser: &mut Browser) {
    let (light, dark) = (format!("{PAPER} > 200"), format!("{PAPER} < 50"));
    for (theme, is_shown) in [("light", &light), ("dark", &dark)] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        browser.wait(is_shown);
    }
    browser.click("#theme");
    browser.wait(&light);
    browser.press("t");
    browser.wait(&dark);
}

fn nothing_is_wider_than_a_narrow_window(browser: &mut Browser) {
    browser.resize(380, 700);
    for (key, title) in [("1", "Map"), ("2", "Workloads"), ("3", "Roll-outs"), ("4", "Events")] {
        browser.press(key);
        browser.wait_text("h1", title);
        let too_wide = "[...document.querySelectorAll('html, main, aside')].filter(it => it.scrollWidth > 380).length";
        assert_eq!(browser.eval(too_wide), 0, "{title}");
    }
    browser.go("about:blank");
}

fn a_large_cluster_fits_and_can_be_searched(browser: &mut Browser) {
    let pod = |number: usize| {
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("pod-{number}-x")},
            "spec": {"nodeName": format!("node-{}", number % 1000), "containers": [{"name": "main", "image": "app"}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        })
    };
    let nodes = (0..1000).map(|number| saved_node(&format!("node-{number}"), &format!("zone-{}", number % 3)));
    let console = Console::on_saved(&nodes.chain((0..2000).map(pod)).collect::<Vec<_>>());
    browser.open(&console.link);
    browser.wait_count(".tiny .tile", 1000);
    browser.wait_text(".heading", "1,000 nodes · 2,000 pods");
    assert_eq!(browser.eval("document.querySelector('.zones').getBoundingClientRect().bottom < innerHeight"), true);
    browser.type_in("/pod-1777-");
    browser.wait_count(".tile", 1);
    browser.wait_text(".tile", "node-777");
}
