//! What kubectl and the Python client can do with a pod.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};

use super::*;

/// Starts the pod `shell`, which echoes what comes to its port 7.
pub fn start_shell(cluster: &Cluster, pod_spec: Value) {
    cluster.run_pod("shell", script("echo one; echo two; nc -ll -p 7 -e cat", json!({}), pod_spec));
    until("the pod listens", || cluster.kubectl("exec shell -- netstat -ltn", "").contains(":7 "));
}

pub fn check_exec(cluster: &Cluster, protocol: &str) {
    let line = "echo in | kubectl exec -i shell -- sh -c 'cat; echo err >&2; exit 3'";
    let expected = (3, "in\n".into(), "err\ncommand terminated with exit code 3\n".into());
    assert_eq!(shell(cluster, protocol, line), expected, "{protocol}");
    let (status, _, errors) = shell(cluster, protocol, "kubectl exec shell -- absent");
    assert!(status != 0 && errors.contains("absent"), "{errors}");
    let copy = "head -c 6000000 /dev/urandom >sent && kubectl cp sent shell:/file && kubectl cp shell:file back";
    output_of(cluster, protocol, &format!("{copy} && cmp sent back"));
}

pub fn check_forwarding(cluster: &Cluster, protocol: &str) {
    let mut command = Command::new("kubectl");
    command
        .args(["port-forward", "--address", "127.0.0.1", "shell", ":7", ":9"])
        .env("KUBECONFIG", cluster.kubeconfig());
    command.env("KUBECTL_PORT_FORWARD_WEBSOCKETS", protocol.trim_start_matches("WEBSOCKETS="));
    let mut kubectl =
        command.env("HOME", cluster.data_dir()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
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
                assert!(echoed == expected, "{protocol}: {} bytes came back", echoed.len());
            });
        }
    });
    let _refused = TcpStream::connect(closed).unwrap();
    let errors = String::from_utf8(kubectl.wait_with_output().unwrap().stderr).unwrap();
    assert!(errors.contains("error forwarding port 9 to pod shell"), "{errors}");
}

pub fn check_python(cluster: &Cluster) {
    if !Command::new("python3").args(["-c", "import kubernetes"]).output().is_ok_and(|it| it.status.success()) {
        return skip("needs python3 with the kubernetes package").unwrap_or(());
    }
    let output = cluster.run("timeout", &["100", "python3", "-"], include_str!("client.py"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn exec_cp_and_port_forward_work_over_every_protocol() {
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_shell()) else { return };
    start_shell(&cluster, json!({}));
    for protocol in PROTOCOLS {
        check_exec(&cluster, protocol);
        check_forwarding(&cluster, protocol);
    }
    check_python(&cluster);
    let (code, refusal) = cluster.call("POST", &format!("{PODS}/shell/exec?stdout=1&command=true"), &Value::Null);
    assert!(code == 400 && refusal["message"].text().starts_with("Upgrade request required"), "{refusal}");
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
