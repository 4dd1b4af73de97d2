//! Choosing a format from the `Accept` header.

use berth_api::{Reason, Status};
use berth_registry::Include;
use hyper::header::ACCEPT;

use super::{Form, Format, META_V1, META_V1BETA1, Media, PARTIAL, PROTOBUF, YAML};
use crate::request::Request;
use crate::route::Target;

/// One media type that the client accepts, with its parameters.
pub struct Offer<'a>(&'a str);

impl Offer<'_> {
    pub fn media_type(&self) -> &str {
        self.0.split(';').next().unwrap_or_default().trim()
    }

    /// Empty if absent.
    pub fn parameter(&self, name: &str) -> &str {
        let mut pairs = self.0.split(';').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim().trim_matches('"'))
    }

    pub fn media(&self) -> Option<Media> {
        match self.media_type() {
            "" | "*/*" | "application/*" | "application/json" => Some(Media::Json),
            YAML => Some(Media::Yaml),
            PROTOBUF => Some(Media::Protobuf),
            _ => None,
        }
    }

    /// Quality first; then a named type beats a wildcard.
    fn rank(&self) -> (u16, bool) {
        ((self.parameter("q").parse::<f32>().unwrap_or(1.0) * 1000.0) as u16, !self.media_type().contains('*'))
    }

    fn form(&self, verb: &str, include: Include) -> Option<Form> {
        let api_version = match (self.parameter("g"), self.parameter("v")) {
            ("meta.k8s.io", "v1") => Some(META_V1),
            ("meta.k8s.io", "v1beta1") => Some(META_V1BETA1),
            _ => None,
        };
        match (self.parameter("as"), verb) {
            ("", _) => Some(Form::Whole),
            ("Table", _) => Some(Form::Table(api_version?, include)),
            ("PartialObjectMetadataList", "list" | "deletecollection") => api_version.map(Form::Metadata),
            (PARTIAL, verb) if verb != "list" => api_version.map(Form::Metadata),
            _ => None,
        }
    }
}

/// The best first. A request that says nothing accepts anything.
pub fn offers(request: &Request) -> Vec<Offer<'_>> {
    let headers = request.head.headers.get_all(ACCEPT).iter().filter_map(|header| header.to_str().ok());
    let mut offers: Vec<_> = headers.flat_map(|header| header.split(',')).map(Offer).collect();
    match offers.len() {
        0 => offers.push(Offer("*/*")),
        _ => offers.sort_by_cached_key(|offer| std::cmp::Reverse(offer.rank())),
    }
    offers
}

impl Media {
    /// For errors and discovery, which are sent whatever the client accepts.
    pub fn preferred(request: &Request) -> Self {
        let plain = offers(request).iter().filter(|offer| offer.parameter("as").is_empty()).find_map(Offer::media);
        plain.unwrap_or(Self::Json).prettied(request)
    }

    fn prettied(self, request: &Request) -> Self {
        if self == Self::Json && matches!(request.text("pretty"), "true" | "True" | "1") {
            Self::PrettyJson
        } else {
            self
        }
    }
}

impl Format {
    /// The first acceptable format that the server can give.
    pub fn negotiate(target: &Target, verb: &str, request: &Request) -> Result<Self, Status> {
        let has_protobuf = target.kind.custom.is_none() || target.subresource == "scale";
        if !has_protobuf && matches!(verb, "create" | "update") && request.content_type() == PROTOBUF {
            return Err(
                Reason::UnsupportedMediaType.because("custom resources have no protobuf form; send JSON or YAML")
            );
        }
        let include = match request.text("includeObject") {
            "None" => Include::Nothing,
            "Object" => Include::Object,
            "" | "Metadata" => Include::Metadata,
            other => {
                let message = format!("includeObject must be Metadata, Object or None, not {other:?}");
                return Err(Reason::BadRequest.because(message));
            }
        };
        let format = |offer: &Offer| match (offer.media()?, offer.form(verb, include)?) {
            (Media::Protobuf, Form::Table(..)) => None,
            (_, Form::Table(..)) if target.kind.is_review => None,
            (Media::Protobuf, Form::Whole) if !has_protobuf => None,
            (Media::Yaml, _) if verb == "watch" => None,
            (media, form) if verb == "watch" => Some(Self { media, form }),
            (media, form) => Some(Self { media: media.prettied(request), form }),
        };
        offers(request).iter().find_map(format).ok_or_else(|| {
            Reason::NotAcceptable.because("nothing in the Accept header can be given here; accept application/json")
        })
    }
}
