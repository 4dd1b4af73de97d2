//! Which objects a request selects.

use berth_api::{FieldSelector, Key, Object, Query, Reason, Status};
use serde_json::Value;

use crate::limits::MAX_SELECTOR_BYTES;
use crate::request::Request;
use crate::route::Target;

/// The store answers the query from object headers. A custom resource's own selectable fields are not in those.
pub struct Selection {
    pub query: Query,
    content: Vec<Term>,
}

struct Term {
    path: String,
    equal: bool,
    value: String,
}

impl Selection {
    pub fn of(target: &Target, request: &Request) -> Result<Self, Status> {
        let Key { resource, namespace, name } = target.key.clone();
        let selectable = target.kind.custom.as_ref().map_or(&[][..], |custom| &custom.selectable);
        let (mut content, mut rest) = (Vec::new(), Vec::new());
        for text in terms(selector(request, "fieldSelector")?) {
            match Term::parse(text).filter(|term| selectable.iter().any(|path| *path == term.path)) {
                Some(term) => content.push(term),
                None => rest.push(text),
            }
        }
        let fields = FieldSelector::parse(&target.kind.resource, &rest.join(","));
        let fields = fields.map_err(|why| Reason::BadRequest.because(why))?;
        let fields = if name.is_empty() { fields } else { fields.and_name(&name) };
        selector(request, "labelSelector")?;
        let labels = request.parsed("labelSelector")?.unwrap_or_default();
        Ok(Self { query: Query { resource, namespace, labels, fields }, content })
    }

    pub fn reads_content(&self) -> bool {
        !self.content.is_empty()
    }

    /// `object` is in the version that the client asked for.
    pub fn matches_content(&self, object: &Object) -> bool {
        if self.content.is_empty() {
            return true;
        }
        let object = object.value();
        self.content.iter().all(|term| term.holds(&object))
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (path, value) = text.split_once('=')?;
        let (path, equal) = path.strip_suffix('!').map_or((path, true), |path| (path, false));
        let mut characters = value.strip_prefix('=').filter(|_| equal).unwrap_or(value).chars();
        let unescaped =
            std::iter::from_fn(|| characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) }));
        Some(Self { path: path.into(), equal, value: unescaped.collect() })
    }

    fn holds(&self, object: &Value) -> bool {
        let is_same = match self.path.split('.').fold(object, |value, field| &value[field]) {
            Value::Null => self.value.is_empty(),
            Value::String(text) => *text == self.value,
            other => self.value.parse::<Value>().is_ok_and(|value| value == *other),
        };
        is_same == self.equal
    }
}

/// Splits at the commas that have no backslash.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    text.split(move |c| {
        let splits = c == ',' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        splits
    })
}

fn selector<'a>(request: &'a Request, name: &str) -> Result<&'a str, Status> {
    let text = Some(request.text(name)).filter(|text| text.len() <= MAX_SELECTOR_BYTES);
    text.ok_or_else(|| {
        Reason::BadRequest.because(format!("{name} is longer than the limit of {MAX_SELECTOR_BYTES} bytes"))
    })
}
