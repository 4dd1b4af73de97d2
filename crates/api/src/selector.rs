//! Label selectors, from objects and from query strings.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use smol_str::SmolStr;

use crate::{Labels, check_label_key, check_label_value};

/// Matches labels that meet all of its requirements. It deserializes from a `LabelSelector`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "LabelSelector")]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Requirement {
    pub key: SmolStr,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<SmolStr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl From<LabelSelector> for Selector {
    fn from(selector: LabelSelector) -> Self {
        let mut requirements = Self::exactly(&selector.match_labels).0;
        requirements.extend(selector.match_expressions);
        requirements.sort();
        Self(requirements)
    }
}

impl Selector {
    pub fn exactly(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::equal(key, value)).collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key)))
    }
}

impl Requirement {
    pub fn equal(key: &SmolStr, value: &SmolStr) -> Self {
        Self { key: key.clone(), operator: Operator::In, values: vec![value.clone()] }
    }

    pub fn accepts(&self, value: Option<&SmolStr>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let parse = |term: &str| requirement(term.trim()).map_err(|why| format!("{:?}: {why}", term.trim()));
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(term: &str) -> Result<Requirement, &'static str> {
    let (key, rest) = match term.strip_prefix('!') {
        Some(key) => (key.trim(), None),
        None => {
            let (key, rest) = term.split_at(term.find(['=', '!', '<', '>', ' ', '(']).unwrap_or(term.len()));
            (key, Some(rest.trim()))
        }
    };
    let (operator, values) = match rest {
        None => (Operator::DoesNotExist, Vec::new()),
        Some("") => (Operator::Exists, Vec::new()),
        Some(rest) => comparison(rest)?,
    };
    check_label_key(key)?;
    values.iter().try_for_each(|value| check_label_value(value))?;
    Ok(Requirement { key: key.into(), operator, values })
}

fn comparison(text: &str) -> Result<(Operator, Vec<SmolStr>), &'static str> {
    use Operator::{Gt, In, Lt, NotIn};
    let signs = [("==", In), ("=", In), ("!=", NotIn), (">", Gt), ("<", Lt), ("in", In), ("notin", NotIn)];
    let found = signs.iter().find_map(|(sign, operator)| Some((*sign, *operator, text.strip_prefix(sign)?.trim())));
    match found.ok_or("expected =, !=, in, notin, < or > after the key")? {
        ("in" | "notin", operator, set) => {
            let inner = set.strip_prefix('(').and_then(|set| set.strip_suffix(')'));
            Ok((operator, inner.ok_or("expected values in parentheses")?.split(',').map(|v| v.trim().into()).collect()))
        }
        (_, Gt | Lt, value) if value.parse::<i64>().is_err() => Err("< and > compare integers"),
        (_, operator, value) => Ok((operator, vec![value.into()])),
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, requirement) in self.0.iter().enumerate() {
            write!(f, "{}{requirement}", if index > 0 { "," } else { "" })?;
        }
        Ok(())
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values } = self;
        let list = values.join(",");
        match operator {
            Operator::In if values.len() == 1 => write!(f, "{key}={list}"),
            Operator::In => write!(f, "{key} in ({list})"),
            Operator::NotIn => write!(f, "{key} notin ({list})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{list}"),
            Operator::Lt => write!(f, "{key}<{list}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_selects() {
        let labels = Labels::from_iter([("app", "web"), ("tier", "3")]);
        let selects = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in ["", "app", "!gone", "app==web, tier>2", "app in (db, web),tier<4", "gone!=x", "gone notin (a)"] {
            assert!(selects(text), "{text}");
        }
        for text in ["gone", "!app", "app=db", "app!=web", "app notin (web,db)", "tier>3", "app>1"] {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn whatever_parses_survives_printing() {
        let pieces = ["a", "b/c", "=", "!", " in ", " notin ", "(", ")", ",", "1", ">", " ", "é"];
        let mut rng = fastrand::Rng::with_seed(1);
        let texts = (0..20_000).map(|_| (0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect());
        let parsed: Vec<Selector> = texts.filter_map(|text: String| text.parse().ok()).collect();
        assert!(parsed.len() > 1000);
        for selector in parsed {
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }
}
