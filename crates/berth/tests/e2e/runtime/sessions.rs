//! The contract on reaching into a container: exec, attach, its ports and its usage.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Output, Stdio};

use berth_api::JsonExt;
use serde_json::json;

use super::contract::UNTIL_TERM;
use super::{assert_has, await_log, ending};
use crate::support::*;

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn exec(cluster: &Cluster, pod: &str, script: &str, input: &str) -> Output {
    cluster.run("kubectl", &["exec", "-i", pod, "--", "sh", "-c", script], input)
}

fn spawn_kubectl(cluster: &Cluster, arguments: &[&str]) -> Child {
    let mut command = Command::new("kubectl");
    command.args(arguments).env("KUBECONFIG", cluster.kubeconfig()).env("HOME", cluster.data_dir());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
}

fn end(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

pub fn exec_joins_the_container(cluster: &Cluster) {
    let context =
        json!({"runAsUser": 1000, "capabilities": {"drop": ["CHOWN"]}, "seccompProfile": {"type": "RuntimeDefault"}});
    let container =
        json!({"securityContext": context, "env": [{"name": "WORD", "value": "ahoy"}], "workingDir": "/etc"});
    cluster.run_pod(
        "host-of-exec",
        script(&format!("httpd -p 127.0.0.1:8080 -h /etc; {UNTIL_TERM}"), container, json!({})),
    );
    let traits =
        "traits() { grep -E 'Uid|Gid|Cap|Seccomp' /proc/$1/status; cat /proc/$1/cgroup /proc/$1/oom_score_adj; }";
    let script = format!("{traits}; [ \"$(traits 1)\" = \"$(traits $$)\" ] && echo $WORD $PWD; wc -c >&2; exit 42");
    let output = exec(cluster, "host-of-exec", &script, &"x".repeat(300_000));
    assert_eq!((text(&output.stdout), output.status.code()), ("ahoy /etc\n", Some(42)), "{}", text(&output.stderr));
    assert!(text(&output.stderr).starts_with("300000\n"));
    assert_eq!(exec(cluster, "host-of-exec", "head -c 3000000 /dev/zero", "").stdout.len(), 3_000_000);
    let relayed = "cd /dev/shm; mkfifo pipe; cat <pipe & echo relayed >pipe";
    assert_eq!(text(&exec(cluster, "host-of-exec", relayed, "").stdout), "relayed\n");
    let absent = cluster.run("kubectl", &["exec", "host-of-exec", "--", "nope"], "");
    assert_has(text(&absent.stderr), &["executable file not found"]);

    let mut forward = spawn_kubectl(cluster, &["port-forward", "--address=127.0.0.1", "host-of-exec", ":8080"]);
    let (line, mut reply) = (first_line(&mut forward), String::new());
    let mut stream = TcpStream::connect(line.split(' ').nth(2).unwrap()).unwrap();
    stream.write_all(b"GET /hostname HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.ends_with("host-of-exec\n"), "{reply}");
    end(forward);

    let usage = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/host-of-exec";
    cluster.wait(usage, "shows memory", |it| it["containers"][0]["usage"]["memory"].text().starts_with(|c| c > '0'));
}

pub fn attach_carries_input_and_output(cluster: &Cluster) {
    let container = json!({"stdin": true, "stdinOnce": true});
    let (path, _) = cluster.run_pod("reader", script("tr a-z A-Z", container, json!({"restartPolicy": "Never"})));
    cluster.kubectl("attach -qi reader", "ahoy\n");
    assert_eq!(ending(cluster, &path)["exitCode"], 0);
    await_log(cluster, &path, "AHOY\n");

    let text = "trap 'exit 0' TERM; while read word; do echo $word $(tty); done";
    cluster.run_pod("talker", script(text, json!({"stdin": true, "tty": true}), json!({})));
    for word in ["first", "second"] {
        let mut client = spawn_kubectl(cluster, &["attach", "-qi", "talker"]);
        writeln!(client.stdin.as_mut().unwrap(), "{word}").unwrap();
        let mut lines = BufReader::new(client.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == format!("{word} /dev/pts/0")));
        end(client);
    }
}

#[test]
fn a_process_that_writes_on_unheard_is_killed_and_a_slow_client_stalls_nothing() {
    let (Some(()), Some(cluster)) = (require("kubectl"), Cluster::with_shell()) else { return };
    let text = format!("read go; echo going; head -c 30000000 /dev/zero; touch /done; {UNTIL_TERM}");
    cluster.run_pod("busy", script(&text, json!({"stdin": true}), json!({})));
    let succeeds = |script: &str| exec(&cluster, "busy", script, "").status.success();

    let mut session = spawn_kubectl(&cluster, &["exec", "busy", "--", "sh", "-c", "sleep 888 & echo in; yes; wait"]);
    assert_eq!(first_line(&mut session), "in");
    until("its child runs", || succeeds("ps | grep -v 'sh -c' | grep 'sleep 88[8]'"));
    end(session);
    until("both are gone", || !succeeds("ps | grep 'sleep 88[8]'"));

    let mut deaf = spawn_kubectl(&cluster, &["attach", "-qi", "busy"]);
    writeln!(deaf.stdin.as_mut().unwrap()).unwrap();
    assert_eq!(first_line(&mut deaf), "going");
    until("the container has said it all", || succeeds("test -e /done"));
    end(deaf);
}
