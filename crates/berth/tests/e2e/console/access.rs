//! Who is let in, and what they may do.

use std::io::Read;
use std::net::TcpStream;

use super::*;

/// The status code and the whole answer.
fn ask(console: &Console, line: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let host = headers.iter().all(|(name, _)| *name != "Host").then_some(("Host", console.host()));
    let headers: String = headers.iter().chain(&host).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let (mut stream, mut answer) = (TcpStream::connect(console.host()).unwrap(), String::new());
    stream.write_all(format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer)
}

fn bearer_of_link(console: &Console) -> String {
    format!("Bearer {}", console.link.split_once("link=").unwrap().1)
}

#[test]
fn only_a_session_on_the_consoles_own_origin_reads_and_nothing_writes() {
    let mut console = Console::on_saved(&[saved_node("hidden-node", "a")]);
    assert!(console.host().starts_with("127.0.0.1:"));
    let withdrawn = bearer_of_link(&console);
    console.press_enter();
    let link = bearer_of_link(&console);
    let code = |line: &str, headers: &[(&str, &str)]| ask(&console, line, headers).0;

    for secret in ["", "Bearer ", &withdrawn] {
        assert_eq!(code("POST /session", &[("Authorization", secret)]), 401);
    }
    assert_eq!(code("GET /api/cluster", &[("Authorization", &link)]), 401, "a link is not a session");
    let (_, answer) = ask(&console, "POST /session", &[("Authorization", &link)]);
    assert!(!answer.contains("cookie"), "other ports would be sent it: {answer}");
    let body: Value = serde_json::from_str(answer.lines().last().unwrap()).unwrap();
    let session = ("Authorization", &*format!("Bearer {}", body["session"].text()));
    assert_eq!(code("POST /session", &[("Authorization", &link)]), 401);
    assert_eq!(code("POST /session", &[session]), 401);

    assert!(ask(&console, "GET /api/cluster", &[session]).1.contains("hidden-node"));
    for name in ["cluster", "pulse", "object", "why", "survey", "events", "logs", "plan"] {
        assert_eq!(code(&format!("GET /api/{name}"), &[]), 401);
    }
    for host in ["site.example", "localhost.site.example:80", "127.0.0.1.site.example", ""] {
        assert_eq!([code("GET /", &[("Host", host)]), code("GET /api/cluster", &[session, ("Host", host)])], [403; 2]);
    }
    for origin in ["http://127.0.0.1:1", "http://site.example", "null"] {
        assert_eq!(code("GET /api/cluster", &[session, ("Origin", origin)]), 403);
    }
    assert_eq!(code("GET /api/cluster", &[session, ("Host", "localhost:8001")]), 200, "through a tunnel");
    for method in ["POST", "PUT", "PATCH", "DELETE", "OPTIONS"] {
        assert_eq!(code(&format!("{method} /api/object?resource=nodes&name=hidden-node"), &[session]), 405);
    }
    for path in ["/../Cargo.toml", "/api/v1/secrets", "/api/object?name=%ff", "/api/logs?name=../x"] {
        assert_eq!(code(&format!("GET {path}"), &[session]), 404, "{path}");
    }
    assert_eq!(code("GET /api/plan?plan=drain&target=absent", &[session]), 400);
    assert!(ask(&console, "GET /", &[]).1.contains("content-security-policy: default-src 'none'; script-src 'self';"));

    let port = console.host().split_once(':').unwrap().1;
    assert!(stderr_of(berth().args(["console", "--port", port])).contains("cannot listen on 127.0.0.1"));
}
