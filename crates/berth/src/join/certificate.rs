//! How a node gets its certificate: first with a token, and from then on with the certificate that it has.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use berth_api::resource::SIGNING_REQUESTS;
use berth_api::{Client, FieldSelector, JsonExt, Key, Query, Reason, Update, Write, find_condition};
use berth_server::{Applicant, Leaf, Probe, Trust};
use futures_util::StreamExt;
use serde_json::Value;

use super::{RETRY_PAUSE, sleep_until};
use crate::client::{Endpoint, Failover, Remote};
use crate::data_dir::DataDir;
use crate::token::JoinToken;

/// Holds the key until it has a certificate, so that a join that was cut short does not find its own name taken.
const KEY_FILE: &str = "joining-key.pem";
const ANSWER_TIME: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
#[error("the cluster refuses this node: {0}")]
struct Refused(String);

fn file(data: &DataDir) -> PathBuf {
    data.path().join("node.pem")
}

pub fn load(data: &DataDir) -> Result<Option<Leaf>> {
    let path = file(data);
    let read = || anyhow::Ok(Leaf::from_pem(&std::fs::read_to_string(&path)?)?);
    let leaf = path.exists().then(read).transpose();
    leaf.with_context(|| format!("{} is damaged; remove it, delete the Node, and join with a token", path.display()))
}

/// Asks the servers for the authority that the token pins. Nothing is sent to any of them.
pub async fn find_authority(servers: &[Endpoint], token: &JoinToken) -> Result<Trust> {
    let mut failures = Vec::new();
    for server in servers {
        let probe = Probe::default();
        let Err(error) = server.handshake(Arc::new(probe.tls()?)).await else { continue };
        let has_answered =
            matches!(error.get_ref().and_then(|it| it.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)));
        match probe.claimed() {
            Some(trust) if trust.fingerprint() == token.fingerprint => return Ok(trust),
            _ if has_answered => failures.push(format!(
                "{server} does not have the certificate authority (CA) that the token pins, so the token was not sent; \
                 the server or the token is another cluster's"
            )),
            _ => failures.push(server.diagnose(&error)),
        }
    }
    bail!("cannot join: {}", failures.join("; "))
}

pub async fn enrol(
    data: &DataDir,
    name: &str,
    servers: Vec<Endpoint>,
    trust: &Trust,
    token: &JoinToken,
) -> Result<String> {
    let client = Remote::over(Failover::new(servers, trust.to_servers(None)?, Some(&token.bearer)));
    let key = data.read_or_create(KEY_FILE, || Ok(Applicant::generate()?))?;
    let outcome = apply(&client, &key, name).await;
    if outcome.as_ref().is_err_and(anyhow::Error::is::<Refused>) {
        // With the same key, the next attempt would find the same answer.
        std::fs::remove_file(data.path().join(KEY_FILE)).ok();
    }
    outcome
}

pub fn save(data: &DataDir, pem: &str) -> Result<Leaf> {
    let leaf = Leaf::from_pem(pem).context("the cluster's answer is no certificate for this node's key")?;
    data.write(&file(data), pem)?;
    std::fs::remove_file(data.path().join(KEY_FILE)).ok();
    Ok(leaf)
}

/// Gives the certificate and then the key, as one PEM text.
async fn apply(client: &dyn Client, key_pem: &str, node: &str) -> Result<String> {
    let applicant = Applicant::from_pem(key_pem)?;
    let request = applicant.request(node)?;
    let key = Key::new(SIGNING_REQUESTS, "", request["metadata"]["name"].text());
    match client.write(Write::create(key.clone(), request)).await {
        Err(status) if status.reason == Reason::Unauthorized => {
            bail!("{status}; make another with `berth token create`")
        }
        Err(status) if status.reason != Reason::AlreadyExists => return Err(status.into()),
        _ => {}
    }
    let query = Query { fields: FieldSelector::default().and_name(&key.name), ..Query::all(SIGNING_REQUESTS) };
    let mut answers = client.follow(query).filter_map(|update| {
        let request = match update {
            Update::Reset(mut all) => all.pop(),
            Update::Put(request) | Update::Removed(request) => Some(request),
        };
        std::future::ready(request.and_then(|request| answer_in(&request.content()["status"], &applicant)))
    });
    let answer = tokio::time::timeout(ANSWER_TIME, answers.next()).await.ok().flatten();
    answer.ok_or_else(|| anyhow!("the cluster has not answered {key}; see `kubectl describe csr {}`", key.name))?
}

fn answer_in(status: &Value, applicant: &Applicant) -> Option<Result<String>> {
    let refusal = ["Denied", "Failed"].map(|kind| find_condition(status, kind)).into_iter().find(|it| it.is_object());
    refusal.map(|it| Err(Refused(it["message"].text().into()).into())).or_else(|| applicant.certified(status).map(Ok))
}

pub fn expired(name: &str, leaf: &Leaf) -> String {
    let expiry = leaf.expiry();
    format!("this node's certificate expired at {expiry}; run `kubectl delete node {name}`, and join with a new token")
}

/// Each certificate has a new key. It runs for ever.
pub async fn renew(data: DataDir, name: String, leaf: Arc<Leaf>, client: Arc<dyn Client>, failover: Arc<Failover>) {
    let clock = crate::real_clock();
    loop {
        sleep_until(leaf.renewal_time()).await;
        match async { save(&data, &apply(client.as_ref(), &Applicant::generate()?, &name).await?) }.await {
            Ok(successor) => {
                leaf.replace(successor);
                failover.reconnect().await;
            }
            Err(_) if leaf.expiry() < clock.now() => tracing::error!("{}", expired(&name, &leaf)),
            Err(error) => tracing::warn!("cannot renew this node's certificate, and will try again: {error:#}"),
        }
        // Also after a success, or a clock that is far ahead would renew without end.
        let left = leaf.expiry().since(clock.now());
        tokio::time::sleep(if left.is_zero() {
            LONGEST_PAUSE
        } else {
            (left / 20).clamp(RETRY_PAUSE / 5, LONGEST_PAUSE)
        })
        .await;
    }
}
