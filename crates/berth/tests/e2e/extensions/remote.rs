//! An HTTPS server on loopback that stands in for a webhook or an extension server.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use base64::Engine;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::http::request::Parts;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};

use crate::support::Api;

pub struct Remote {
    port: u16,
    pub bundle: String,
    bodies: Arc<Mutex<Vec<Value>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Remote {
    /// It never answers where `answer` gives null. With `clients`, it demands a certificate from that authority.
    pub fn start(clients: Option<&str>, answer: fn(&Parts, &Value) -> Value) -> Self {
        let (bundle, tls) = tls(clients);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, bodies) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<Value>>>::default());
        let seen = bodies.clone();
        let service = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
            let seen = seen.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
                let reply = answer(&head, &body);
                seen.lock().unwrap().push(body);
                if reply.is_null() {
                    std::future::pending::<()>().await;
                }
                Ok::<_, Infallible>(hyper::Response::new(Full::new(Bytes::from(reply.to_string()))))
            }
        });
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, service) = (tls.accept(stream), service.clone());
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
                });
            }
        });
        Self { port, bundle, bodies, _runtime: runtime }
    }

    pub fn client_config(&self, path: &str) -> Value {
        json!({"url": format!("https://127.0.0.1:{}{path}", self.port), "caBundle": self.bundle})
    }

    /// The bodies that came since this was last asked.
    pub fn take_bodies(&self) -> Vec<Value> {
        std::mem::take(&mut self.bodies.lock().unwrap())
    }

    /// Makes the Service `default/remote` lead here. Endpoints may not name loopback, but a pod's status may.
    pub fn expose(&self, api: &Api) -> Value {
        let ports = json!([{"port": 443, "targetPort": "https"}]);
        let service = json!({"metadata": {"name": "remote"}, "spec": {"selector": {"app": "remote"}, "ports": ports}});
        api.create("/api/v1/namespaces/default/services", service);
        let container = json!({"name": "a", "image": "a", "ports": [{"name": "https", "containerPort": self.port}]});
        let pod =
            json!({"metadata": {"name": "remote", "labels": {"app": "remote"}}, "spec": {"containers": [container]}});
        let status = json!({"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]});
        api.patch(&format!("{}/status", api.create(crate::support::PODS, pod)), json!({"status": status}));
        json!({"namespace": "default", "name": "remote"})
    }
}

fn tls(clients: Option<&str>) -> (String, tokio_rustls::TlsAcceptor) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let (authority_key, key) = (rcgen::KeyPair::generate().unwrap(), rcgen::KeyPair::generate().unwrap());
    let bundle = base64::prelude::BASE64_STANDARD.encode(authority.self_signed(&authority_key).unwrap().pem());
    let own = rcgen::CertificateParams::new(["127.0.0.1".into(), "remote.default.svc".into()]).unwrap();
    let certificate = own.signed_by(&key, &rcgen::Issuer::new(authority, authority_key)).unwrap();
    #[expect(deprecated, reason = "the server uses ring too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = clients.map_or(WebPkiClientVerifier::no_client_auth(), |pem| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = config.with_client_cert_verifier(verifier).with_single_cert(vec![certificate.der().clone()], key);
    (bundle, Arc::new(config.unwrap()).into())
}
