//! A small blocking client that reads a kubeconfig.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use berth_api::JsonExt;
use serde_json::Value;
use ureq::http::{Request, Response};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::until_some;

#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    url: String,
}

impl Api {
    /// Trusts the cluster of `kubeconfig`, and shows the client certificate of `identity`.
    pub fn new(kubeconfig: &Path, identity: Option<&Path>) -> Self {
        let read = |path: &Path| berth_api::codec::yaml::documents(&std::fs::read(path).unwrap()).unwrap().remove(0);
        let pem = |value: &Value| base64::prelude::BASE64_STANDARD.decode(value.text()).unwrap();
        let certificate = |value: &Value| [Certificate::from_pem(&pem(value)).unwrap()];
        let cluster = read(kubeconfig)["clusters"][0]["cluster"].take();
        let client = identity.map(|path| read(path)["users"][0]["user"].take()).map(|user| {
            let key = PrivateKey::from_pem(&pem(&user["client-key-data"])).unwrap();
            ClientCert::new_with_certs(&certificate(&user["client-certificate-data"]), key)
        });
        #[expect(deprecated, reason = "the server uses ring too")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .root_certs(RootCerts::new_with_certs(&certificate(&cluster["certificate-authority-data"])))
            .client_cert(client);
        let config = ureq::Agent::config_builder().tls_config(tls.build()).http_status_as_error(false).proxy(None);
        Self {
            agent: config.timeout_global(Some(Duration::from_secs(120))).build().into(),
            url: cluster["server"].text().into(),
        }
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        self.agent.run(
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).body(body).unwrap(),
        )
    }

    /// The status code, and the body as JSON or else as a string.
    pub fn raw(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, Value) {
        let mut response = self.send(method, path, headers, body).unwrap();
        let text = response.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap();
        (response.status().as_u16(), serde_json::from_str(&text).unwrap_or(text.into()))
    }

    /// A PATCH is a merge patch, and a null body is none.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.raw(method, path, &[("Content-Type", content_type)], body.as_bytes())
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: &Value) -> Value {
        let (code, reply) = self.call(method, path, body);
        assert!(code < 300, "{method} {path}: {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok("GET", path, &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path)["items"].items().to_vec()
    }

    /// Returns the path of the new object.
    #[track_caller]
    pub fn create(&self, collection: &str, object: Value) -> String {
        format!("{collection}/{}", self.ok("POST", collection, &object)["metadata"]["name"].text())
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.ok("PATCH", path, &patch)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.ok("DELETE", path, &Value::Null)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.call("GET", path, &Value::Null).0 != 404
    }

    /// Waits until the object or list at `path` passes `test`, and returns it.
    #[track_caller]
    pub fn wait(&self, path: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        until_some(&format!("{path} {what}"), || {
            Some(self.call("GET", path, &Value::Null)).filter(|(code, it)| *code == 200 && test(it))
        })
        .1
    }

    #[track_caller]
    pub fn wait_gone(&self, path: &str) {
        super::until(&format!("{path} is gone"), || !self.exists(path));
    }

    /// Waits for an Event of that reason in the default namespace, and returns its message.
    #[track_caller]
    pub fn wait_event(&self, object: &str, reason: &str) -> String {
        let path =
            format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={object},reason={reason}");
        self.wait(&path, "has an item", |list| !list["items"].items().is_empty())["items"][0]["message"].text().into()
    }

    /// Opens the watch now. `path` has its `?watch` parameter.
    pub fn watch(&self, path: &str) -> impl Iterator<Item = Value> + use<> {
        let response = self.send("GET", path, &[], b"").unwrap();
        assert_eq!(response.status(), 200);
        BufReader::new(response.into_body().into_reader())
            .lines()
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }
}
