//! Walks an expression, paying for each step.

use std::collections::BTreeMap;

use regex::Regex;
use smol_str::SmolStr;

use super::syntax::{Expr, Loop, Purpose};
use super::{Outcome, Scope, Val, library, operators};

pub const TYPE_NAMES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];
const WEIGHT_PER_COST: usize = 32;

/// By source, and by the alphabet that each was compiled for.
pub type Patterns = BTreeMap<(SmolStr, Option<String>), Regex>;

pub struct Machine<'a> {
    pub scope: &'a Scope<'a>,
    pub cost_left: u64,
    pub patterns: Patterns,
    locals: Vec<(&'a str, Val)>,
}

impl<'a> Machine<'a> {
    pub fn new(scope: &'a Scope<'a>, cost_left: u64) -> Self {
        Self { scope, cost_left, patterns: BTreeMap::new(), locals: Vec::new() }
    }

    /// Once this has failed it always does, so no operator can absorb the error and carry on.
    pub fn charge(&mut self, cost: usize) -> Result<(), String> {
        self.cost_left = self.cost_left.saturating_sub(cost as u64);
        if self.cost_left == 0 { Err("operation cancelled: actual cost limit exceeded".into()) } else { Ok(()) }
    }

    /// Pays for reading or writing values that weigh this much.
    pub fn charge_weight(&mut self, weight: usize) -> Result<(), String> {
        self.charge(weight / WEIGHT_PER_COST)
    }

    pub fn evaluate(&mut self, expr: &'a Expr) -> Outcome {
        self.charge(1)?;
        match expr {
            Expr::Literal(value) => Ok(value.clone()),
            Expr::Name(name) => self.read(name),
            Expr::Select(operand, field) => operators::select(&self.evaluate(operand)?, field),
            Expr::Has(operand, field) => operators::has(&self.evaluate(operand)?, field),
            Expr::List(items) => self.list(items),
            Expr::Map(entries) => self.map(entries),
            Expr::Call(name, arguments) => self.call(name, arguments),
            Expr::Loop(it) => self.run(it),
        }
    }

    fn read(&self, name: &SmolStr) -> Outcome {
        let local = self.locals.iter().rfind(|(known, _)| known == name).map(|(_, value)| Ok(value.clone()));
        let global = || self.scope.names.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        local.or_else(global).unwrap_or_else(|| match TYPE_NAMES.contains(&name.as_str()) {
            true => Ok(Val::Named("type", name.clone())),
            false => Err(format!("no such attribute: {name}")),
        })
    }

    fn element(&mut self, expr: &'a Expr, is_optional: bool) -> Result<Option<Val>, String> {
        match self.evaluate(expr)? {
            Val::Optional(optional) if is_optional => Ok(optional.inner.first().cloned()),
            value => Ok(Some(value)),
        }
    }

    fn list(&mut self, items: &'a [(Expr, bool)]) -> Outcome {
        let mut values = Vec::new();
        for (item, is_optional) in items {
            values.extend(self.element(item, *is_optional)?);
        }
        Val::list(values)
    }

    fn map(&mut self, entries: &'a [(Expr, Expr, bool)]) -> Outcome {
        let mut map = BTreeMap::new();
        for (key, value, is_optional) in entries {
            let key = self.evaluate(key)?;
            self.charge_weight(key.weight())?;
            let key = key.key()?;
            map.extend(self.element(value, *is_optional)?.map(|value| (key, value)));
        }
        Val::map(map)
    }

    fn test(&mut self, expr: &'a Expr) -> Result<bool, String> {
        self.evaluate(expr)?.truth()
    }

    fn call(&mut self, name: &str, arguments: &'a [Expr]) -> Outcome {
        match (name, arguments) {
            ("_&&_" | "_||_", [left, right]) => {
                let decisive = name == "_||_";
                match self.test(left) {
                    Ok(flag) if flag == decisive => Ok(flag),
                    left => self.test(right).and_then(|right| if right == decisive { Ok(right) } else { left }),
                }
                .map(Val::Bool)
            }
            ("_?_:_", [condition, yes, no]) => {
                self.test(condition).and_then(|flag| self.evaluate(if flag { yes } else { no }))
            }
            ("or" | "orValue", [optional, fallback]) => match self.evaluate(optional)? {
                Val::Optional(it) if it.inner.is_empty() => self.evaluate(fallback),
                Val::Optional(it) if name == "orValue" => Ok(it.inner[0].clone()),
                other => Ok(other),
            },
            _ => {
                let mut values = Vec::with_capacity(arguments.len());
                for argument in arguments {
                    values.push(self.evaluate(argument)?);
                }
                library::call(self, name, &values)
            }
        }
    }

    /// The body's value for one item, or `None` if the filter drops it.
    fn turn(&mut self, it: &'a Loop, values: [Val; 2]) -> Result<Option<Val>, String> {
        let outer = self.locals.len();
        self.locals.extend(it.names.iter().map(SmolStr::as_str).zip(values));
        let outcome = match it.filter.as_ref().map_or(Ok(true), |filter| self.test(filter)) {
            Ok(true) => self.evaluate(&it.body).map(Some),
            other => other.map(|_| None),
        };
        self.locals.truncate(outer);
        outcome
    }

    fn run(&mut self, it: &'a Loop) -> Outcome {
        let range = self.evaluate(&it.range)?;
        let is_over_optional = matches!(it.purpose, Purpose::OptionalMap | Purpose::OptionalFlatMap);
        let mut results = Vec::new();
        let mut failure = None;
        for (key, value) in entries(&range, is_over_optional)? {
            let first = if it.names.len() == 1 && !matches!(range, Val::Map(_)) { value.clone() } else { key.clone() };
            let outcome = self.turn(it, [first, value.clone()]);
            if !matches!(it.purpose, Purpose::All | Purpose::Exists) {
                let label = if it.purpose == Purpose::SortBy { value.clone() } else { key };
                results.extend(outcome?.map(|result| (label, result)));
                continue;
            }
            // As with && and ||, a decisive item outweighs an error in another.
            match outcome.and_then(|result| result.unwrap_or(Val::Null).truth()) {
                Ok(flag) if flag == (it.purpose == Purpose::Exists) => return Ok(flag.into()),
                Ok(_) => {}
                Err(error) if self.cost_left == 0 => return Err(error),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or_else(|| self.gather(it.purpose, results), Err)
    }

    fn gather(&mut self, purpose: Purpose, results: Vec<(Val, Val)>) -> Outcome {
        if matches!(purpose, Purpose::Map | Purpose::MapEntries | Purpose::SortBy) {
            self.charge_weight(results.iter().map(|(label, result)| label.weight() + result.weight()).sum())?;
        }
        let mut values = results.iter().map(|(_, result)| result.clone());
        match purpose {
            Purpose::All | Purpose::Exists => Ok((purpose == Purpose::All).into()),
            Purpose::ExistsOne => {
                Ok((values.try_fold(0, |count, it| it.truth().map(|it| count + usize::from(it)))? == 1).into())
            }
            Purpose::List => Val::list(values),
            Purpose::OptionalMap => Val::optional(values.next()),
            Purpose::OptionalFlatMap => values.next().map_or_else(|| Val::optional(None), Ok),
            Purpose::SortBy => library::sorted(results),
            Purpose::Map => {
                Val::map(results.into_iter().map(|(key, it)| Ok((key.key()?, it))).collect::<Result<_, String>>()?)
            }
            Purpose::MapEntries => {
                let mut merged = BTreeMap::new();
                for part in values {
                    for (key, value) in entries(&part, false)? {
                        merged
                            .insert(key.key()?, value.clone())
                            .map_or(Ok(()), |_| Err("insert failed: a key repeats"))?;
                    }
                }
                Val::map(merged)
            }
        }
    }
}

type Entries<'v> = Box<dyn Iterator<Item = (Val, &'v Val)> + 'v>;

fn entries(range: &Val, is_optional: bool) -> Result<Entries<'_>, String> {
    match (range, is_optional) {
        (Val::List(list), false) | (Val::Optional(list), true) => {
            Ok(Box::new(list.inner.iter().enumerate().map(|(index, item)| (index.into(), item))))
        }
        (Val::Map(map), false) => Ok(Box::new(map.inner.iter().map(|(key, value)| (key.into(), value)))),
        _ => Err(format!("cannot iterate over a {}", range.type_name())),
    }
}
