//! Clients and servers that a test runs inside the network namespace of a pod or a machine.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::sched::{CloneFlags, setns, unshare};

use super::*;

/// The kernel completes a handshake within the call that starts it, so one that takes this long was dropped.
const SILENCE: Duration = Duration::from_millis(300);
pub const MACHINE: &str = "192.0.2.1";
pub const OUTSIDER: &str = "192.0.2.2";

pub struct Place {
    namespace: File,
    pub name: String,
    pub address: String,
}

/// Who answered, and who they took the client for.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub server: String,
    pub client: String,
}

fn answer(text: &str) -> io::Result<Answer> {
    let (server, client) = text.split_once(' ').ok_or(ErrorKind::UnexpectedEof)?;
    Ok(Answer { server: server.into(), client: client.into() })
}

#[track_caller]
pub fn run(line: &str) -> String {
    let (program, arguments) = line.split_once(' ').unwrap();
    let output = Command::new(program).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn ask_udp(socket: &UdpSocket, address: &str, port: u16) -> io::Result<Answer> {
    let mut buffer = [0; 100];
    socket.set_read_timeout(Some(SILENCE))?;
    socket.send_to(&[0; 3000], (address, port))?;
    let length = socket.recv(&mut buffer)?;
    answer(&String::from_utf8_lossy(&buffer[..length]))
}

impl Place {
    pub fn here(name: &str, address: &str) -> Self {
        Self { namespace: File::open("/proc/thread-self/ns/net").unwrap(), name: name.into(), address: address.into() }
    }

    pub fn of_pod(data_dir: &Path, pod: &Value) -> Self {
        let namespace =
            File::open(data_dir.join("containers").join(pod["metadata"]["uid"].text()).join("net")).unwrap();
        Self { namespace, name: name_of(pod).into(), address: pod["status"]["podIP"].text().into() }
    }

    /// Isolates the test, and links it to one other machine. Neither has a route beyond the other.
    pub fn machine_and_outsider() -> Option<(Self, Self)> {
        require("ip").and_then(|()| require("nft")).and_then(|()| isolate())?;
        // A new namespace inherits this from the real machine.
        std::fs::write("/proc/sys/net/ipv4/ip_forward", "0").unwrap();
        Some((Self::here("machine", MACHINE), Self::neighbour("outsider", "eth0", "192.0.2")))
    }

    /// A machine on a second link, which routes everything through this one.
    pub fn beyond(network: &str) -> Self {
        let beyond = Self::neighbour("beyond", "eth1", network);
        beyond.enter(|| run(&format!("ip route add default via {network}.1")));
        beyond
    }

    fn neighbour(name: &str, link: &str, network: &str) -> Self {
        let create = || unshare(CloneFlags::CLONE_NEWNET).map(|()| Self::here(name, &format!("{network}.2")));
        let far = std::thread::scope(|scope| scope.spawn(create).join().unwrap().unwrap());
        let path = format!("/proc/{}/fd/{}", std::process::id(), far.namespace.as_raw_fd());
        run(&format!("ip link add {link} type veth peer name {link} netns {path}"));
        let set_up = |host| {
            [format!("ip link set {link} up"), format!("ip address add {network}.{host}/24 dev {link}")]
                .map(|it| run(&it))
        };
        set_up(1);
        far.enter(|| set_up(2));
        far
    }

    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || setns(&self.namespace, CloneFlags::CLONE_NEWNET).map(|()| work());
        std::thread::scope(|scope| scope.spawn(inside).join().unwrap().unwrap())
    }

    /// Answers on `port`, over TCP and UDP, until the tests end.
    pub fn serve(&self, port: u16) {
        let address = (Ipv4Addr::UNSPECIFIED, port);
        let (listener, socket) =
            self.enter(|| (TcpListener::bind(address).unwrap(), UdpSocket::bind(address).unwrap()));
        let name = self.name.clone();
        let text = move |client: std::net::SocketAddr| format!("{name} {}", client.ip());
        let same_text = text.clone();
        std::thread::spawn(move || {
            while let Ok((mut stream, client)) = listener.accept() {
                stream.write_all(text(client).as_bytes()).ok();
            }
        });
        std::thread::spawn(move || {
            while let Ok((_, client)) = socket.recv_from(&mut [0; 4000]) {
                socket.send_to(same_text(client).as_bytes(), client).ok();
            }
        });
    }

    pub fn socket(&self) -> UdpSocket {
        self.enter(|| UdpSocket::bind("0.0.0.0:0").unwrap())
    }

    fn ask_within(&self, address: &str, port: u16, patience: Duration) -> io::Result<Answer> {
        let server = (address.parse::<Ipv4Addr>().unwrap(), port).into();
        let (mut stream, mut text) = (self.enter(|| TcpStream::connect_timeout(&server, patience))?, String::new());
        stream.set_read_timeout(Some(Duration::from_secs(20)))?;
        stream.read_to_string(&mut text).and_then(|_| answer(&text))
    }

    /// Must be answered at the first try.
    #[track_caller]
    pub fn ask(&self, address: &str, port: u16) -> Answer {
        let answer = self.ask_within(address, port, Duration::from_secs(20));
        answer.unwrap_or_else(|error| panic!("{} cannot reach {address}:{port}: {error}", self.name))
    }

    pub fn failure(&self, address: &str, port: u16) -> Option<ErrorKind> {
        self.ask_within(address, port, SILENCE).err().map(|error| error.kind())
    }

    pub fn is_dropped(&self, address: &str, port: u16) -> bool {
        self.failure(address, port) == Some(ErrorKind::TimedOut)
    }

    #[track_caller]
    pub fn reach(&self, address: &str, port: u16) -> Answer {
        until_some(&format!("{} reaches {address}:{port}", self.name), || self.ask_within(address, port, SILENCE).ok())
    }

    #[track_caller]
    pub fn reach_udp(&self, address: &str, port: u16) -> Answer {
        until_some(&format!("{} reaches {address}:{port}/UDP", self.name), || {
            ask_udp(&self.socket(), address, port).ok()
        })
    }

    /// Who answers thirty requests.
    #[track_caller]
    pub fn servers(&self, address: &str, port: u16) -> Vec<String> {
        (0..30).map(|_| self.ask(address, port).server).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
