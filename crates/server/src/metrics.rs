//! `/metrics`, under the names that Kubernetes dashboards use.

use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, OnceLock};

use berth_api::{KUBERNETES_VERSION, Time};
use hyper::StatusCode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use crate::request::Request;
use crate::response::{self, Response};
use crate::route::{self, Target};
use crate::{Server, limits};

/// Values are never a client's own text, so that their number is bounded and none needs escaping.
type Labels = Vec<(&'static str, String)>;

const BUCKET_SECONDS: [f64; 14] = [0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 1.0, 2.0, 4.0, 10.0, 20.0, 30.0, 60.0];
/// The unit of times in `/proc`, on every processor that berth runs on.
const TICKS_PER_SECOND: f64 = 100.0;

static REQUESTS: LazyLock<Family<Labels, Counter<u64, AtomicU64>>> = LazyLock::new(Family::default);
static DURATIONS: LazyLock<Family<Labels, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(BUCKET_SECONDS)));
static WATCHES: LazyLock<Family<Labels, Gauge>> = LazyLock::new(Family::default);
/// Worked out once, since alerts take any change in it for a restart.
static STARTED: OnceLock<f64> = OnceLock::new();

/// One request, until its response starts.
pub struct Timing {
    labels: Labels,
    started: Instant,
}

impl Timing {
    pub fn start(server: &Server, request: &Request) -> Self {
        let segments = route::segments(request);
        let path: Vec<_> = segments.iter().map(String::as_str).collect();
        let (target, verb) = route::resolve(&server.registry.kinds(), &path, request).unzip();
        let verb = match (verb, request.head.method.as_str()) {
            (Some("list"), _) => "LIST",
            (Some("watch"), _) => "WATCH",
            (_, "PATCH") if request.content_type().starts_with("application/apply-patch") => "APPLY",
            (_, method @ ("GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE")) => method,
            _ => "other",
        };
        Self { labels: labels(target.as_ref(), verb), started: Instant::now() }
    }

    pub fn finish(mut self, code: StatusCode) {
        DURATIONS.get_or_create(&self.labels).observe(self.started.elapsed().as_secs_f64());
        self.labels.insert(0, ("code", code.as_str().into()));
        REQUESTS.get_or_create(&self.labels).inc();
    }
}

/// Counts a watch for as long as it lives.
pub struct OpenWatch(Gauge);

impl OpenWatch {
    pub fn of(target: &Target) -> Self {
        let gauge = WATCHES.get_or_create(&labels(Some(target), "WATCH")).clone();
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn labels(target: Option<&Target>, verb: &str) -> Labels {
    let [group, resource, scope, subresource, version] = target.map_or([""; 5], |Target { kind, key, subresource }| {
        let scope = match (key.name.is_empty(), key.namespace.is_empty()) {
            (false, _) => "resource",
            (true, _) if verb == "POST" => "resource",
            (true, false) => "namespace",
            (true, true) => "cluster",
        };
        [kind.group(), kind.plural(), scope, subresource, kind.version()]
    });
    let names = ["component", "group", "resource", "scope", "subresource", "verb", "version"];
    names.into_iter().zip(["apiserver", group, resource, scope, subresource, verb, version].map(String::from)).collect()
}

fn gauges(name: &'static str, values: impl IntoIterator<Item = (String, usize)>) -> Family<Labels, Gauge> {
    let family = Family::<Labels, Gauge>::default();
    for (label, value) in values {
        family.get_or_create(&vec![(name, label)]).set(value as i64);
    }
    family
}

pub fn report(server: &Server) -> Response {
    let mut all = Registry::default();
    all.register("apiserver_request", "Requests answered", REQUESTS.clone());
    all.register("apiserver_request_duration_seconds", "Time until a response starts", DURATIONS.clone());
    all.register("apiserver_longrunning_requests", "Open watches", WATCHES.clone());
    let (reads, writes) = limits::in_flight();
    let in_flight = gauges("request_kind", [("readOnly".into(), reads), ("mutating".into(), writes)]);
    all.register("apiserver_current_inflight_requests", "Requests that count against the limit", in_flight);
    let (kinds, census) = (server.registry.kinds(), server.registry.store().census());
    let counts = kinds.iter().map(|kind| (kind.storage.to_string(), census.get(&kind.storage).copied().unwrap_or(0)));
    all.register("apiserver_storage_objects", "Stored objects", gauges("resource", counts));
    all.register("kubernetes_build_info", "Always 1", gauges("git_version", [(KUBERNETES_VERSION.into(), 1)]));
    register_process(&mut all, server.registry.clock().now());

    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &all);
    // The library writes OpenMetrics. The older format, which every tool reads, describes a counter by its full name.
    for counter in ["apiserver_request", "process_cpu_seconds"] {
        text = text.replace(&format!(" {counter} "), &format!(" {counter}_total "));
    }
    response::whole("text/plain; version=0.0.4; charset=utf-8", text.replace("# EOF\n", ""))
}

fn register_process(all: &mut Registry, now: Time) {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let (stat, status, limits) = (read("/proc/self/stat"), read("/proc/self/status"), read("/proc/self/limits"));
    let word = |text: &str, index| text.split_whitespace().nth(index)?.parse::<f64>().ok();
    let after = |text: &str, label| word(text.split_once(label)?.1, 0);
    // Numbered as in proc(5). The second field is the program's name, which may have spaces.
    let seconds = |field: usize| Some(word(stat.rsplit_once(')')?.1, field - 3)? / TICKS_PER_SECOND);
    if let Some((user, system)) = seconds(14).zip(seconds(15)) {
        all.register("process_cpu_seconds", "Processor time used", ConstCounter::new(user + system));
    }
    let age = word(&read("/proc/uptime"), 0).zip(seconds(22)).map(|(uptime, start)| uptime - start);
    let descriptors = std::fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as f64);
    let figures = [
        ("process_resident_memory_bytes", "Resident memory", after(&status, "VmRSS:").map(|kib| kib * 1024.0)),
        ("process_virtual_memory_bytes", "Virtual memory", after(&status, "VmSize:").map(|kib| kib * 1024.0)),
        ("process_open_fds", "Open file descriptors", descriptors),
        ("process_max_fds", "The limit on file descriptors", after(&limits, "Max open files")),
        (
            "process_start_time_seconds",
            "Start, since 1970",
            age.map(|age| STARTED.get_or_init(|| now.millis() as f64 / 1000.0 - age).round()),
        ),
    ];
    for (name, help, value) in figures {
        if let Some(value) = value {
            all.register(name, help, ConstGauge::new(value));
        }
    }
}
