//! `pods/log`.

use berth_api::{JsonExt, Key, LogRequest, Reason, Status};
use serde_json::Value;

use crate::Server;
use crate::request::Request;
use crate::response::{self, Response, TEXT};

pub async fn logs(server: &Server, key: &Key, request: &Request) -> Result<Response, Status> {
    let object = server.registry.store().get(key).ok_or_else(|| Status::not_found(key))?;
    let pod = object.value();
    let container = container(&pod, request.text("container"))?;
    let now = server.registry.clock().now();
    let since_seconds = request.parsed::<u32>("sinceSeconds")?.map(|seconds| now.plus_seconds(-i64::from(seconds)));
    let wanted = LogRequest {
        pod_uid: object.uid.clone(),
        container: container.into(),
        follow: request.flag("follow"),
        previous: request.flag("previous"),
        timestamps: request.flag("timestamps"),
        since: request.parsed("sinceTime")?.or(since_seconds),
        tail_lines: request.parsed("tailLines")?,
        limit_bytes: request.parsed("limitBytes")?,
    };
    match (pod["spec"]["nodeName"].as_str(), &server.node) {
        (None, _) => Ok(response::whole(TEXT, "")),
        (Some(name), Some(node)) if name == node.name() => Ok(response::streamed(TEXT, node.logs(wanted).await?)),
        (Some(name), _) => {
            Err(Reason::ServiceUnavailable.because(format!("node {name} has no agent that can give logs")))
        }
    }
}

fn container<'a>(pod: &'a Value, wanted: &str) -> Result<&'a str, Status> {
    let names = |list: &'static str| pod["spec"][list].items().iter().map(|container| container["name"].text());
    let all: Vec<_> = names("containers").chain(names("initContainers")).collect();
    let found = match wanted {
        "" if names("containers").count() == 1 => all.first(),
        _ => all.iter().find(|name| **name == wanted),
    };
    found.copied().ok_or_else(|| {
        Reason::BadRequest.because(format!(
            "name one container of pod {}: {}",
            pod["metadata"]["name"].text(),
            all.join(", ")
        ))
    })
}
