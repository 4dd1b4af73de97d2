//! Pods, and the kinds that make or scale them.

mod autoscaler;
mod autoscaler_v1;
mod cron_job;
mod daemon_set;
mod disabled;
mod job;
mod job_spec;
mod job_status;
mod pod;
mod pod_columns;
mod pod_defaults;
mod pod_status;
mod pod_update;
mod replicas;
mod revision;
mod schedule;
mod stateful_set;
mod template;

use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{JsonExt, Kind, check_name};
use serde_json::Value;

use super::{Strategy, is_new};
use crate::validate::{Field, Problems};
pub use template::selector_text;

pub fn strategy(kind: &Kind) -> Option<Arc<dyn Strategy>> {
    Some(match kind.resource.as_str() {
        AUTOSCALERS if kind.version() == "v1" => Arc::new(autoscaler_v1::Autoscaler),
        AUTOSCALERS => Arc::new(autoscaler::Autoscaler),
        CONTROLLER_REVISIONS => Arc::new(revision::ControllerRevision),
        CRON_JOBS => Arc::new(cron_job::CronJob),
        DAEMON_SETS => Arc::new(daemon_set::DaemonSet),
        DEPLOYMENTS => Arc::new(replicas::Deployment),
        JOBS => Arc::new(job::Job),
        PODS => Arc::new(pod::Pod),
        POD_TEMPLATES => Arc::new(template::PodTemplate),
        REPLICA_SETS => Arc::new(replicas::ReplicaSet),
        REPLICATION_CONTROLLERS => Arc::new(replicas::ReplicationController),
        STATEFUL_SETS => Arc::new(stateful_set::StatefulSet),
        _ => return None,
    })
}

/// Rewrites `object`, which is in another version, as `to`. Leaves other kinds alone.
pub fn convert(object: &mut Value, to: &Kind) {
    match (to.resource.as_str(), to.version()) {
        (AUTOSCALERS, "v1") => *object = autoscaler_v1::from_v2(object),
        (AUTOSCALERS, _) => *object = autoscaler_v1::to_v2(object),
        _ => {}
    }
}

fn advise_on_name(object: &Field, problems: &mut Problems) {
    let name = object.at("metadata.name");
    if let Some(why) = check_name(name.text()).err().filter(|_| is_new(object)) {
        problems.warn(&name, format_args!("becomes part of host names, so it had better be a DNS label, which {why}"));
    }
}
