//! Talks to one repository of a registry, by the OCI distribution protocol.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use berth_api::JsonExt;
use serde_json::Value;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, StatusCode};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::credentials::Login;
use super::sources::{self, Source};
use crate::manifest::MAX_JSON_BYTES;
use crate::{Error, digest, invalid};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

pub struct Repository<'a> {
    source: &'a Source,
    login: Login,
    agent: Agent,
    session: Mutex<Session>,
}

/// What the first requests have taught.
#[derive(Clone, Default)]
struct Session {
    is_plain: bool,
    authorization: Option<String>,
}

impl<'a> Repository<'a> {
    pub fn new(source: &'a Source, login: Login) -> Result<Self, Error> {
        let mut config = Agent::config_builder()
            .tls_config(tls(source)?)
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .user_agent(concat!("berth/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT));
        if source.is_loopback() {
            config = config.proxy(None);
        }
        let session = Mutex::new(Session { is_plain: source.scheme == "http", authorization: None });
        Ok(Self { source, login, agent: config.build().into(), session })
    }

    /// A manifest or index by tag or digest, and its digest.
    pub fn manifest(&self, version: &str) -> Result<(Value, String), Error> {
        self.document("manifests", version)
    }

    pub fn config(&self, digest: &str) -> Result<Value, Error> {
        Ok(self.document("blobs", digest)?.0)
    }

    /// The caller verifies it.
    pub fn blob(&self, digest: &str) -> Result<impl Read + use<>, Error> {
        Ok(self.get(&format!("blobs/{digest}"))?.into_body().into_reader())
    }

    fn document(&self, folder: &str, version: &str) -> Result<(Value, String), Error> {
        let bytes = self.read(self.get(&format!("{folder}/{version}"))?)?;
        let (host, found) = (&self.source.host, digest::of(&bytes));
        if version.contains(':') && found != version {
            return invalid(format!("{host} sent {found} when asked for {version}"));
        }
        let document = serde_json::from_slice(&bytes).or_else(|_| invalid(format!("{host} is not a registry")))?;
        Ok((document, found))
    }

    fn get(&self, path: &str) -> Result<Response<Body>, Error> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut outcome = self.send(path, &session);
        if self.source.may_be_plain && !session.is_plain && outcome.as_ref().is_err_and(speaks_no_tls) {
            session.is_plain = true;
            outcome = self.send(path, &session);
        }
        let mut response = outcome.map_err(|error| self.unreachable(&error))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
            session.authorization = Some(self.answer(challenge.unwrap_or_default(), session.is_plain)?);
            response = self.send(path, &session).map_err(|error| self.unreachable(&error))?;
        }
        *self.session.lock().unwrap_or_else(PoisonError::into_inner) = session;
        self.checked(response, path)
    }

    fn send(&self, path: &str, session: &Session) -> Result<Response<Body>, ureq::Error> {
        let (Source { host, repository, .. }, scheme) = (self.source, if session.is_plain { "http" } else { "https" });
        let request = self.agent.get(format!("{scheme}://{host}/v2/{repository}/{path}"));
        let request = request.header("accept", if path.starts_with("manifests") { MANIFEST_TYPES } else { "*/*" });
        session.authorization.iter().fold(request, |request, value| request.header("authorization", value)).call()
    }

    /// The Authorization header that meets a challenge.
    fn answer(&self, challenge: &str, is_plain: bool) -> Result<String, Error> {
        let is_bearer = challenge.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("bearer"));
        let realm = match (parameter(challenge, "realm").filter(|_| is_bearer), &self.login) {
            (Some(realm), _) if is_plain || realm.starts_with("https://") => realm,
            (Some(realm), _) => return invalid(format!("{} asks to log in at {realm}, without TLS", self.source.host)),
            (None, Login::Basic(secret)) => return Ok(format!("Basic {secret}")),
            (None, _) => return Err(self.refused()),
        };
        let scope = format!("repository:{}:pull", self.source.repository);
        let wanted = [("service", parameter(challenge, "service").unwrap_or_default()), ("scope", &scope)];
        let outcome = match &self.login {
            Login::Anonymous => self.agent.get(realm).query_pairs(wanted).call(),
            Login::Basic(secret) => {
                self.agent.get(realm).query_pairs(wanted).header("authorization", format!("Basic {secret}")).call()
            }
            Login::Refresh(token) => {
                let grant = [("grant_type", "refresh_token"), ("client_id", "berth"), ("refresh_token", token)];
                self.agent.post(realm).send_form(wanted.into_iter().chain(grant))
            }
        };
        let response = self.checked(outcome.map_err(|error| self.unreachable(&error))?, "token")?;
        let reply: Value = serde_json::from_slice(&self.read(response)?).unwrap_or_default();
        let token = reply["token"].as_str().or(reply["access_token"].as_str()).ok_or_else(|| self.refused())?;
        Ok(format!("Bearer {token}"))
    }

    fn checked(&self, response: Response<Body>, path: &str) -> Result<Response<Body>, Error> {
        let (Source { host, repository, .. }, status) = (self.source, response.status());
        match (status.as_u16(), path.strip_prefix("manifests/")) {
            (200, _) => Ok(response),
            (401 | 403, _) => Err(self.refused()),
            (404, Some(version)) => {
                invalid(format!("{host} has no version {version} of {repository}; change the container's image"))
            }
            _ => {
                let reply: Value = serde_json::from_slice(&self.read(response)?).unwrap_or_default();
                let detail: String = reply["errors"][0]["message"].text().chars().take(200).collect();
                invalid(format!("{host} answered {status} for {path}. {detail}").trim_end_matches(['.', ' ']))
            }
        }
    }

    fn read(&self, response: Response<Body>) -> Result<Vec<u8>, Error> {
        response.into_body().into_with_config().limit(MAX_JSON_BYTES).read_to_vec().map_err(|it| self.unreachable(&it))
    }

    fn refused(&self) -> Error {
        let Source { host, repository, .. } = self.source;
        Error::Refused(match self.login {
            Login::Anonymous => format!(
                "{host} gives {repository} to nobody without credentials, or has no such repository; \
                set spec.imagePullSecrets, or change the container's image"
            ),
            _ => {
                format!("{host} refused the credentials for {repository}; correct the Secret in spec.imagePullSecrets")
            }
        })
    }

    fn unreachable(&self, error: &ureq::Error) -> Error {
        let (host, file) = (&self.source.host, sources::FILE);
        Error::Invalid(match tls_error(error) {
            _ if speaks_no_tls(error) => {
                format!("{host} does not speak TLS; set plainHttp for it in the node's {file}")
            }
            Some(why) if why.to_string().contains("CaUsedAsEndEntity") => format!(
                "{host} serves an authority's own certificate; give it one with basicConstraints=CA:FALSE, and set ca \
                for it in the node's {file}"
            ),
            Some(why) => {
                format!("the certificate of {host} is not trusted ({why}); set ca for it in the node's {file}")
            }
            None => format!(
                "cannot reach {host} ({error}); check the container's image and the node's network, or load the image \
                with `berth image import` and set imagePullPolicy to IfNotPresent"
            ),
        })
    }
}

fn tls(source: &Source) -> Result<TlsConfig, Error> {
    let of_machine = if source.scheme == "http" { Vec::new() } else { rustls_native_certs::load_native_certs().certs };
    let mut roots: Vec<_> = of_machine.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    if let Some(path) = &source.ca {
        let pem = std::fs::read(path).or_else(|error| invalid(format!("cannot read {}: {error}", path.display())))?;
        let certificate = |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None };
        roots.extend(ureq::tls::parse_pem(&pem).flatten().filter_map(certificate));
    }
    #[expect(deprecated, reason = "the only way to choose ring")]
    let config =
        TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Ok(config.root_certs(RootCerts::new_with_certs(&roots)).build())
}

fn tls_error(error: &ureq::Error) -> Option<&rustls::Error> {
    match error {
        ureq::Error::Rustls(error) => Some(error),
        ureq::Error::Io(error) => io::Error::get_ref(error)?.downcast_ref(),
        _ => None,
    }
}

fn speaks_no_tls(error: &ureq::Error) -> bool {
    matches!(tls_error(error), Some(rustls::Error::InvalidMessage(_)))
}

/// From a header like `Bearer realm="...",service="..."`.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let rest = challenge.split_once(&format!("{name}="))?.1;
    rest.strip_prefix('"').map_or_else(|| rest.split(',').next(), |quoted| quoted.split('"').next())
}
