//! Clients that write to one object through every server, watch it, and record all that they see.

use std::io::{BufRead, BufReader};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::history::{Act, Call, FIRST, Outcome, check_watch, linearize};
use super::*;

const NAME: &str = "register";
/// Paces the clients, so that they leave the machine to the cluster.
const PACE: Duration = Duration::from_millis(150);

pub struct Traffic {
    shared: Arc<Shared>,
    writers: Vec<JoinHandle<()>>,
}

struct Shared {
    servers: Vec<Api>,
    /// The clock, and the source of values.
    ticks: AtomicU64,
    calls: Mutex<Vec<Call>>,
    /// For each server, how many writes it has acknowledged.
    acknowledged: Vec<AtomicU64>,
    watches: Vec<Mutex<Watched>>,
    is_writing: AtomicBool,
    is_watching: AtomicBool,
}

#[derive(Default)]
struct Watched {
    revision: u64,
    values: Vec<u64>,
}

fn value_of(object: &Value) -> u64 {
    object["data"]["text"].text().parse().unwrap()
}

/// `None` if no whole answer came.
pub fn attempt(api: &Api, method: &str, path: &str, body: &Value) -> Option<(u16, Value)> {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let mut response = api.send(method, path, &[("Content-Type", "application/json")], body.as_bytes()).ok()?;
    Some((response.status().as_u16(), serde_json::from_str(&response.body_mut().read_to_string().ok()?).ok()?))
}

impl Traffic {
    pub fn start(servers: Vec<Api>) -> Self {
        let revision = revision_of(&servers[0].ok("POST", CONFIG_MAPS, &holding(NAME, &FIRST.to_string())));
        let shared = Arc::new(Shared {
            ticks: AtomicU64::new(FIRST + 1),
            calls: Mutex::default(),
            acknowledged: servers.iter().map(|_| AtomicU64::new(0)).collect(),
            watches: servers.iter().map(|_| Mutex::new(Watched { revision, values: Vec::new() })).collect(),
            is_writing: AtomicBool::new(true),
            is_watching: AtomicBool::new(true),
            servers,
        });
        let spawn = |index, work: fn(&Shared, usize)| {
            let shared = shared.clone();
            std::thread::spawn(move || work(&shared, index))
        };
        (0..shared.servers.len()).for_each(|index| drop(spawn(index, Shared::keep_watching)));
        let writers = (0..shared.servers.len()).map(|index| spawn(index, Shared::keep_writing)).collect();
        Self { shared, writers }
    }

    /// Waits until each of these servers has acknowledged further writes, and every watch has shown them.
    pub fn await_progress(&self, servers: impl Iterator<Item = usize>) {
        let counts = servers.map(|index| &self.shared.acknowledged[index]);
        for (before, count) in counts.map(|count| (count.load(SeqCst), count)).collect::<Vec<_>>() {
            until("a server takes writes", || count.load(SeqCst) >= before + 2);
        }
        let revision = self.shared.watches.iter().map(|watch| watch.lock().unwrap().revision).max().unwrap();
        until("every watch moves on", || {
            self.shared.watches.iter().all(|watch| watch.lock().unwrap().revision > revision)
        });
    }

    /// Stops the clients and checks what they saw. Returns a summary.
    pub fn check(mut self) -> String {
        self.shared.is_writing.store(false, SeqCst);
        self.writers.drain(..).for_each(|writer| writer.join().unwrap());
        // After this, no write whose outcome is unknown can still take effect.
        until("a last write lands", || self.shared.read_and_swap(0) == Some(Outcome::Done));
        let last = revision_of(&until_some("a last read", || self.shared.read(0, false)));
        let calls = self.shared.calls.lock().unwrap().clone();
        let chain = linearize(&calls).unwrap();
        for watch in &self.shared.watches {
            until("the watch has the last write", || watch.lock().unwrap().revision >= last);
            check_watch(&chain, &watch.lock().unwrap().values).unwrap();
        }
        let count = |wanted| {
            calls.iter().filter(|call| matches!(call.act, Act::Swap { outcome, .. } if outcome == wanted)).count()
        };
        let outcomes = [Outcome::Done, Outcome::Conflict, Outcome::Refused, Outcome::Unknown].map(|it| (it, count(it)));
        format!("{} calls are linearizable; the writes ended as {outcomes:?}", calls.len())
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.shared.is_writing.store(false, SeqCst);
        self.shared.is_watching.store(false, SeqCst);
    }
}

impl Shared {
    fn tick(&self) -> u64 {
        self.ticks.fetch_add(1, SeqCst)
    }

    fn record(&self, began: u64, act: Act) {
        let ended = self.tick();
        self.calls.lock().unwrap().push(Call { began, ended, act });
    }

    fn read(&self, server: usize, by_list: bool) -> Option<Value> {
        let path = format!("{CONFIG_MAPS}{}{NAME}", if by_list { "?fieldSelector=metadata.name=" } else { "/" });
        let began = self.tick();
        let (code, mut reply) =
            attempt(&self.servers[server], "GET", &path, &Value::Null).filter(|(code, _)| *code != 503)?;
        assert_eq!(code, 200, "{reply}");
        let object = if by_list { reply["items"][0].take() } else { reply };
        self.record(began, Act::Read(value_of(&object)));
        Some(object)
    }

    fn read_and_swap(&self, server: usize) -> Option<Outcome> {
        let mut object = self.read(server, self.tick().is_multiple_of(2))?;
        let (old, new) = (value_of(&object), self.tick());
        object["data"]["text"] = new.to_string().into();
        let outcome = match attempt(&self.servers[server], "PUT", &format!("{CONFIG_MAPS}/{NAME}"), &object) {
            Some((200, _)) => Outcome::Done,
            Some((409, _)) => Outcome::Conflict,
            Some((503, _)) => Outcome::Refused,
            Some((504, _)) | None => Outcome::Unknown,
            Some((_, reply)) => panic!("{reply}"),
        };
        self.record(new, Act::Swap { old, new, outcome });
        Some(outcome)
    }

    fn keep_writing(&self, server: usize) {
        let mut rng = fastrand::Rng::with_seed(server as u64);
        while self.is_writing.load(SeqCst) {
            if self.read_and_swap(server) == Some(Outcome::Done) {
                self.acknowledged[server].fetch_add(1, SeqCst);
                // This is when another server is most likely to be behind.
                self.read((server + 1) % self.servers.len(), false);
            }
            std::thread::sleep(PACE.mul_f64(2.0 * rng.f64()));
        }
    }

    /// Goes on at the next server whenever a watch ends, as a real client does.
    fn keep_watching(&self, index: usize) {
        let watched = &self.watches[index];
        for api in self.servers.iter().cycle().skip(index).take_while(|_| self.is_watching.load(SeqCst)) {
            let since = watched.lock().unwrap().revision;
            let path = format!("{CONFIG_MAPS}?watch&fieldSelector=metadata.name={NAME}&resourceVersion={since}");
            let response = api.send("GET", &path, &[], b"").into_iter().filter(|response| response.status() == 200);
            let lines = response.flat_map(|response| BufReader::new(response.into_body().into_reader()).lines());
            let events = lines.map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
            // A server that has just started has no history, and says so.
            for event in events.take_while(|event| event["object"]["code"] != 410) {
                let mut watched = watched.lock().unwrap();
                watched.revision = revision_of(&event["object"]);
                watched.values.push(value_of(&event["object"]));
            }
            std::thread::sleep(PACE);
        }
    }
}
