//! Several machines for one test. Each is a set of network, mount and UTS namespaces, on a bridge in the test's own.

use std::cell::RefCell;
use std::fs::File;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use nix::sched::{CloneFlags, setns, unshare};
use tempfile::TempDir;

use crate::support::*;

/// The test's own address on the bridge. Hosts route through it, and it has no way out.
pub const HUB: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const NAMESPACES: [&str; 3] = ["net", "mnt", "uts"];
/// Frames sent here are lost without a word.
const NOWHERE: &str = "02:00:00:00:00:00";

pub struct Hosts(RefCell<Vec<Host>>);

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub address: Ipv4Addr,
    namespaces: Arc<[File; 3]>,
}

#[track_caller]
fn ip(mut command: Command, line: &str) {
    let output = command.args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "ip {line}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Hosts {
    /// `None` if the test must be skipped.
    pub fn new() -> Option<Self> {
        require("ip").and_then(|()| require("nsenter")).and_then(|()| isolate())?;
        // A bridge would otherwise change its address as ports come.
        ip(Command::new("ip"), "link add hub address 02:00:00:00:00:01 up type bridge");
        ip(Command::new("ip"), &format!("address add {HUB}/24 dev hub"));
        Some(Self(RefCell::default()))
    }

    /// `name` becomes its host name. Its one link is `eth0`.
    pub fn add(&self, name: &str) -> Host {
        let number = self.0.borrow().len() as u8 + 10;
        let create = || {
            unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS).unwrap();
            rustix::system::sethostname(name.as_bytes()).unwrap();
            NAMESPACES.map(|kind| File::open(format!("/proc/thread-self/ns/{kind}")).unwrap())
        };
        let namespaces = Arc::new(std::thread::scope(|scope| scope.spawn(create).join().unwrap()));
        let host = Host { name: name.into(), address: Ipv4Addr::new(192, 0, 2, number), namespaces };
        let network = path_of(&host.namespaces[0]);
        ip(
            Command::new("ip"),
            &format!("link add host{number} master hub up type veth peer name eth0 netns {network}"),
        );
        host.ip("link set lo up");
        host.ip("link set eth0 up");
        host.ip(&format!("address add {}/24 dev eth0", host.address));
        host.ip(&format!("route add default via {HUB}"));
        self.0.borrow_mut().push(host.clone());
        host
    }

    /// Silently drops all that passes between `host` and the other hosts. The test can still reach it.
    pub fn partition(&self, host: &Host) {
        self.between(host, |address| format!("neighbour replace {address} dev eth0 lladdr {NOWHERE} nud permanent"));
    }

    pub fn heal(&self, host: &Host) {
        self.between(host, |address| format!("neighbour flush to {address} dev eth0 nud permanent"));
    }

    fn between(&self, host: &Host, line: impl Fn(Ipv4Addr) -> String) {
        for other in self.0.borrow().iter().filter(|other| other.address != host.address) {
            host.ip(&line(other.address));
            other.ip(&line(host.address));
        }
    }
}

fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl Host {
    /// The child is the program itself, so killing it kills that.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        let flags = ["net", "mount", "uts"].into_iter().zip(self.namespaces.iter());
        command.args(flags.map(|(flag, file)| format!("--{flag}={}", path_of(file)))).arg(program);
        command.stdin(Stdio::null());
        command
    }

    /// Runs `work` on a thread of this host. The sockets that it opens stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            unshare(CloneFlags::CLONE_FS).unwrap();
            self.namespaces.iter().for_each(|file| setns(file, CloneFlags::empty()).unwrap());
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join().unwrap())
    }

    #[track_caller]
    pub fn ip(&self, line: &str) {
        ip(self.command("ip"), line);
    }

    pub fn url(&self) -> String {
        format!("https://{}:6443", self.address)
    }

    /// Starts a server, and waits until it serves.
    pub fn up(&self, flags: &[&str]) -> Berth {
        let mut berth = self.berth();
        berth.start(&[&["up", "--listen", &format!("{}:6443", self.address)], flags].concat());
        berth
    }

    /// Starts an agent, and waits until its node, which has the host's name, takes pods.
    pub fn join(&self, server: &Berth, flags: &[&str]) -> Berth {
        let mut berth = self.berth();
        berth.start(&[&["join", "--server", &server.host.url(), "--token", &server.token()], flags].concat());
        let path = format!("{NODES}/{}", self.name);
        server.wait(&path, "takes pods", |node| is_ready(node) && node["spec"]["taints"].is_null());
        berth
    }

    /// An empty data folder, with nothing running yet.
    pub fn berth(&self) -> Berth {
        Berth { host: self.clone(), folder: TempDir::new().unwrap(), arguments: Vec::new(), process: None, api: None }
    }
}

/// A server or an agent. A server dereferences to an administrator's client. Dropping it removes all that it ran.
pub struct Berth {
    pub host: Host,
    folder: TempDir,
    arguments: Vec<String>,
    process: Option<Child>,
    api: Option<Api>,
}

impl Berth {
    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.data_dir().join("kubeconfig")
    }

    /// What it has written to standard output and error.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// A `berth` subcommand on its host and data folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.host.command(env!("CARGO_BIN_EXE_berth"));
        command.args(arguments).env("BERTH_DATA_DIR", self.data_dir()).env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Runs a subcommand that must succeed, and returns what it printed.
    #[track_caller]
    pub fn output(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "berth {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn token(&self) -> String {
        self.output(&["token", "create"]).trim().into()
    }

    /// Gives its node `SHELL_IMAGE`. `None` if the test must be skipped.
    pub fn load_shell(&self) -> Option<()> {
        let file = self.folder.path().join("image.tar");
        std::fs::write(&file, archive::shell_archive()?).unwrap();
        self.output(&["image", "import", file.to_str().unwrap()]);
        Some(())
    }

    /// Kills what runs, starts `up` or `join`, and waits until that says it has started.
    pub fn start(&mut self, arguments: &[&str]) {
        self.kill();
        self.arguments = arguments.iter().map(|argument| argument.to_string()).collect();
        let is_server = arguments[0] == "up";
        let (sign, seen) = (if is_server { "export KUBECONFIG=" } else { "is running the node" }, self.log().len());
        let log = File::options().append(true).create(true).open(self.folder.path().join("log")).unwrap();
        self.process = Some(self.command(arguments).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        until("berth has started", || {
            assert!(self.process.as_mut().unwrap().try_wait().unwrap().is_none(), "berth has ended");
            self.log()[seen..].contains(sign)
        });
        self.api = is_server.then(|| Api::new(&self.kubeconfig(), Some(&self.kubeconfig())));
    }

    pub fn restart(&mut self) {
        let arguments = self.arguments.clone();
        self.start(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// With SIGKILL. Its containers go on.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }
}

impl Deref for Berth {
    type Target = Api;

    fn deref(&self) -> &Api {
        self.api.as_ref().expect("only a server has an API")
    }
}

impl Drop for Berth {
    fn drop(&mut self) {
        self.kill();
        let down = self.command(&["down"]).output().unwrap();
        if std::thread::panicking() {
            eprintln!("berth's log on {}:\n{}", self.host.name, self.log());
        } else {
            assert!(down.status.success(), "{}", String::from_utf8_lossy(&down.stderr));
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
