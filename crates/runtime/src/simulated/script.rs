//! How a simulated pod behaves, as its annotations say.

use berth_api::JsonExt;
use jiff::SignedDuration;
use serde_json::Value;
use smol_str::SmolStr;

const PREFIX: &str = "simulated.berth.dev/";
/// All that `Script::of` reads.
pub const FIELDS: [&str; 3] = ["metadata.annotations", "spec.initContainers", "spec.containers"];

#[derive(Default)]
pub struct Script {
    pub start_millis: i64,
    /// `None` runs until it is stopped.
    pub run_millis: Option<i64>,
    pub exit_code: i32,
    pub stop_millis: i64,
    pub ignores_sigterm: bool,
    /// These succeed at once, whatever the rest says.
    pub init_containers: Box<[SmolStr]>,
    /// Only these heed `run_millis`. Sidecars and ephemeral containers run until they are stopped.
    pub main_containers: Box<[SmolStr]>,
}

impl Script {
    pub fn of(pod: &Value) -> Result<Self, String> {
        let names = |list: &str| {
            let containers = pod["spec"][list].items().iter().filter(|it| it["restartPolicy"] != "Always");
            containers.map(|it| it["name"].text().into()).collect()
        };
        let mut script =
            Self { init_containers: names("initContainers"), main_containers: names("containers"), ..Self::default() };
        for (key, value) in pod["metadata"]["annotations"].entries() {
            if let Some(name) = key.strip_prefix(PREFIX) {
                script.set(name, value.text()).map_err(|why| format!("metadata.annotations[{key}] {why}"))?;
            }
        }
        Ok(script)
    }

    fn set(&mut self, name: &str, text: &str) -> Result<(), &'static str> {
        let millis = || {
            let millis = text.parse::<SignedDuration>().ok().and_then(|it| i64::try_from(it.as_millis()).ok());
            millis.filter(|millis| *millis >= 0).ok_or("must be a duration such as 500ms, 5s or 1h30m")
        };
        match name {
            "start-after" => self.start_millis = millis()?,
            "exit-after" => self.run_millis = Some(millis()?),
            "exit-code" => {
                self.exit_code = text.parse::<u8>().map_err(|_| "must be a number from 0 to 255")?.into();
                self.run_millis.get_or_insert(0);
            }
            "stop-after" => self.stop_millis = millis()?,
            "ignore-sigterm" => self.ignores_sigterm = text.parse().map_err(|_| "must be true or false")?,
            _ => return Err("is unknown; use start-after, exit-after, exit-code, stop-after or ignore-sigterm"),
        }
        Ok(())
    }
}
