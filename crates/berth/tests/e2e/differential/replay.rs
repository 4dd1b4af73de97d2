//! Sends one case to both servers.

use berth_api::{JsonExt, stable_hash};
use serde_json::{Value, json};

use super::answer::Answer;
use super::edit::{edited, mutation};
use super::reference::Reference;
use crate::support::{Api, until, until_some};

const VERBS: [&str; 9] = ["apply", "delete", "get", "json", "merge", "post", "put", "strategic", "table"];
const DEFAULT_MUTATIONS: u64 = 10;

#[derive(Default)]
pub struct Tally {
    pub requests: usize,
    pub known: usize,
    pub failures: usize,
    pub mutations: usize,
    pub same_verdict: usize,
    pub same_answer: usize,
}

#[derive(Clone, Copy)]
enum Side {
    Kubernetes,
    Berth,
}

const SIDES: [Side; 2] = [Side::Kubernetes, Side::Berth];

pub struct Replay<'a> {
    reference: &'a Reference,
    berth: &'a Api,
    title: String,
    namespace: String,
    case: Value,
    /// Where the base is created.
    collection: String,
    /// Paths to delete afterwards, since the real server may be shared.
    created: Vec<String>,
    tally: &'a mut Tally,
}

impl<'a> Replay<'a> {
    pub fn new(
        reference: &'a Reference,
        berth: &'a Api,
        title: String,
        namespace: String,
        case: Value,
        tally: &'a mut Tally,
    ) -> Self {
        let case = if case["kind"].is_null() { case } else { json!({"base": case}) };
        let mut case: Value = serde_json::from_str(&case.to_string().replace("$NS", &namespace)).unwrap();
        let metadata = &mut case["base"]["metadata"];
        metadata.unset("namespace");
        metadata.or_set("name", namespace.as_str());
        Self { reference, berth, title, namespace, case, collection: String::new(), created: Vec::new(), tally }
    }

    pub fn run(mut self) {
        let case = self.case.clone();
        self.set_up(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}));
        self.set_up(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}));
        case["given"].items().iter().for_each(|object| self.set_up(object));
        self.collection = self.collection_of(&case["base"]);

        for edits in [json!({"known": case["known"]})].iter().chain(case["create"].items()) {
            let answers = self.try_create(edits);
            self.judge("create", edits, &answers);
        }
        self.mutate();
        let (updates, steps) = (case["update"].items(), case["steps"].items());
        if !updates.is_empty() || steps.first().is_some_and(|step| step.get("apply").is_none()) {
            self.set_up(&case["base"]);
        }
        for edits in updates {
            let answers = SIDES.map(|side| self.put(side, &self.url(&self.object_path(), edits, true), edits));
            self.judge("update", edits, &answers);
        }
        for step in steps {
            let answers = self.step(step);
            self.judge("step", step, &answers);
        }
        for (path, side) in self.created.iter().rev().flat_map(|path| SIDES.map(|side| (path, side))) {
            self.send(side, "DELETE", path, &Value::Null);
        }
    }

    fn set_up(&mut self, object: &Value) {
        let collection = self.collection_of(object);
        for answer in self.post(&collection, &json!({}), object) {
            if !answer.is_success() && answer.code != 409 {
                println!("DIFFERS {}: cannot create a {}: {}", self.title, object["kind"], answer.body["message"]);
                self.tally.failures += 1;
            }
        }
    }

    fn post(&mut self, collection: &str, options: &Value, object: &Value) -> [Answer; 2] {
        let answers = SIDES.map(|side| self.send(side, "POST", &self.url(collection, options, false), object));
        self.note_creation(collection, &answers[0]);
        answers
    }

    fn note_creation(&mut self, collection: &str, answer: &Answer) {
        if let (201, Some(name)) = (answer.code, answer.body["metadata"]["name"].as_str()) {
            self.created.push(format!("{collection}/{name}"));
        }
    }

    fn try_create(&self, edits: &Value) -> [Answer; 2] {
        let object = edited(self.case["base"].clone(), edits, self.case["under"].text());
        SIDES.map(|side| self.send(side, "POST", &self.url(&self.collection, edits, true), &object))
    }

    fn mutate(&mut self) {
        let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
        let count = setting("BERTH_DIFF_MUTATIONS").or(self.case["mutations"].as_u64()).unwrap_or(DEFAULT_MUTATIONS);
        let seed = stable_hash(self.title.as_bytes()) ^ setting("BERTH_DIFF_SEED").unwrap_or(0);
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..count {
            let edits = mutation(&self.case["base"], &mut rng);
            let answers = self.try_create(&edits);
            let lines = self.differences(&edits, &answers);
            self.tally.mutations += 1;
            self.tally.same_verdict += usize::from(answers[0].is_success() == answers[1].is_success());
            self.tally.same_answer += usize::from(lines.is_empty());
            if !lines.is_empty() {
                println!("MUTATION {} {:.300}\n    {}", self.title, edits.to_string(), lines.join("\n    "));
            }
        }
    }

    fn step(&mut self, step: &Value) -> [Answer; 2] {
        let verb = VERBS.into_iter().find(|verb| step.get(verb).is_some());
        let verb = verb.unwrap_or_else(|| panic!("{}: no verb in {step}", self.title));
        let (mut body, url) = (step[verb].clone(), self.url(&self.object_path(), step, false));
        if verb == "post" && step["via"].is_null() && step["path"].is_null() {
            return self.post(&self.collection_of(&body), step, &body);
        }
        if verb == "apply" {
            let base = &self.case["base"];
            body.or_set("apiVersion", base["apiVersion"].clone());
            body.or_set("kind", base["kind"].clone());
            body["metadata"].or_set("name", base["metadata"]["name"].clone());
        }
        let patch = |side, form: &str| self.exchange(side, "PATCH", &url, ("Content-Type", form), &body);
        let answers = SIDES.map(|side| match verb {
            "apply" => patch(side, "application/apply-patch+yaml"),
            "json" => patch(side, "application/json-patch+json"),
            "merge" => patch(side, "application/merge-patch+json"),
            "strategic" => patch(side, "application/strategic-merge-patch+json"),
            "put" => self.put(side, &url, &body),
            "get" => self.send(side, "GET", &url, &Value::Null),
            "table" => {
                let accept = ("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
                self.exchange(side, "GET", &url, accept, &Value::Null)
            }
            _ => self.send(side, &verb.to_uppercase(), &url, &body),
        });
        if verb == "apply" {
            self.note_creation(&self.collection.clone(), &answers[0]);
        }
        answers
    }

    /// Reads, edits and writes back, again if a controller wrote in between.
    fn put(&self, side: Side, url: &str, edits: &Value) -> Answer {
        until_some("a put meets no other write", || {
            let read = || self.send(side, "GET", url.split('?').next().unwrap(), &Value::Null);
            let before = Some(read()).filter(|answer| answer.code != 405);
            let before = before.unwrap_or_else(|| self.send(side, "GET", &self.object_path(), &Value::Null)).body;
            let answer = self.send(side, "PUT", url, &edited(before.clone(), edits, self.case["under"].text()));
            let raced = answer.code == 409 && Some(read()).is_some_and(|now| now.is_success() && now.body != before);
            (!raced).then_some(answer)
        })
    }

    fn differences(&self, options: &Value, [kubernetes, berth]: &[Answer; 2]) -> Vec<String> {
        let listed = self.case["ignore"].items().iter().chain(options["ignore"].items());
        let mut ignored: Vec<_> = listed.map(|path| path.text().to_owned()).collect();
        let applies = self.case["steps"].items().iter().any(|step| step.get("apply").is_some());
        if !self.case["managedFields"].as_bool().unwrap_or(applies) {
            ignored.extend(["metadata.managedFields".into(), "items.*.metadata.managedFields".into()]);
        }
        kubernetes.differences(berth, &ignored)
    }

    fn judge(&mut self, what: &str, options: &Value, answers: &[Answer; 2]) {
        let mut lines = self.differences(options, answers);
        self.tally.requests += 1;
        match (lines.is_empty(), options["known"].is_null()) {
            (true, true) => return,
            (false, false) => return self.tally.known += 1,
            (true, false) => lines.push("the known difference is gone".into()),
            (false, true) => {}
        }
        self.tally.failures += 1;
        println!("DIFFERS {} {what} {:.300}\n    {}", self.title, options.to_string(), lines.join("\n    "));
    }

    fn object_path(&self) -> String {
        format!("{}/{}", self.collection, self.case["base"]["metadata"]["name"].text())
    }

    fn url(&self, path: &str, options: &Value, dry_run: bool) -> String {
        let (path, via) = (options["path"].as_str().unwrap_or(path), options["via"].as_str());
        let mut url = via.map_or(path.into(), |via| format!("{path}/{via}"));
        url += &format!("?fieldManager={}", options["manager"].as_str().unwrap_or("test"));
        let more = [options["query"].as_str(), dry_run.then_some("dryRun=All")];
        more.into_iter().flatten().fold(url, |url, parameter| format!("{url}&{parameter}"))
    }

    /// Waits until both servers serve the kind, which may have just been defined.
    fn collection_of(&self, object: &Value) -> String {
        let version = object["apiVersion"].text();
        let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let find = |side| {
            let discovery = self.send(side, "GET", &root, &Value::Null).body;
            let mut resources = discovery["resources"].items().iter();
            resources.find(|it| it["kind"] == object["kind"] && !it["name"].text().contains('/')).cloned()
        };
        let what = format!("{version} {} is served, for {}", object["kind"], self.title);
        until(&what, || find(Side::Berth).is_some());
        let resource = until_some(&what, || find(Side::Kubernetes));
        let scope = if resource["namespaced"].flag() { format!("/namespaces/{}", self.namespace) } else { "".into() };
        format!("{root}{scope}/{}", resource["name"].text())
    }

    fn send(&self, side: Side, method: &str, url: &str, body: &Value) -> Answer {
        self.exchange(side, method, url, ("Content-Type", "application/json"), body)
    }

    fn exchange(&self, side: Side, method: &str, url: &str, header: (&str, &str), body: &Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = match side {
            Side::Kubernetes => self.reference.send(method, url, &[header], body.as_bytes()),
            Side::Berth => self.berth.send(method, url, &[header], body.as_bytes()),
        };
        match (response, side) {
            (Ok(response), _) => Answer::read(response),
            // Some mutations make its handler panic, which closes the connection.
            (Err(error), Side::Kubernetes) => Answer::cut_off(error.to_string()),
            (Err(error), Side::Berth) => panic!("{}: berth did not answer {method} {url}: {error}", self.title),
        }
    }
}
