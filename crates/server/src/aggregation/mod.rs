//! APIs that other servers provide.

use berth_api::Status;

use crate::Server;
use crate::request::Request;
use crate::response::Response;

/// A group version that an APIService sends elsewhere.
pub struct Aggregated {
    pub group: String,
    pub version: String,
    /// Its `APIResourceList`, or `None` while that cannot be had.
    pub resources: Option<serde_json::Value>,
}

pub async fn group_versions(_server: &Server) -> Vec<Aggregated> {
    Vec::new()
}

/// `None` if the path is not that of an aggregated API.
pub async fn proxy(_server: &Server, _path: &[&str], _request: &mut Request) -> Option<Result<Response, Status>> {
    None
}
