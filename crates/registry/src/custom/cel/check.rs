//! Finds the mistakes that show without evaluating. Where a type cannot be told, it lets the expression pass.

use super::evaluate::TYPE_NAMES;
use super::syntax::{Expr, Purpose};
use super::{Program, REQUEST_COST, Val, library, operators};
use crate::custom::pattern;
use crate::custom::schema::Schema;

/// Fewer than a request can hold, so that no rule is refused which Kubernetes would take.
const UNBOUNDED_ITEMS: f64 = 5_000.0;

/// A name that an expression may use, with its schema if it has one.
pub type Declared<'a> = (&'a str, Option<&'a Schema>);

#[derive(Clone, Copy)]
enum Type<'a> {
    Unknown,
    Named(&'static str),
    Described(&'a Schema),
}

impl<'a> Type<'a> {
    fn of(schema: Option<&'a Schema>) -> Self {
        schema.map_or(Self::Unknown, Self::Described)
    }

    fn name(self) -> Option<&'static str> {
        match self {
            Self::Named(name) => Some(name).filter(|name| *name != "null_type"),
            Self::Described(schema) if !schema.int_or_string => match schema.type_name.as_str() {
                "boolean" => Some("bool"),
                "integer" => Some("int"),
                "number" => Some("double"),
                "string" if schema.format.is_empty() => Some("string"),
                "array" => Some("list"),
                "object" => Some("map"),
                _ => None,
            },
            _ => None,
        }
    }
}

struct Checker<'a> {
    names: Vec<(&'a str, Type<'a>)>,
    /// How often the current expression can run.
    turns: f64,
}

impl Program {
    /// `result` is the name of the type that it must have, or empty for any.
    pub fn check(&self, declared: &[Declared], result: &str) -> Result<(), String> {
        let names = declared.iter().map(|(name, schema)| (*name, Type::of(*schema))).collect();
        match (Checker { names, turns: 1.0 }).check(&self.0)?.name() {
            Some(found) if !result.is_empty() && found != result => {
                Err(format!("must evaluate to a {result}, not a {found}"))
            }
            _ => Ok(()),
        }
    }
}

impl<'a> Checker<'a> {
    fn check(&mut self, expr: &'a Expr) -> Result<Type<'a>, String> {
        Ok(match expr {
            Expr::Literal(value) => Type::Named(value.type_name()),
            Expr::Name(name) => match self.names.iter().rfind(|(known, _)| known == name) {
                Some((_, found)) => *found,
                None if TYPE_NAMES.contains(&name.as_str()) => Type::Unknown,
                None => return Err(format!("undeclared reference to '{name}'")),
            },
            Expr::Select(operand, name) => field(self.check(operand)?, name)?,
            Expr::Has(operand, name) => field(self.check(operand)?, name).map(|_| Type::Named("bool"))?,
            Expr::Call(name, _) if !library::exists(name) => return Err(format!("undeclared reference to '{name}'")),
            Expr::Call(name, arguments) => {
                if let ("matches" | "find" | "findAll", [_, Expr::Literal(Val::Text(source)), ..]) =
                    (name.as_str(), &arguments[..])
                {
                    pattern::check(source).map_err(|why| format!("invalid {name} argument: {why}"))?;
                }
                let mut types = Vec::new();
                for argument in arguments {
                    types.push(self.check(argument)?);
                }
                call(name, &types)?
            }
            Expr::Loop(it) => {
                let (range, outer) = (self.check(&it.range)?, (self.names.len(), self.turns));
                let schema = if let Type::Described(schema) = range { Some(schema) } else { None };
                let item = Type::of(schema.and_then(|it| it.items.as_deref()).filter(|_| it.names.len() == 1));
                self.names.extend(it.names.iter().map(|name| (name.as_str(), item)));
                if let Some(schema) = schema.filter(|it| it.items.is_some() || it.additional.is_some()) {
                    let most = schema.bound("maxItems").or(schema.bound("maxProperties"));
                    self.turns *= most.and_then(|most| most.as_f64()).unwrap_or(UNBOUNDED_ITEMS);
                }
                if self.turns > REQUEST_COST as f64 {
                    return Err(
                        "estimated rule cost exceeds budget; add maxItems or maxProperties to what it loops over"
                            .into(),
                    );
                }
                it.filter.iter().chain([&it.body]).try_for_each(|part| self.check(part).map(drop))?;
                self.names.truncate(outer.0);
                self.turns = outer.1;
                let is_test = matches!(it.purpose, Purpose::All | Purpose::Exists | Purpose::ExistsOne);
                if is_test { Type::Named("bool") } else { Type::Unknown }
            }
            Expr::List(_) | Expr::Map(_) => {
                expr.children().into_iter().try_for_each(|child| self.check(child).map(drop))?;
                Type::Unknown
            }
        })
    }
}

fn field<'a>(parent: Type<'a>, name: &str) -> Result<Type<'a>, String> {
    let Type::Described(schema) = parent else { return Ok(Type::Unknown) };
    match schema.properties.get(name).or_else(|| schema.child(&operators::unescape(name))) {
        _ if schema.is_resource && ["apiVersion", "kind", "metadata"].contains(&name) => Ok(Type::Unknown),
        Some(child) => Ok(Type::Described(child)),
        None if schema.type_name.is_empty() => Ok(Type::Unknown),
        None => Err(format!("undefined field '{name}'")),
    }
}

fn call<'a>(name: &str, arguments: &[Type<'a>]) -> Result<Type<'a>, String> {
    let is_comparison = ["_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_"].contains(&name);
    let is_number = |name: &str| ["int", "uint", "double"].contains(&name);
    if let [one, other] = arguments
        && let Some((one, other)) = one.name().zip(other.name()).filter(|_| is_comparison || name == "_+_")
        && one != other
        && !(name.contains(['<', '>']) && is_number(one) && is_number(other))
    {
        return Err(format!("found no matching overload for '{name}' applied to '({one}, {other})'"));
    }
    let (wanted, operands) = match name {
        "_&&_" | "_||_" | "!_" => ("bool", arguments),
        "_?_:_" => ("bool", arguments.get(..1).unwrap_or_default()),
        "contains" | "endsWith" | "matches" | "startsWith" => ("string", arguments),
        _ => ("", &[][..]),
    };
    if let Some(found) = operands.iter().filter_map(|operand| operand.name()).find(|found| *found != wanted) {
        return Err(format!("found no matching overload for '{name}': it takes a {wanted}, not a {found}"));
    }
    Ok(match (name, arguments) {
        _ if is_comparison => Type::Named("bool"),
        ("_&&_" | "_||_" | "!_" | "@in" | "matches" | "startsWith" | "endsWith", _) => Type::Named("bool"),
        ("size" | "int", _) => Type::Named("int"),
        ("string", _) => Type::Named("string"),
        ("_[_]", [Type::Described(schema), _]) => Type::of(schema.items.as_deref().or(schema.additional.as_deref())),
        ("_+_", [one, _]) => one.name().map_or(Type::Unknown, Type::Named),
        _ => Type::Unknown,
    })
}
