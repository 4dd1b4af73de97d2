//! The Common Expression Language. The `cel` crate parses it. Evaluation is ours, because every step must be paid for
//! from a budget, and values must follow the types of a schema.

mod check;
mod evaluate;
mod library;
mod operators;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use smol_str::SmolStr;

pub use check::Declared;
use evaluate::Machine;
use syntax::Expr;
pub use value::Val;

/// Kubernetes' limits, in units of about one operation.
const EXPRESSION_COST: u64 = 1_000_000;
const REQUEST_COST: u64 = 10_000_000;

/// An error is its message.
pub type Outcome = Result<Val, String>;

/// Decides a check that an expression built from `authorizer`, given as the arguments of its calls by name.
pub type Authorize<'a> = &'a (dyn Fn(&Val) -> bool + Sync);

pub struct Program(Expr);

/// What expressions can see, and what they may still spend between them.
pub struct Scope<'a> {
    names: Vec<(SmolStr, Outcome)>,
    cost_left: u64,
    authorize: Authorize<'a>,
}

impl Program {
    pub fn parse(source: &str) -> Result<Self, String> {
        syntax::parse(source).map(Self)
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.0.mentions(name)
    }
}

impl<'a> Scope<'a> {
    pub fn new(authorize: Authorize<'a>) -> Self {
        Self { names: Vec::new(), cost_left: REQUEST_COST, authorize }
    }

    /// An error counts only once an expression reads the name.
    pub fn set(&mut self, name: &str, value: Outcome) {
        self.names.retain(|(known, _)| known != name);
        self.names.push((name.into(), value));
    }

    pub fn is_spent(&self) -> bool {
        self.cost_left == 0
    }

    pub fn evaluate(&mut self, program: &Program) -> Outcome {
        let allowance = self.cost_left.min(EXPRESSION_COST);
        let mut machine = Machine::new(self, allowance);
        let outcome = machine.evaluate(&program.0);
        let left = machine.cost_left;
        self.cost_left -= allowance - left;
        outcome
    }

    pub fn test(&mut self, program: &Program) -> Result<bool, String> {
        self.evaluate(program)?.truth()
    }

    /// What a `messageExpression` says, if that is fit to show.
    pub fn message(&mut self, program: &Program) -> Option<String> {
        let Ok(Val::Text(text)) = self.evaluate(program) else { return None };
        Some(text.trim().to_owned()).filter(|text| (1..=5120).contains(&text.len()) && !text.contains('\n'))
    }
}
