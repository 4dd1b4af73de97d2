//! A node without its API.

use super::*;
use crate::joining::hosts::Hosts;

#[test]
fn a_container_restarts_with_its_environment_while_the_api_is_away() {
    let Some(hosts) = Hosts::new() else { return };
    let mut server = hosts.add("server").up(&["--no-node", "--node-grace", "1h"]);
    let (agent, board) = (hosts.add("worker").join(&server, &[]), Board::new());
    server.create(CONFIG_MAPS, json!({"metadata": {"name": "words"}, "data": {"GREETING": "Ahoy"}}));
    let container = json!({"args": ["--print=/board/needed"], "envFrom": [{"configMapRef": {"name": "words"}}]});
    let path = board.create(&server, "web", spec(container, json!({})));
    let pod =
        server.wait(&path, "backs off", |pod| main_container(pod)["state"]["waiting"]["reason"] == "CrashLoopBackOff");

    server.kill();
    board.put("needed");
    until("it answers", || {
        agent.host.enter(|| std::net::TcpStream::connect((pod["status"]["podIP"].text(), 8080)).is_ok())
    });
    assert_eq!(agent.host.enter(|| greeting_of(&pod)), "Ahoy from web");
    server.restart();
    server.wait(&path, "is ready", is_ready);
}
