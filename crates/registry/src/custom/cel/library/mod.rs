//! The functions. Each part answers `None` to a name or to argument types that are not its own.

mod kubernetes;
mod lists;
mod standard;
mod strings;

use super::evaluate::Machine;
use super::{Outcome, Val, operators};
pub use lists::sorted;
pub use standard::spell;

pub fn names() -> impl Iterator<Item = &'static str> {
    [standard::NAMES, strings::NAMES, lists::NAMES, kubernetes::NAMES].into_iter().flat_map(str::split_whitespace)
}

pub fn exists(name: &str) -> bool {
    let is_operator = !name.starts_with(char::is_alphabetic);
    is_operator || names().any(|known| known == name) || name.strip_prefix("format.").is_some_and(kubernetes::is_format)
}

pub fn call(machine: &mut Machine, name: &str, arguments: &[Val]) -> Outcome {
    machine.charge_weight(weight_read(name, arguments))?;
    let outcome = operators::call(name, arguments)
        .or_else(|| standard::call(name, arguments))
        .or_else(|| strings::call(machine, name, arguments))
        .or_else(|| lists::call(machine, name, arguments))
        .or_else(|| kubernetes::call(machine, name, arguments));
    outcome.unwrap_or_else(|| {
        let types: Vec<_> = arguments.iter().map(Val::type_name).collect();
        Err(format!("no such overload: {name}({})", types.join(", ")))
    })
}

/// How much of its arguments a function reads. One that does more than read them once pays for that itself.
fn weight_read(name: &str, arguments: &[Val]) -> usize {
    match (name, arguments) {
        ("_[_]" | "_[?_]" | "_?._" | "startsWith" | "endsWith", [_, key]) | ("@in", [key, Val::Map(_)]) => key.weight(),
        ("_==_" | "_!=_", [one, other]) => one.weight().min(other.weight()),
        ("size", [Val::List(_) | Val::Map(_)]) => 0,
        ("dyn" | "type" | "hasValue" | "value" | "optional.of" | "first" | "last", _) => 0,
        _ => arguments.iter().map(Val::weight).sum(),
    }
}
