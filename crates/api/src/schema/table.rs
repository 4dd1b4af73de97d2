//! Loads `table.txt`. A line that starts with a space is a field of the message above it:
//!
//! ```text
//! MESSAGE [kind=API_VERSION/KIND] [atomic]
//!  JSON_NAME PROTOBUF_NUMBERS SHAPE [FLAG...]
//! ```

use std::sync::{LazyLock, OnceLock};

pub struct Message {
    /// The OpenAPI name, less `io.k8s.`.
    pub name: &'static str,
    /// The API version and kind, for a top-level type.
    pub kind: Option<(&'static str, &'static str)>,
    /// Fields that it does not list are left as they are.
    pub is_open: bool,
    /// It has one owner, whatever it holds.
    pub atomic: bool,
    lines: &'static str,
    /// Parsed on first use: most clusters never touch most types.
    fields: OnceLock<Vec<Field>>,
}

pub struct Field {
    pub name: &'static str,
    /// More than one where protobuf nests a struct that JSON inlines.
    pub numbers: Vec<u64>,
    pub shape: Shape,
    pub required: bool,
    /// Written out even when it was not given.
    pub always: bool,
    /// Zero differs from absent, as in `replicas: 0`.
    pub keeps_zero: bool,
    /// A strategic patch merges this list, by `merge_key` if its items are objects.
    pub merges: bool,
    pub merge_key: Option<&'static str>,
    pub retains_keys: bool,
    pub list: ListType,
    /// Overrides what the field's type says.
    pub atomic: Option<bool>,
}

/// How the items of a list are told apart in an apply.
#[derive(PartialEq)]
pub enum ListType {
    Atomic,
    Set,
    /// By these fields, separated by commas.
    Keyed(&'static str),
}

pub enum Shape {
    String,
    Bool,
    Int32,
    Int64,
    Double,
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// Any JSON.
    Json,
    /// One of several JSON forms of a schema.
    Union,
    Message(MessageId),
    List(Box<Shape>),
    Map(Box<Shape>),
}

#[derive(Clone, Copy)]
pub struct MessageId(usize);

impl MessageId {
    pub fn get(self) -> &'static Message {
        &MESSAGES[self.0]
    }
}

/// Sorted by name, as the generator writes them.
static MESSAGES: LazyLock<Vec<Message>> = LazyLock::new(|| {
    let mut messages = Vec::new();
    let mut rest = include_str!("table.txt");
    while let Some((header, below)) = rest.split_once('\n') {
        let length = below.split_inclusive('\n').take_while(|line| line.starts_with(' ')).map(str::len).sum();
        let lines;
        (lines, rest) = below.split_at(length);
        if let Some(name) = header.split(' ').next().filter(|name| *name != "#") {
            let kind = header.split(' ').find_map(|word| word.strip_prefix("kind=")?.rsplit_once('/'));
            let atomic = header.ends_with(" atomic");
            messages.push(Message { name, kind, is_open: false, atomic, lines, fields: OnceLock::new() });
        }
    }
    messages
});

/// What all custom resources have in common. The rest is up to their definitions.
pub fn custom() -> &'static Message {
    static CUSTOM: Message = Message {
        name: "CustomResource",
        kind: None,
        is_open: true,
        atomic: false,
        lines: " metadata 1 apimachinery.pkg.apis.meta.v1.ObjectMeta always",
        fields: OnceLock::new(),
    };
    &CUSTOM
}

pub fn all() -> &'static [Message] {
    &MESSAGES
}

pub fn named(name: &str) -> Option<&'static Message> {
    id_of(name).map(MessageId::get)
}

pub fn of_kind(api_version: &str, kind: &str) -> Option<&'static Message> {
    MESSAGES.iter().find(|message| message.kind == Some((api_version, kind)))
}

fn id_of(name: &str) -> Option<MessageId> {
    MESSAGES.binary_search_by(|message| message.name.cmp(name)).ok().map(MessageId)
}

impl Message {
    /// Sorted by name.
    pub fn fields(&self) -> &[Field] {
        self.fields.get_or_init(|| {
            let mut fields: Vec<_> = self.lines.lines().filter_map(parse_field).collect();
            fields.sort_by_key(|field| field.name);
            fields
        })
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        let fields = self.fields();
        fields.binary_search_by(|field| field.name.cmp(name)).ok().map(|index| &fields[index])
    }
}

impl Shape {
    /// The message that this is, or is a list or map of.
    pub fn message(&self) -> Option<&'static Message> {
        match self {
            Self::Message(message) => Some(message.get()),
            Self::List(element) | Self::Map(element) => element.message(),
            _ => None,
        }
    }
}

fn parse_field(line: &'static str) -> Option<Field> {
    let mut words = line.split_whitespace();
    let (name, numbers, shape) = (words.next()?, words.next()?, words.next()?);
    let has = |flag| words.clone().any(|word| word == flag);
    Some(Field {
        name,
        numbers: numbers.split('.').filter_map(|number| number.parse().ok()).collect(),
        shape: parse_shape(shape)?,
        required: has("required"),
        always: has("always"),
        keeps_zero: has("zero") || has("always"),
        merges: has("merge"),
        merge_key: words.clone().find_map(|word| word.strip_prefix("mergeKey=")),
        retains_keys: has("retainKeys"),
        list: match words.clone().find_map(|word| word.strip_prefix("listKeys=")) {
            Some(keys) => ListType::Keyed(keys),
            None if has("list=set") => ListType::Set,
            None => ListType::Atomic,
        },
        atomic: (has("atomic") || has("granular")).then(|| has("atomic")),
    })
}

fn parse_shape(word: &str) -> Option<Shape> {
    Some(match word {
        "string" => Shape::String,
        "bool" => Shape::Bool,
        "int32" => Shape::Int32,
        "int64" => Shape::Int64,
        "double" => Shape::Double,
        "bytes" => Shape::Bytes,
        "time" => Shape::Time,
        "microtime" => Shape::MicroTime,
        "quantity" => Shape::Quantity,
        "intorstring" => Shape::IntOrString,
        "json" => Shape::Json,
        "union" => Shape::Union,
        _ => match word.split_at_checked(2)? {
            ("[]", element) => Shape::List(Box::new(parse_shape(element)?)),
            ("{}", element) => Shape::Map(Box::new(parse_shape(element)?)),
            _ => Shape::Message(id_of(word)?),
        },
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_line_of_the_table_is_understood() {
        assert!(super::of_kind("v1", "Pod").unwrap().field("spec").is_some());
        for message in super::all() {
            assert_eq!(message.fields().len(), message.lines.lines().count(), "{}", message.name);
        }
    }
}
