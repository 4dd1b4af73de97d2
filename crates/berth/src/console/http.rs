//! The console's HTTP server: what is let in, and how answers are sent.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use berth_api::{Reason, Status};
use berth_console::{Gate, HEADERS, asset, is_own_origin};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use super::answers::{Answers, Query};

const JSON: &str = "application/json";

struct Site {
    gate: Arc<Mutex<Gate>>,
    answers: Answers,
}

pub async fn serve(listener: TcpListener, gate: Arc<Mutex<Gate>>, answers: Answers) {
    let site = Arc::new(Site { gate, answers });
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely out of descriptors, which closing connections will free.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let site = site.clone();
        let service = service_fn(move |request| site.clone().respond(request));
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}

impl Site {
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let (code, (media_type, body)) = match self.route(&request.map(drop)).await {
            Ok(answer) => (200, answer),
            Err(status) => (status.reason.code(), (JSON, json!({"error": status.message}).to_string().into())),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        for (name, value) in HEADERS.into_iter().chain([("content-type", media_type)]) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Ok(response)
    }

    async fn route(&self, request: &Request<()>) -> Result<(&'static str, Bytes), Status> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        if !is_own_origin(header(HOST).unwrap_or_default(), header(ORIGIN)) {
            return Err(Reason::Forbidden.because("the console answers only its own page, at 127.0.0.1 or localhost"));
        }
        let secret = header(AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
        let path = request.uri().path();
        match (request.method(), path.strip_prefix("/api/")) {
            (&Method::POST, _) if path == "/session" => Ok((JSON, self.start_session(secret)?)),
            (&Method::GET, Some(name)) if self.gate.lock().admits(secret) => {
                let query = Query::parse(request.uri().query().unwrap_or_default());
                Ok((JSON, self.answers.to(name, query).await?))
            }
            (&Method::GET, Some(_)) => Err(Reason::Unauthorized.because("open a link that berth console printed")),
            (&Method::GET, None) => {
                let (media_type, content) = asset(path).ok_or_else(|| Reason::NotFound.because("no such page"))?;
                Ok((media_type, content.into()))
            }
            _ => Err(Reason::MethodNotAllowed.because("the console is read-only")),
        }
    }

    fn start_session(&self, link: &str) -> Result<Bytes, Status> {
        let session = super::secret().map_err(|error| Reason::InternalError.because(error.to_string()))?;
        if !self.gate.lock().exchange(link, &session) {
            return Err(Reason::Unauthorized.because("this link was used already, or is not the latest"));
        }
        Ok(json!({"session": session}).to_string().into())
    }
}
