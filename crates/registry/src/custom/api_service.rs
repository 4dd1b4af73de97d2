//! APIService.

use berth_api::{Condition, JsonExt, Time, check_subdomain, find_condition};
use serde_json::Value;

use super::definition::check_word;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct ApiService;

impl Strategy for ApiService {
    fn default(&self, api: &mut Value) {
        if let Some(service) = api.pointer_mut("/spec/service") {
            service.or_set("port", 443);
        }
    }

    fn prepare(&self, api: &mut Value, _old: Option<&Value>, now: Time) {
        if api["spec"]["service"].is_null() {
            Condition::new("Available", true, "Local", "Local APIServices are always available")
                .set_in(&mut api["status"], now);
        }
    }

    /// It follows from the spec, and the core group's ends in a dot.
    fn check_name(&self, _name: &str) -> Result<(), &'static str> {
        Ok(())
    }

    fn validate(&self, api: &Field, problems: &mut Problems) {
        let spec = api.at("spec");
        let name = format!("{}.{}", spec["version"].text(), spec["group"].text());
        if api["metadata"]["name"] != name {
            problems
                .invalid(&api.at("metadata.name"), format_args!("must be `spec.version+\".\"+spec.group`: {name:?}"));
        }
        if spec["group"].is_null() && spec["version"] != "v1" {
            problems.missing(&spec.at("group"), "only v1 may have an empty group");
        }
        problems.text(&spec.at("group"), check_subdomain);
        if let Err(why) = check_word(spec["version"].text()) {
            problems.invalid(&spec.at("version"), why);
        }
        problems.within(&spec.at("groupPriorityMinimum"), 1..=20_000);
        problems.within(&spec.at("versionPriority"), 1..=1000);
        let Some(service) = spec.present("service") else {
            for field in ["caBundle", "insecureSkipTLSVerify"].iter().filter_map(|name| spec.present(name)) {
                problems.invalid(&field, "local APIs may not have this");
            }
            return;
        };
        problems.required(&service.at("namespace"));
        problems.required(&service.at("name"));
        problems.within(&service.at("port"), 1..=65535);
        if let Some(field) = spec.present("insecureSkipTLSVerify").filter(|_| !spec["caBundle"].is_null()) {
            problems.invalid(&field, "may not be true if caBundle is present");
        }
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("Service", service), Column::new("Available", available), Column::AGE] }
    }
}

fn service(api: &Value, _now: Time) -> Value {
    let named = |service: &Value| format!("{}/{}", service["namespace"].text(), service["name"].text()).into();
    api["spec"].get("service").map_or("Local".into(), named)
}

fn available(api: &Value, _now: Time) -> Value {
    let condition = find_condition(&api["status"], "Available");
    match (condition["status"].as_str().unwrap_or("Unknown"), condition["reason"].text()) {
        (word @ "True", _) | (word, "") => word.into(),
        (word, reason) => format!("{word} ({reason})").into(),
    }
}
