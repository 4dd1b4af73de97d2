//! The real kubelet and kube-proxy, on containerd, under a berth control plane.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use tempfile::TempDir;

use super::*;

const IMAGE: &str = "example.test/applets:1";
const PLUGINS: &str = "/usr/lib/cni";

/// It runs in PID and mount namespaces of its own, so that all it starts ends with it. The kubelet would change
/// settings of the whole kernel: it is shown the values that it wants, and told to fail rather than write.
const BOOT: &str = "
set -e
mount -t tmpfs tmpfs /run
for folder in lib log; do mkdir $folder; mount --bind $folder /var/$folder; done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo ${setting#*=} >$file
  [ ! -e /proc/sys/${setting%=*} ] || mount --bind $file /proc/sys/${setting%=*}
done
mount --make-rshared /
containerd --config containerd.toml >containerd.log 2>&1 &
until ctr --namespace k8s.io image import image.tar >/dev/null 2>&1; do sleep 0.2; done
kube-proxy --kubeconfig proxy.json --oom-score-adj 0 --conntrack-max-per-core 0 \
  --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 >kube-proxy.log 2>&1 &
kubelet --config kubelet.json --bootstrap-kubeconfig bootstrap.json --kubeconfig /var/lib/kubeconfig >kubelet.log 2>&1
";

struct Machine {
    init: Child,
    cgroups: Vec<PathBuf>,
    folder: TempDir,
}

impl Machine {
    fn boot(host: &Host, server: &Berth) -> Self {
        let folder = TempDir::new().unwrap();
        let (home, cgroup) = (folder.path(), format!("kubelet-{}", folder.path().metadata().unwrap().ino()));
        let write = |name: &str, content: &[u8]| std::fs::write(home.join(name), content).unwrap();
        let kubeconfig = |token: &str| {
            let cluster = json!({"server": server.host.url(), "certificate-authority": home.join("ca.crt")});
            json!({
                "clusters": [{"name": "it", "cluster": cluster}], "users": [{"name": "it", "user": {"token": token}}],
                "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}], "current-context": "it",
            })
        };
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": home.join("ca.crt")}}, "rotateCertificates": true,
            "cgroupRoot": format!("/{cgroup}"), "protectKernelDefaults": true, "oomScoreAdj": 0, "failSwapOn": false,
            "volumePluginDir": "/var/lib/volume-plugins", "evictionHard": {"memory.available": "10Mi"},
            "imageGCHighThresholdPercent": 100, "nodeStatusUpdateFrequency": "2s",
        });
        let bridge = json!({"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.99.0.0/24"}});
        let containerd = format!(
            "version = 2
            disabled_plugins = ['io.containerd.internal.v1.opt']
            [plugins.'io.containerd.grpc.v1.cri']
            sandbox_image = '{IMAGE}'
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni = {{ bin_dir = '{PLUGINS}', conf_dir = '{}' }}",
            home.join("cni").display()
        );
        std::fs::create_dir(home.join("cni")).unwrap();
        write(
            "cni/pods.conflist",
            json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string().as_bytes(),
        );
        write("containerd.toml", containerd.as_bytes());
        write("image.tar", &image());
        write("ca.crt", server.get(&format!("{CONFIG_MAPS}/kube-root-ca.crt"))["data"]["ca.crt"].text().as_bytes());
        write("kubelet.json", kubelet.to_string().as_bytes());
        write("bootstrap.json", kubeconfig(&server.token()).to_string().as_bytes());
        write("proxy.json", kubeconfig(&proxy_token(server)).to_string().as_bytes());

        let cgroups = create_cgroups(&cgroup);
        let mut command = host.command("unshare");
        command.args(["--pid", "--fork", "--kill-child", "--mount-proc", "--wd"]).arg(home).args(["sh", "-c", BOOT]);
        Self { init: command.spawn().unwrap(), cgroups, folder }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.init.kill().unwrap();
        self.init.wait().unwrap();
        if std::thread::panicking() {
            let logs = ["containerd.log", "kube-proxy.log", "kubelet.log"];
            let tails = Command::new("tail").args(["-n", "25"]).args(logs).current_dir(&self.folder).output().unwrap();
            eprintln!("{}", String::from_utf8_lossy(&tails.stdout));
        }
        until("the kubelet's cgroups are empty", || self.cgroups.iter().all(|cgroup| remove_cgroup(cgroup)));
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

/// One in each hierarchy.
fn create_cgroups(name: &str) -> Vec<PathBuf> {
    let top = Path::new("/sys/fs/cgroup");
    let hierarchies = if top.join("cgroup.controllers").exists() { vec![top.into()] } else { subfolders(top) };
    let create = |hierarchy: PathBuf| {
        let cgroup = hierarchy.join(name);
        std::fs::create_dir(&cgroup).unwrap();
        for file in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|file| hierarchy.join(file).exists()) {
            std::fs::write(cgroup.join(file), std::fs::read(hierarchy.join(file)).unwrap()).unwrap();
        }
        cgroup
    };
    hierarchies.into_iter().map(create).collect()
}

fn remove_cgroup(cgroup: &Path) -> bool {
    subfolders(cgroup).iter().all(|child| remove_cgroup(child))
        && (std::fs::remove_dir(cgroup).is_ok() || !cgroup.exists())
}

/// It also serves as the sandbox's image, and so sleeps.
fn image() -> Vec<u8> {
    let program = Command::new("busybox").args(["cat", "/proc/self/exe"]).output().unwrap().stdout;
    let layer = archive::tar(&[("busybox", &program), ("www/index.html", b"from the kubelet")]);
    let config = json!({
        "architecture": berth_api::architecture(), "os": "linux", "config": {"Cmd": ["/busybox", "sleep", "3600"]},
        "rootfs": {"type": "layers", "diff_ids": [archive::digest(&layer)]},
    });
    let manifest = json!([{"Config": "config", "RepoTags": [IMAGE], "Layers": ["layer"]}]).to_string();
    archive::tar(&[
        ("layer", &layer),
        ("config", config.to_string().as_bytes()),
        ("manifest.json", manifest.as_bytes()),
    ])
}

fn proxy_token(server: &Api) -> String {
    let account = server.create("/api/v1/namespaces/kube-system/serviceaccounts", named("kube-proxy"));
    let binding = json!({
        "metadata": {"name": "kube-proxy"}, "roleRef": {"kind": "ClusterRole", "name": "system:node-proxier"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "kube-proxy"}],
    });
    server.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding);
    server.ok("POST", &format!("{account}/token"), &json!({}))["status"]["token"].text().into()
}

fn fetch(address: SocketAddr) -> std::io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect_timeout(&address, Duration::from_secs(1))?, String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut reply).map(|_| reply)
}

#[test]
fn a_pod_on_the_real_kubelet_runs_gives_its_logs_and_answers_through_a_service() {
    let programs = ["kubelet", "kube-proxy", "containerd", "runc", "iptables", "busybox", &format!("{PLUGINS}/bridge")];
    let Some(hosts) = programs.into_iter().try_for_each(require).and_then(|()| Hosts::new()) else { return };
    let (mut server, host) = (hosts.add("server").up(&["--no-node"]), hosts.add("kubelet"));
    let _machine = Machine::boot(&host, &server);
    let node = format!("{NODES}/kubelet");
    until("the kubelet has registered", || server.exists(&node));
    server.wait(&node, "is ready", is_ready);

    server.create(
        "/api/v1/namespaces/default/secrets",
        json!({"metadata": {"name": "web"}, "stringData": {"WORD": "open"}}),
    );
    let command = ["/busybox", "sh", "-c", "echo $WORD; exec /busybox httpd -f -p 8080 -h /www"];
    let container = json!({"image": IMAGE, "command": command, "envFrom": [{"secretRef": {"name": "web"}}]});
    let (path, _) = server.run_pod("web", spec(container, json!({"terminationGracePeriodSeconds": 1})));
    until("the log has its line", || server.get(&format!("{path}/log")) == "open\n");

    let service = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}});
    let service = server.ok("POST", "/api/v1/namespaces/default/services", &service);
    let address = SocketAddr::new(service["spec"]["clusterIP"].text().parse().unwrap(), 80);
    until("the Service answers", || host.enter(|| fetch(address)).is_ok_and(|page| page.ends_with("from the kubelet")));

    server.start(&["up", "--no-node", "--listen", &format!("{}:6443", server.host.address), "--verify-kubelets"]);
    let (code, refusal) = server.call("GET", &format!("{path}/log"), &Value::Null);
    assert!(code >= 500 && refusal["message"].text().contains("certificate"), "{code}: {refusal}");
    server.delete(&path);
    server.wait_gone(&path);
}
