//! Whether an object that has been applied has come to what it asks for.

use berth_api::resource::*;
use berth_api::{JsonExt, Object, find_condition};
use berth_view::View;
use serde_json::Value;

use crate::pools;

pub enum Ailment {
    Waiting(String),
    /// It is unlikely to recover unless someone acts.
    Failed(String),
}

pub type Health = Result<(), Ailment>;

pub fn of(object: &Object, view: &View) -> Health {
    require(!object.is_deleting(), "it is being deleted")?;
    let value = object.content();
    let (spec, status) = (&value["spec"], &value["status"]);
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let is_seen = || require(status["observedGeneration"].int() >= object.generation, "its controller has not seen it");
    let reaches = |field: &str, wanted: i64, what: &str| {
        let count = status[field].int();
        require(count >= wanted, &format!("{count} of {wanted} {what}"))
    };
    let replaces_pods = spec["updateStrategy"]["type"] != "OnDelete";
    match object.key.resource.as_str() {
        DEPLOYMENTS => {
            is_seen()?;
            let progressing = find_condition(status, "Progressing");
            if progressing["reason"] == "ProgressDeadlineExceeded" {
                return Err(Ailment::Failed(progressing["message"].text().into()));
            }
            reaches("updatedReplicas", replicas, "replicas are updated")?;
            require(status["replicas"].int() <= status["updatedReplicas"].int(), "old replicas are still there")?;
            reaches("availableReplicas", replicas, "replicas are available")
        }
        STATEFUL_SETS => {
            is_seen()?;
            let kept =
                if replaces_pods { spec["updateStrategy"]["rollingUpdate"]["partition"].int() } else { replicas };
            reaches("updatedReplicas", replicas - kept, "replicas are updated")?;
            reaches("availableReplicas", replicas, "replicas are available")
        }
        DAEMON_SETS => {
            is_seen()?;
            let wanted = status["desiredNumberScheduled"].int();
            reaches("updatedNumberScheduled", if replaces_pods { wanted } else { 0 }, "pods are updated")?;
            reaches("numberAvailable", wanted, "pods are available")
        }
        REPLICA_SETS | REPLICATION_CONTROLLERS => {
            is_seen().and_then(|()| reaches("availableReplicas", replicas, "replicas are available"))
        }
        MACHINE_SETS => {
            is_seen()?;
            if let Some(error) = status["errorMessage"].as_str() {
                return Err(Ailment::Failed(error.into()));
            }
            reaches("availableReplicas", replicas, "machines are available")
        }
        JOBS => match find_condition(status, "Failed") {
            failed if failed["status"] == "True" => Err(Ailment::Failed(failed["message"].text().into())),
            _ => require(holds(status, "Complete") || spec["suspend"].flag(), "it has not completed"),
        },
        PODS if status["phase"] == "Failed" => Err(Ailment::Failed("it has failed; see its log".into())),
        PODS => require(status["phase"] == "Succeeded" || holds(status, "Ready"), "it is not ready"),
        DEFINITIONS => await_condition(status, "Established"),
        API_SERVICES => await_condition(status, "Available"),
        MACHINES => await_condition(status, "Ready"),
        MACHINE_CONFIG_POOLS => pools::health(object, view),
        MACHINE_CONFIGS => pools::health_of_config(object, view),
        _ => Ok(()),
    }
}

pub fn require(holds: bool, otherwise: &str) -> Health {
    if holds { Ok(()) } else { Err(Ailment::Waiting(otherwise.into())) }
}

fn holds(status: &Value, condition: &str) -> bool {
    find_condition(status, condition)["status"] == "True"
}

fn await_condition(status: &Value, condition: &str) -> Health {
    let otherwise = format!("it is not {}", condition.to_lowercase());
    require(holds(status, condition), find_condition(status, condition)["message"].as_str().unwrap_or(&otherwise))
}
