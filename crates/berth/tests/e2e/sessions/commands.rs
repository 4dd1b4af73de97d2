//! What kubectl and the Python client can do with a pod.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use super::*;

/// Starts the pod `shell`, which echoes what comes to its port 7, and tries every kind of session with it.
pub fn check_sessions(api: &Api, users: &[User; 2], pod_spec: Value) {
    api.run_pod("shell", script("echo one; echo two; nc -ll -p 7 -e cat", json!({}), pod_spec.clone()));
    until("the pod listens", || users[0].output("kubectl exec shell -- netstat -ltn").contains(":7 "));
    for user in users {
        check_exec(user);
        check_attach(api, user, pod_spec.clone());
        check_forwarding(user);
    }
    if users[0].run("python3 -c 'import kubernetes'").0 != 0 {
        return skip("needs python3 with the kubernetes package").unwrap_or(());
    }
    std::fs::write(users[0].home.path().join("check.py"), include_str!("client.py")).unwrap();
    users[0].output("python3 check.py");
}

fn check_exec(user: &User) {
    let line = "echo in | kubectl exec -i shell -- sh -c 'cat; echo err >&2; exit 3'";
    let expected = (3, "in\n".into(), "err\ncommand terminated with exit code 3\n".into());
    assert_eq!(user.run(line), expected, "{}", user.protocol);
    let (status, _, errors) = user.run("kubectl exec shell -- absent");
    assert!(status != 0 && errors.contains("absent"), "{errors}");
    user.output("head -c 6000000 /dev/urandom >sent; kubectl cp sent shell:/file && kubectl cp shell:file back && cmp sent back");
}

fn check_attach(api: &Api, user: &User, pod_spec: Value) {
    let name = user.protocol.to_lowercase();
    api.run_pod(&name, script("tr a-z A-Z; echo closed; exit 9", json!({"stdin": true, "stdinOnce": true}), pod_spec));
    assert_eq!(user.output(&format!("echo in | kubectl attach -qi {name}")), "IN\nclosed\n");
}

fn check_forwarding(user: &User) {
    let mut command = user.command("exec kubectl port-forward --address 127.0.0.1 shell :7 :9");
    let mut kubectl = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(kubectl.stdout.take().unwrap()).lines();
    let [open, closed] = [(); 2].map(|()| lines.next().unwrap().unwrap().split(' ').nth(2).unwrap().to_owned());
    let connections = [1, 2, 3].map(|seed| (seed, TcpStream::connect(&open).unwrap()));
    std::thread::scope(|scope| {
        for (seed, connection) in &connections {
            let sent: Vec<u8> = (0..1_000_000_u32).map(|index| (index * seed % 251) as u8).collect();
            let (expected, mut writer, mut reader) = (sent.clone(), connection, connection);
            scope.spawn(move || writer.write_all(&sent).and_then(|()| writer.shutdown(Shutdown::Write)).unwrap());
            scope.spawn(move || {
                let mut echoed = Vec::new();
                reader.read_to_end(&mut echoed).unwrap();
                assert!(echoed == expected, "{}: {} bytes came back", user.protocol, echoed.len());
            });
        }
    });
    let _refused = TcpStream::connect(closed).unwrap();
    let errors = String::from_utf8(kubectl.wait_with_output().unwrap().stderr).unwrap();
    assert!(errors.contains("error forwarding port 9 to pod shell"), "{errors}");
}

#[test]
fn exec_attach_cp_and_port_forward_work_over_every_protocol() {
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_shell()) else { return };
    check_sessions(&cluster, &User::all(cluster.kubeconfig()), json!({}));
    let (code, refusal) = cluster.call("POST", &format!("{PODS}/shell/exec?stdout=1&command=true"), &Value::Null);
    assert!(code == 400 && refusal["message"].text().starts_with("Upgrade request required"), "{refusal}");
}

#[test]
fn debug_adds_a_container_that_sees_its_target() {
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_shell()) else { return };
    cluster.run_pod("web", plain_spec());
    let [user, _] = User::all(cluster.kubeconfig());
    let line =
        format!("kubectl debug -qi web --image={} --target=main -c tools --profile=general", archive::SHELL_IMAGE);
    user.output(&format!("echo ps | {line} -- sh"));
    until("it lists the target's process", || user.output("kubectl logs web -c tools").contains("hello"));
}

#[test]
fn sessions_explain_themselves_and_bring_nothing_of_the_machine() {
    // Not closed on exec, like the lock of `flock FILE berth up`.
    let _inherited = rustix::fs::open("/dev/null", rustix::fs::OFlags::RDONLY, rustix::fs::Mode::empty()).unwrap();
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_shell()) else { return };
    let text = "while read line; do sleep 0.2; echo got $line; done";
    cluster.run_pod("slow", script(text, json!({"stdin": true}), json!({"terminationGracePeriodSeconds": 1})));
    let [user, _] = User::all(cluster.kubeconfig());
    assert_eq!(user.output("kubectl exec slow -- ls /proc/self/fd"), "0\n1\n2\n3\n");
    for (path, why) in [("/etc", "permission denied"), ("/absent", "no such file or directory")] {
        let errors = user.run(&format!("kubectl exec slow -- {path}")).2;
        assert!(errors.contains(why), "{errors}");
    }
    until("the answer to piped input shows", || user.output("echo it | kubectl attach -qi slow").contains("got it"));

    let variable = json!({"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}});
    cluster.create(PODS, pod("stuck", script("true", json!({"env": [variable]}), json!({}))));
    until("the log says what is missing", || user.run("kubectl logs stuck").2.contains("settings"));
}

#[test]
fn logs_are_filtered_and_followed_across_rotation() {
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_shell()) else { return };
    // Somewhat more than the 10 MiB at which a log is rotated.
    let text = r#"echo first; until [ -e /go ]; do sleep 0.1; done
        awk 'BEGIN { for (i = 1; i <= 11000; i++) printf "%01000d\n", i }'; printf last"#;
    let (path, _) = cluster.run_pod("talker", script(text, json!({}), json!({"restartPolicy": "Never"})));
    let log = |query: &str| cluster.get(&format!("{path}/log?{query}")).text().to_owned();
    let mut followed = BufReader::new(
        cluster.send("GET", &format!("{path}/log?follow=true"), &[], b"").unwrap().into_body().into_reader(),
    );
    let mut whole = String::new();
    followed.read_line(&mut whole).unwrap();
    // The container may end, and take the command with it, before that has reported.
    cluster.run("kubectl", &["exec", "talker", "--", "touch", "/go"], "");
    followed.read_to_string(&mut whole).unwrap();
    let lines = |from| (from..=11000).map(|number| format!("{number:01000}\n")).collect::<String>() + "last";
    assert!(whole == format!("first\n{}", lines(1)), "{} bytes were followed", whole.len());

    assert!(log("") == whole && log("sinceSeconds=86400") == whole && log("tailLines=99999") == whole);
    assert!(log("tailLines=3001") == lines(8001));
    assert_eq!([log("tailLines=1"), log("tailLines=0"), log("limitBytes=3")], ["last", "", "fir"]);
    assert_eq!(log("sinceTime=2999-01-01T00:00:00Z"), "");
    assert!(log("tailLines=1&timestamps=true").strip_suffix(" last").unwrap().parse::<berth_api::Time>().is_ok());
    for (query, code) in [("tailLines=-1", 422), ("limitBytes=x", 400), ("container=other", 400), ("previous=1", 400)] {
        assert_eq!(cluster.call("GET", &format!("{path}/log?{query}"), &Value::Null).0, code, "{query}");
    }
}

#[test]
fn a_line_stays_whole_when_the_other_stream_interrupts_it() {
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_shell()) else { return };
    let text = "await() { until [ -e $1 ]; do sleep 0.1; done; }; \
                printf abc; await /a; echo err >&2; await /b; echo def; sleep 999";
    let (path, _) = cluster.run_pod("talker", script(text, json!({}), json!({})));
    let await_text = |words: &str| cluster.wait(&format!("{path}/log"), words, |log| log.text().contains(words));
    await_text("abc");
    cluster.kubectl("exec talker -- touch /a", "");
    await_text("err");
    cluster.kubectl("exec talker -- touch /b", "");
    assert_eq!(await_text("def"), "err\nabcdef\n");
}
