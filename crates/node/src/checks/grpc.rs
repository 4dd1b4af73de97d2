//! A client of gRPC's health checking protocol.

use berth_api::network::authority;
use hyper::http::uri::PathAndQuery;
use tonic::client::Grpc;
use tonic::transport::Endpoint;
use tonic::{Request, Response};
use tonic_prost::ProstCodec;

const METHOD: &str = "/grpc.health.v1.Health/Check";

#[derive(prost::Message)]
struct Question {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(prost::Message)]
struct Answer {
    #[prost(int32, tag = "1")]
    status: i32,
}

pub async fn check(host: &str, port: u16, service: &str) -> Result<(), String> {
    let authority = authority(host, port);
    let unreachable = |error: tonic::transport::Error| format!("cannot connect to {authority}: {error}");
    let endpoint = Endpoint::from_shared(format!("http://{authority}")).map_err(unreachable)?;
    let mut client = Grpc::new(endpoint.connect().await.map_err(unreachable)?);
    client.ready().await.map_err(unreachable)?;
    let question = Request::new(Question { service: service.into() });
    let answer: Result<Response<Answer>, _> =
        client.unary(question, PathAndQuery::from_static(METHOD), ProstCodec::default()).await;
    let refused =
        |status: tonic::Status| format!("the health call failed with {:?}: {}", status.code(), status.message());
    match answer.map_err(refused)?.into_inner().status {
        1 => Ok(()),
        2 => Err("service unhealthy (responded with \"NOT_SERVING\")".into()),
        _ => Err("service unhealthy (responded with \"UNKNOWN\")".into()),
    }
}
