//! Cuts a file into pieces that parse by themselves. A cluster's List is too large to parse as one tree.

use std::borrow::Cow;

use berth_api::JsonExt;
use berth_api::codec::yaml;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::parallel;

/// Smaller documents are parsed whole, so that their items can share anchors.
const WHOLE_BYTES: usize = 256 << 10;

pub enum Entry {
    Object(Value),
    /// A typed List, such as a PodList. It shows that its kind was captured, even when it is empty.
    Listed(TypeMeta),
    Unreadable(String),
}

#[derive(Clone, Default)]
pub struct TypeMeta {
    pub api_version: String,
    pub kind: String,
}

/// Passes each entry through `convert` as soon as it is parsed, so that few trees are in memory at once.
pub fn read<T: Send>(bytes: &[u8], convert: impl Fn(Entry) -> T + Sync) -> Vec<T> {
    let parse = |piece: &Piece| piece.entries().into_iter().map(&convert).collect::<Vec<_>>();
    let text = (bytes.len() > WHOLE_BYTES).then(|| decode(bytes)).flatten();
    let pieces = match &text {
        Some(text) => cut_json(text).unwrap_or_else(|| cut_yaml(text)),
        None => vec![Piece::Documents(bytes.into(), 0)],
    };
    parallel::map(&pieces, parse).into_iter().flatten().collect()
}

enum Piece<'a> {
    /// With the number of lines before them.
    Documents(Cow<'a, [u8]>, usize),
    /// One item of a List, as a YAML sequence.
    YamlItem(&'a str, usize, TypeMeta),
    JsonItem(&'a RawValue, TypeMeta),
    Listed(TypeMeta),
}

impl Piece<'_> {
    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        let plain = TypeMeta::default();
        let (documents, lines_before, list) = match self {
            Self::Documents(bytes, lines_before) => (yaml::each_document(bytes), *lines_before, &plain),
            Self::YamlItem(text, lines_before, list) => (yaml::each_document(text.as_bytes()), *lines_before, list),
            Self::JsonItem(raw, list) => (vec![serde_json::from_str(raw.get()).map_err(|e| e.to_string())], 0, list),
            Self::Listed(list) => return Vec::from_iter((!list.kind.is_empty()).then(|| Entry::Listed(list.clone()))),
        };
        for document in documents {
            match document {
                Ok(document) => open(document, list, &mut entries),
                Err(problem) => entries.push(Entry::Unreadable(renumber(problem, lines_before))),
            }
        }
        entries
    }
}

fn renumber(problem: String, lines_before: usize) -> String {
    let shifted = problem
        .strip_prefix("line ")
        .and_then(|rest| rest.split_once(':'))
        .and_then(|(line, what)| Some(format!("line {}:{what}", line.parse::<usize>().ok()? + lines_before)));
    shifted.unwrap_or(problem)
}

/// The items of a typed List may leave out what they are.
fn open(mut document: Value, list: &TypeMeta, entries: &mut Vec<Entry>) {
    if let Value::Array(items) = document {
        return items.into_iter().for_each(|item| open(item, list, entries));
    }
    let has_items = document.get("items").is_some_and(|items| items.is_array() || items.is_null());
    if let Some(inner) = item_type(document["apiVersion"].text(), document["kind"].text()).filter(|_| has_items) {
        entries.extend(Piece::Listed(inner.clone()).entries());
        return document.items_in("items").iter_mut().for_each(|item| open(item.take(), &inner, entries));
    }
    if !list.kind.is_empty() {
        document.or_set("kind", list.kind.as_str());
        document.or_set("apiVersion", list.api_version.as_str());
    }
    entries.push(Entry::Object(document));
}

fn item_type(api_version: &str, list_kind: &str) -> Option<TypeMeta> {
    Some(TypeMeta { api_version: api_version.into(), kind: list_kind.strip_suffix("List")?.into() })
}

/// PowerShell redirects into UTF-16.
fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).collect::<Result<String, _>>().ok()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes).map(Cow::Owned),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(Cow::Borrowed),
    }
}

fn cut_json(text: &str) -> Option<Vec<Piece<'_>>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a> {
        #[serde(default)]
        api_version: String,
        kind: String,
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let mut pieces = Vec::new();
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.ok()?;
        let list = serde_json::from_str::<List>(document.get()).ok();
        let list = list.and_then(|list| Some((item_type(&list.api_version, &list.kind)?, list.items)));
        let items = || serde_json::from_str(document.get()).unwrap_or_else(|_| vec![document]);
        let (list, items) = list.unwrap_or_else(|| (TypeMeta::default(), items()));
        pieces.extend(items.into_iter().map(|item| Piece::JsonItem(item, list.clone())));
        pieces.push(Piece::Listed(list));
    }
    Some(pieces)
}

/// A part of a text, with the number of lines before it.
type Span<'a> = (&'a str, usize);

/// Cuts before each line for which `starts` holds.
fn split<'a>((text, lines_before): Span<'a>, mut starts: impl FnMut(&str) -> bool) -> Vec<Span<'a>> {
    let (mut spans, mut start, mut end) = (Vec::new(), (0, 0), 0);
    for (number, line) in text.split_inclusive('\n').enumerate() {
        if starts(line) && end > 0 {
            spans.push((&text[start.0..end], lines_before + start.1));
            start = (end, number);
        }
        end += line.len();
    }
    spans.push((&text[start.0..], lines_before + start.1));
    spans
}

fn cut_yaml(text: &str) -> Vec<Piece<'_>> {
    let documents = split((text, 0), |line| line.strip_prefix("---").is_some_and(|rest| !rest.starts_with('-')));
    let whole = |(text, lines_before): Span<'_>| vec![Piece::Documents(text.as_bytes().to_vec().into(), lines_before)];
    documents.into_iter().flat_map(|document| cut_list(document).unwrap_or_else(|| whole(document))).collect()
}

fn cut_list(document: Span<'_>) -> Option<Vec<Piece<'_>>> {
    let fields = split(document, |line| line.starts_with(char::is_alphabetic));
    let is_items = |(field, _): &Span| field.lines().next().is_some_and(|line| line.trim_end() == "items:");
    let (lists, rest): (Vec<_>, Vec<_>) = fields.into_iter().partition(is_items);
    let [items] = lists[..] else { return None };
    let margin =
        items.0.lines().skip(1).find_map(|line| line.split_once('-').filter(|(it, _)| it.trim().is_empty()))?.0;
    let rest: String = rest.into_iter().map(|(field, _)| field).collect();
    let header = yaml::documents(rest.as_bytes()).ok()?.pop()?;
    let list = item_type(header["apiVersion"].text(), header["kind"].text())?;
    let items = split(items, |line| line.strip_prefix(margin).is_some_and(|rest| rest.starts_with('-')));
    let items = items.into_iter().skip(1).map(|(text, lines_before)| Piece::YamlItem(text, lines_before, list.clone()));
    Some(items.chain([Piece::Listed(list.clone())]).collect()).filter(|_| document.0.len() > WHOLE_BYTES)
}
