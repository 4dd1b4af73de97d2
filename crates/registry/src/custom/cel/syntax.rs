//! From source text to the tree that is evaluated.

use cel::common::ast::{self, CallExpr, ComprehensionExpr, EntryExpr, IdedExpr, LiteralValue, operators};
use smol_str::SmolStr;

use super::Val;

const MAX_SOURCE_BYTES: usize = 100_000;
/// This is what keeps checking and evaluating within the stack.
const MAX_DEPTH: u16 = 150;
/// The parser needs far more for each level. Only the pages that it touches take memory.
const PARSER_STACK_BYTES: usize = 256 << 20;
/// What comes before the dot in functions such as `sets.contains`.
const NAMESPACES: [&str; 6] = ["format", "ip", "lists", "optional", "sets", "strings"];

pub enum Expr {
    Literal(Val),
    Name(SmolStr),
    Select(Box<Expr>, SmolStr),
    Has(Box<Expr>, SmolStr),
    /// With whether each item is an optional, which is left out when empty.
    List(Vec<(Expr, bool)>),
    Map(Vec<(Expr, Expr, bool)>),
    /// Operators too. A receiver is the first argument.
    Call(SmolStr, Vec<Expr>),
    Loop(Box<Loop>),
}

pub struct Loop {
    pub purpose: Purpose,
    pub range: Expr,
    /// One name takes the items of a list or the keys of a map. Two take the index or key, and the value.
    pub names: Vec<SmolStr>,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    All,
    Exists,
    ExistsOne,
    List,
    Map,
    MapEntries,
    SortBy,
    OptionalMap,
    OptionalFlatMap,
}

pub fn parse(source: &str) -> Result<Expr, String> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(format!("an expression may have at most {MAX_SOURCE_BYTES} bytes"));
    }
    let work = || {
        let parser = cel::parser::Parser::new().max_recursion_depth(MAX_DEPTH).error_recovery_limit(1);
        match parser.enable_optional_syntax(true).enable_ident_escape_syntax(true).parse(source) {
            Ok(tree) => Lowering { depth: 0, locals: Vec::new() }.lower(&tree),
            Err(all) => Err(all.errors.first().map_or_else(String::new, |error| {
                format!("ERROR: <input>:{}:{}: {:.300}", error.pos.0, error.pos.1, error.msg)
            })),
        }
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, work);
        thread.map_err(|error| error.to_string())?.join().map_err(|_| "the expression cannot be parsed")?
    })
}

struct Lowering {
    depth: u16,
    /// Loop variables, which hide namespaces of the same name.
    locals: Vec<SmolStr>,
}

fn name_of(tree: &IdedExpr) -> Option<&str> {
    if let ast::Expr::Ident(name) = &tree.expr { Some(name) } else { None }
}

fn call_of(tree: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    if let ast::Expr::Call(call) = &tree.expr { Some((&call.func_name, &call.args)) } else { None }
}

impl Lowering {
    fn lower(&mut self, tree: &IdedExpr) -> Result<Expr, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("the expression is nested more than {MAX_DEPTH} levels deep"));
        }
        let lowered = match &tree.expr {
            ast::Expr::Literal(literal) => Expr::Literal(literal_value(literal)),
            ast::Expr::Ident(name) => Expr::Name(name.trim_start_matches('.').into()),
            ast::Expr::Select(select) => match (self.lower(&select.operand)?, select.field.as_str()) {
                (Expr::Name(name), _) if self.is_global(&name, "variables") && select.test => {
                    Expr::Literal(true.into())
                }
                (Expr::Name(name), field) if self.is_global(&name, "variables") => {
                    Expr::Name(format!("{name}.{field}").into())
                }
                (Expr::Select(_, package), "Duration" | "Timestamp") if package == "protobuf" => {
                    Expr::Literal(Val::Named("type", format!("google.protobuf.{}", select.field).into()))
                }
                (operand, field) if select.test => Expr::Has(operand.into(), field.into()),
                (operand, field) => Expr::Select(operand.into(), field.into()),
            },
            ast::Expr::List(list) => {
                let items = list.elements.iter().enumerate();
                let items = items.map(|(index, item)| Ok((self.lower(item)?, list.optional_indices.contains(&index))));
                constant_list(items.collect::<Result<_, String>>()?)?
            }
            ast::Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(it) => Ok((self.lower(&it.key)?, self.lower(&it.value)?, it.optional)),
                    EntryExpr::StructField(_) => Err(String::from("a map cannot have fields")),
                });
                Expr::Map(entries.collect::<Result<_, _>>()?)
            }
            ast::Expr::Call(call) => self.call(call)?,
            ast::Expr::Comprehension(expanded) => self.standard_macro(expanded).ok_or("unknown macro")??,
            ast::Expr::Struct(_) | ast::Expr::Unspecified => return Err("objects cannot be constructed here".into()),
        };
        self.depth -= 1;
        Ok(lowered)
    }

    fn is_global(&self, name: &str, wanted: &str) -> bool {
        name == wanted && !self.locals.iter().any(|local| local == name)
    }

    fn call(&mut self, call: &CallExpr) -> Result<Expr, String> {
        let (function, target) = (call.func_name.as_str(), call.target.as_deref());
        let namespace = target.and_then(name_of).filter(|name| NAMESPACES.iter().any(|it| self.is_global(name, it)));
        let looping = match (function, call.args.len()) {
            ("all", 3) => Some((Purpose::All, 2)),
            ("exists", 3) => Some((Purpose::Exists, 2)),
            ("existsOne" | "exists_one", 3) => Some((Purpose::ExistsOne, 2)),
            ("transformList", 3 | 4) => Some((Purpose::List, 2)),
            ("transformMap", 3 | 4) => Some((Purpose::Map, 2)),
            ("transformMapEntry", 3 | 4) => Some((Purpose::MapEntries, 2)),
            ("sortBy", 2) => Some((Purpose::SortBy, 1)),
            ("optMap", 2) => Some((Purpose::OptionalMap, 1)),
            ("optFlatMap", 2) => Some((Purpose::OptionalFlatMap, 1)),
            _ => None,
        };
        if let (Some((purpose, count)), Some(range), [front @ .., body]) = (looping, target, &call.args[..]) {
            let names: Option<_> = front[..count].iter().map(|name| name_of(name).map(SmolStr::from)).collect();
            return self.looped(purpose, range, names.ok_or("argument must be a simple name")?, front.get(count), body);
        }
        let name = namespace.map_or(function.into(), |namespace| format!("{namespace}.{function}").into());
        let arguments = target.filter(|_| namespace.is_none()).into_iter().chain(&call.args);
        Ok(Expr::Call(name, arguments.map(|argument| self.lower(argument)).collect::<Result<_, _>>()?))
    }

    /// The parser expands these into folds, which would copy a list for each item. This recovers what was meant.
    fn standard_macro(&mut self, expanded: &ComprehensionExpr) -> Option<Result<Expr, String>> {
        let (filter, step) = match call_of(&expanded.loop_step)? {
            (operators::CONDITIONAL, [filter, step, _]) => (Some(filter), call_of(step)?),
            step => (None, step),
        };
        let (purpose, filter, body) = match (step.0, step.1.get(1)?) {
            (operators::LOGICAL_AND, body) => (Purpose::All, None, body),
            (operators::LOGICAL_OR, body) => (Purpose::Exists, None, body),
            (_, IdedExpr { expr: ast::Expr::List(list), .. }) => (Purpose::List, filter, list.elements.first()?),
            _ => (Purpose::ExistsOne, None, filter?),
        };
        Some(self.looped(purpose, &expanded.iter_range, vec![expanded.iter_var.as_str().into()], filter, body))
    }

    fn looped(
        &mut self,
        purpose: Purpose,
        range: &IdedExpr,
        names: Vec<SmolStr>,
        filter: Option<&IdedExpr>,
        body: &IdedExpr,
    ) -> Result<Expr, String> {
        let (range, outer) = (self.lower(range)?, self.locals.len());
        self.locals.extend(names.iter().cloned());
        let (filter, body) = (filter.map(|filter| self.lower(filter)).transpose()?, self.lower(body)?);
        self.locals.truncate(outer);
        Ok(Expr::Loop(Box::new(Loop { purpose, range, names, filter, body })))
    }
}

fn literal_value(literal: &LiteralValue) -> Val {
    match literal {
        LiteralValue::Null => Val::Null,
        LiteralValue::Boolean(flag) => Val::Bool(*flag.inner()),
        LiteralValue::Int(number) => Val::Int(*number.inner()),
        LiteralValue::UInt(number) => Val::Uint(*number.inner()),
        LiteralValue::Double(number) => Val::Double(*number.inner()),
        LiteralValue::String(text) => text.inner().into(),
        LiteralValue::Bytes(bytes) => Val::Bytes(bytes.inner().into()),
    }
}

fn constant_list(items: Vec<(Expr, bool)>) -> Result<Expr, String> {
    let constants =
        items.iter().map(|item| if let (Expr::Literal(value), false) = item { Some(value.clone()) } else { None });
    constants.collect::<Option<Vec<_>>>().map_or(Ok(Expr::List(items)), |values| Val::list(values).map(Expr::Literal))
}

impl Expr {
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Literal(_) | Self::Name(_) => Vec::new(),
            Self::Select(operand, _) | Self::Has(operand, _) => vec![operand],
            Self::List(items) => items.iter().map(|(item, _)| item).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, value, _)| [key, value]).collect(),
            Self::Call(_, arguments) => arguments.iter().collect(),
            Self::Loop(it) => [&it.range, &it.body].into_iter().chain(&it.filter).collect(),
        }
    }

    pub fn mentions(&self, name: &str) -> bool {
        matches!(self, Self::Name(found) if found == name) || self.children().iter().any(|child| child.mentions(name))
    }
}
