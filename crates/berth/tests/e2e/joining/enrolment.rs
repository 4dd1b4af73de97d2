//! Tokens, names, and what is said when joining fails.

use super::*;

#[track_caller]
fn assert_fails(agent: &Berth, flags: &[&str], words: &str) {
    let said = stderr_of(&mut agent.command(&[&["join"], flags].concat()));
    assert!(said.contains(words), "{said}");
}

#[test]
fn each_failure_to_join_names_its_cause_and_leaves_the_folder_usable() {
    let Some(hosts) = Hosts::new() else { return };
    let audit = tempfile::NamedTempFile::new().unwrap();
    let server = hosts.add("server").up(&["--no-node", "--node-grace", "1h"]);
    let stranger = hosts.add("stranger").up(&["--no-node", "--audit-log", audit.path().to_str().unwrap()]);
    let mut agent = hosts.add("worker").berth();
    let (url, token) = (server.host.url(), server.token());
    let brief = server.output(&["token", "create", "--ttl", "1ms"]);
    assert_eq!(brief.lines().count(), 1);

    assert_fails(&agent, &[], "pass --server and --token");
    assert_fails(&agent, &["--server", &url], "pass --token");
    assert_fails(&agent, &["--server", &url, "--token", &token[..40]], "the token is malformed");
    let wrong = format!("{}{}{}", &token[..7], "z".repeat(16), &token[23..]);
    assert_fails(&agent, &["--server", &url, "--token", &wrong], "the token is not known");
    assert_fails(&agent, &["--server", &stranger.host.url(), "--token", &token], "the token was not sent");
    assert!(!std::fs::read_to_string(audit.path()).unwrap().contains(&agent.host.address.to_string()));
    let closed = url.replace("6443", "6444");
    assert_fails(&agent, &["--server", &closed, "--token", &token], "listens only on loopback");
    hosts.partition(&server.host);
    assert_fails(&agent, &["--server", &url, "--token", &token], "does not answer");
    hosts.heal(&server.host);
    assert_fails(&agent, &["--server", &url, "--token", brief.trim()], "the token expired at");
    let taken = server.add_node("taken");
    assert_fails(&agent, &["--server", &url, "--token", &token, "--node-name", "taken"], "the name taken is taken");

    server.delete(&taken);
    let servers = format!("{closed},{url}");
    agent.start(&["join", "--server", &servers, "--token", &token, "--node-name", "taken", "--node-labels", "rack=7"]);
    let node = server.wait(&taken, "is ready", is_ready);
    assert_eq!(node["metadata"]["labels"]["rack"], "7");
    assert_eq!(node["status"]["addresses"][0]["address"], agent.host.address.to_string());

    agent.kill();
    assert_fails(&agent, &["--node-name", "other"], "has joined as taken");
    assert_fails(&agent, &["--token", &stranger.token()], "has joined another cluster");
    assert!(stderr_of(&mut agent.command(&["up"])).contains("start it with `berth join`"));
    assert_fails(&server, &["--server", &url, "--token", &token], "is a server's data folder");

    let files = tempfile::tempdir().unwrap();
    let [backup, restored, home] =
        ["backup", "restored", "home"].map(|name| format!("{}/{name}", files.path().display()));
    server.output(&["backup", &backup]);
    assert!(stderr_of(&mut agent.command(&["restore", &backup, "--replace"])).contains("is a joined node's"));
    assert!(berth().args(["restore", &backup, "--data-dir", &restored]).output().unwrap().status.success());
    std::fs::create_dir_all(format!("{home}/journals")).unwrap();
    for (folder, words) in [(&restored, "is a server's data folder"), (&home, "is not a berth data folder")] {
        let said = stderr_of(berth().args(["join", "--data-dir", folder]));
        assert!(said.contains(words), "{said}");
    }
}
