//! Shows in the cluster what could not be applied.

use berth_api::resource::CONFIG_MAPS;
use berth_api::{Client, JsonExt, Key, Notice, Reply, Status, Time, Write};
use serde_json::json;

use crate::apply::MANAGER;

/// Keeps the report within a ConfigMap's size. The log has the rest.
const MAX_PROBLEMS: usize = 100;
const MAX_PROBLEM_BYTES: usize = 1000;

/// A ConfigMap with an entry for each server that has problems, one problem to a line.
pub fn report_key() -> Key {
    Key::new(CONFIG_MAPS, "kube-system", MANAGER)
}

/// Makes `problems` the entry of `server`, and records an Event for each that is new.
pub async fn publish(client: &dyn Client, server: &str, problems: &[String], now: Time) -> Result<(), Status> {
    let shortened = |problem: &String| problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)].replace('\n', " ");
    let mut lines: Vec<_> = problems.iter().take(MAX_PROBLEMS).map(shortened).collect();
    lines.extend((problems.len() > MAX_PROBLEMS).then(|| format!("and {} more", problems.len() - MAX_PROBLEMS)));
    let (current, text) = (client.get(&report_key()).await?, lines.join("\n"));
    let earlier = current.as_ref().map(|report| report.value()["data"][server].text().to_owned()).unwrap_or_default();
    if earlier == text {
        return Ok(());
    }
    let content = json!({"data": {server: Some(&text).filter(|text| !text.is_empty())}});
    let write = match current {
        Some(report) => Write::amend(&report, content),
        None => Write::create(report_key(), content),
    };
    if let Reply::Object(report) = client.write(write).await?.reply {
        for line in lines.iter().filter(|line| !earlier.lines().any(|told| told == *line)) {
            Notice::warning(&report, "ManifestNotApplied", line).record(client, MANAGER, now).await?;
        }
    }
    Ok(())
}
