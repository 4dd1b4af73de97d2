//! Asks a cluster which kinds it has.

use berth_api::{JsonExt, Status};
use berth_snapshot::Outline;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::listing::{AT_ONCE, fetch_json};
use crate::client::Remote;

/// Its objects are credentials.
const TOKENS_GROUP: &str = "oauth.openshift.io";

#[derive(Default)]
pub struct Discovered {
    /// Every version of every stored kind, with each group's preferred version first.
    pub outlines: Vec<Outline>,
    /// The API versions that would not say what they have.
    pub silent: Vec<(String, Status)>,
}

pub fn root_of(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

pub async fn discover(remote: &Remote) -> Result<Discovered, Status> {
    let groups = fetch_json(remote, "/apis").await?;
    let groups = groups["groups"].items().iter().filter(|group| group["name"] != TOKENS_GROUP);
    let versions = groups.flat_map(|group| group["versions"].items()).map(|version| version["groupVersion"].text());
    let versions: Vec<String> = ["v1"].into_iter().chain(versions).map(Into::into).collect();
    let ask = |version: String| async move { (fetch_json(remote, &root_of(&version)).await, version) };
    let mut answers = stream::iter(versions).map(ask).buffered(AT_ONCE);
    let mut discovered = Discovered::default();
    while let Some((answer, version)) = answers.next().await {
        match answer {
            Ok(list) => {
                discovered.outlines.extend(list["resources"].items().iter().filter_map(|it| outline(&version, it)))
            }
            Err(status) if version == "v1" => return Err(status),
            Err(status) => discovered.silent.push((version, status)),
        }
    }
    Ok(discovered)
}

/// What cannot be watched, such as metrics, is computed on request and not stored.
fn outline(api_version: &str, resource: &Value) -> Option<Outline> {
    let allows = |verb: &str| resource["verbs"].items().iter().any(|it| it == verb);
    (allows("list") && allows("watch") && !resource["name"].text().contains('/')).then(|| Outline {
        api_version: api_version.into(),
        kind: resource["kind"].text().into(),
        plural: resource["name"].text().into(),
        namespaced: resource["namespaced"].flag(),
        short_names: resource["shortNames"].items().iter().map(|name| name.text().into()).collect(),
    })
}
