//! `pods/log`.

use base64::Engine;
use berth_api::{Cause, Key, LogRequest, Status};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use crate::Server;
use crate::request::Request;
use crate::response::{self, Response, TEXT};
use crate::sessions::{self, Accepted, Link};

const PROTOCOLS: [&str; 3] = ["", "binary.k8s.io", "base64.binary.k8s.io"];

pub async fn logs(server: &Server, key: &Key, mut request: Request) -> Result<Response, Status> {
    let object = server.registry.store().get(key).ok_or_else(|| Status::not_found(key))?;
    let pod = object.value();
    let wanted = wanted(&request, &key.name, sessions::container(&pod, request.text("container"))?)?;
    let chunks = match pod["spec"]["nodeName"].as_str() {
        None => stream::empty().boxed(),
        Some(name) => server.nodes.find(name)?.logs(&object, wanted).await?,
    };
    if !sessions::is_websocket(&request) {
        return Ok(response::streamed(TEXT, chunks));
    }
    let Accepted { response, link, protocol } = sessions::accept(&mut request, &PROTOCOLS, &[])?;
    tokio::spawn(send(chunks, link, sessions::is_base64(protocol)));
    Ok(response)
}

/// The API and a node take the same parameters.
pub fn wanted(request: &Request, pod: &str, container: &str) -> Result<LogRequest, Status> {
    let invalid = |field: &str, reason, message| {
        Status::invalid_as("PodLogOptions", pod, vec![Cause { reason, field: field.into(), message }])
    };
    let at_least = |field: &str, least: i64| match request.parsed::<i64>(field)? {
        Some(given) if given < least => {
            Err(invalid(field, "FieldValueInvalid", format!("Invalid value: {given}: must be at least {least}")))
        }
        given => Ok(given.map(|given| usize::try_from(given).unwrap_or(usize::MAX))),
    };
    let wanted = LogRequest {
        container: container.into(),
        follow: request.flag("follow"),
        previous: request.flag("previous"),
        timestamps: request.flag("timestamps"),
        since: request.parsed("sinceTime")?,
        since_seconds: at_least("sinceSeconds", 1)?.map(|seconds| u32::try_from(seconds).unwrap_or(u32::MAX)),
        tail_lines: at_least("tailLines", 0)?,
        limit_bytes: at_least("limitBytes", 1)?,
    };
    let forbidden = |field, why| Err(invalid(field, "FieldValueForbidden", format!("Forbidden: {why}")));
    match request.text("stream") {
        _ if wanted.since.is_some() && wanted.since_seconds.is_some() => {
            forbidden("sinceSeconds", "at most one of `sinceTime` or `sinceSeconds` may be specified")
        }
        "" | "All" => Ok(wanted),
        _ => forbidden("stream", "standard output and standard error can only be read together"),
    }
}

async fn send(chunks: BoxStream<'static, Bytes>, Link { mut incoming, outgoing }: Link, is_base64: bool) {
    // An empty message tells the client that the log is open.
    let mut chunks = stream::iter([Bytes::new()]).chain(chunks);
    let sending = async {
        while let Some(chunk) = chunks.next().await {
            let message = if is_base64 { base64::prelude::BASE64_STANDARD.encode(chunk).into() } else { chunk };
            outgoing.send(message).await.ok()?;
        }
        Some(())
    };
    tokio::select! {
        _ = sending => {}
        () = async { while incoming.recv().await.is_some() {} } => {}
    }
}
