//! Drives headless Chromium through the DevTools protocol, on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use berth_api::JsonExt;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::until_some;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-pipe";

pub struct Browser {
    process: Child,
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    /// The protocol's name for the tab that commands go to.
    tab: Value,
    /// Uncaught exceptions, and whatever the content security policy has stopped.
    pub complaints: Vec<String>,
    _home: TempDir,
}

impl Browser {
    /// The test must be in a network namespace of its own.
    pub fn start() -> Self {
        let home = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads descriptor 3 and writes 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.args(FLAGS.split(' ')).arg(format!("--user-data-dir={}/profile", home.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox")).arg("about:blank");
        command.env("HOME", home.path()).env("TMPDIR", home.path()).process_group(0);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (commands, replies) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        Self { process, commands, replies, last_id: 0, tab: Value::Null, complaints: Vec::new(), _home: home }
    }

    /// In a new tab, which shares no storage with the others.
    pub fn open(&mut self, url: &str) {
        self.tab = Value::Null;
        let context = self.call("Target.createBrowserContext", json!({}))["browserContextId"].take();
        let mut target = self.call("Target.createTarget", json!({"url": "about:blank", "browserContextId": context}));
        target["flatten"] = true.into();
        self.tab = self.call("Target.attachToTarget", target)["sessionId"].take();
        self.call("Runtime.enable", json!({}));
        self.call("Log.enable", json!({}));
        self.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        self.resize(1400, 900);
        self.go(url);
    }

    pub fn go(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut reply = self.exchange(method, parameters);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    fn exchange(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        command.set("sessionId", self.tab.clone());
        self.commands.write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let message: Value = serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium ended")).unwrap();
            if message["id"] == self.last_id {
                return message;
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["source"] == "security" {
                self.complaints.push(message["params"].to_string());
            }
        }
    }

    /// Null if it throws, or if the page is between documents.
    pub fn eval(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let reply = self.exchange("Runtime.evaluate", parameters);
        let result = &reply["result"];
        if result["exceptionDetails"].is_null() { result["result"]["value"].clone() } else { Value::Null }
    }

    /// Waits until `expression` is neither null nor false.
    #[track_caller]
    pub fn wait(&mut self, expression: &str) -> Value {
        until_some(expression, || Some(self.eval(expression)).filter(|value| !value.is_null() && *value != false))
    }

    #[track_caller]
    pub fn wait_text(&mut self, selector: &str, text: &str) {
        self.wait(&format!("{}.some(element => element.innerText.includes({}))", all(selector), json!(text)));
    }

    #[track_caller]
    pub fn wait_count(&mut self, selector: &str, count: usize) {
        self.wait(&format!("{}.length == {count}", all(selector)));
    }

    /// Clicks with the mouse, near the top left corner of the first match.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let place = "element => (element.scrollIntoView({block: 'center'}), element.getBoundingClientRect().toJSON())";
        let corner = self.wait(&format!("{}.slice(0, 1).map({place})[0]", all(selector)));
        let [x, y] = ["x", "y"].map(|axis| corner[axis].as_f64().unwrap() + 5.0);
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    pub fn press(&mut self, key: &str) {
        let (text, code) = match key {
            "Enter" => ("\r", 13),
            "Tab" => ("", 9),
            _ => (if key.len() == 1 { key } else { "" }, 0),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
    }

    pub fn type_in(&mut self, text: &str) {
        text.chars().for_each(|key| self.press(&key.to_string()));
    }
}

fn all(selector: &str) -> String {
    format!("[...document.querySelectorAll({})]", json!(selector))
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() && self.process.try_wait().is_ok_and(|status| status.is_none()) {
            let text = self.eval("location.hash + '\\n' + document.body.innerText");
            eprintln!("the page: {}\nits complaints: {:?}", text.text(), self.complaints);
        }
        kill_process_group(Pid::from_child(&self.process), Signal::KILL).ok();
        self.process.wait().ok();
    }
}
