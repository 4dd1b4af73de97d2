//! Probes and lifecycle hooks.

use berth_api::JsonExt;

use super::syntax::{check_port_name, rule};
use super::{Field, Problems};

const NUMBERS: [&str; 5] =
    ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"];

pub fn check(container: &Field, grace_seconds: i64, problems: &mut Problems) {
    for hook in ["lifecycle.postStart", "lifecycle.preStop"].iter().filter_map(|path| container.present(path)) {
        handler(&hook, grace_seconds, problems);
    }
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.present(name) else { continue };
        handler(&probe, grace_seconds, problems);
        problems.all_non_negative(&probe, &NUMBERS);
        problems.within(&probe.at("terminationGracePeriodSeconds"), 1..=i64::MAX);
        if name == "readinessProbe" {
            problems.all_forbidden(&probe, &["terminationGracePeriodSeconds"], "must not be set for a readiness probe");
        } else if probe["successThreshold"] != 1 {
            problems.invalid(&probe.at("successThreshold"), "must be 1");
        }
    }
}

fn handler(handler: &Field, grace_seconds: i64, problems: &mut Problems) {
    match problems.choice(handler, &["exec", "httpGet", "tcpSocket", "grpc", "sleep"], "handler type") {
        Some(("exec", action)) => problems.all_required(&action, &["command"]),
        Some(("sleep", action)) if !(0..=grace_seconds).contains(&action["seconds"].int()) => {
            let why = format!("must be between 0 and terminationGracePeriodSeconds ({grace_seconds})");
            problems.invalid_value(&action, &action["seconds"], why);
        }
        Some(("sleep", _)) | None => {}
        Some((_, action)) => {
            problems.within(&action.at("port"), 1..=65535);
            problems.text(&action.at("port"), check_port_name);
            problems.one_of(&action.at("scheme"), &["HTTP", "HTTPS"]);
            for header in action["httpHeaders"].items() {
                problems.text(&action.child("httpHeaders", &header["name"]), |name| {
                    let is_token = !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
                    rule(is_token, "the name of a header must be letters, digits and '-'")
                });
            }
        }
    }
}
