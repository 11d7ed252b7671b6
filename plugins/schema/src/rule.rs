//! A schema in the form in which it is checked.

use crate::pattern::Pattern;
use sluice_sdk::Value;
use std::cmp::Ordering;

/// Every subschema's rules. The first is the root.
pub type Rules = Vec<Subschema>;

/// An index into [`Rules`].
pub type Node = usize;

/// Numbers the root and the subschemas that have a URI of their own. The root is 0.
pub type ResourceId = usize;

pub struct Subschema {
    pub resource: ResourceId,
    /// Those that are [`Rule::Unevaluated`] come last.
    pub rules: Vec<Rule>,
}

/// One keyword, or a few that work together. A rule passes a value of a type that it is not about.
pub enum Rule {
    Nothing,
    Types(Vec<String>),
    Values(Vec<Value>),
    /// The number compares to the limit in one of these ways, which the words describe.
    Bound(Value, &'static [Ordering], &'static str),
    MultipleOf(Value),
    AtLeast(Measure, usize),
    AtMost(Measure, usize),
    Pattern(Pattern),
    Items {
        first: Vec<Node>,
        rest: Option<Node>,
    },
    Contains {
        node: Node,
        min: usize,
        max: usize,
        /// Whether the items that match count as evaluated.
        evaluates: bool,
    },
    Unique,
    Properties {
        named: Vec<(String, Node)>,
        patterns: Vec<(Pattern, Node)>,
        rest: Option<Node>,
    },
    Names(Node),
    /// Always, or where the object has the first member.
    Required(Option<String>, Vec<String>),
    /// Applies to an object that has this member.
    Dependent(String, Node),
    /// Applies to the items, or the members, that no other rule for the same value has evaluated.
    Unevaluated(Measure, Node),
    /// Applies the override of the outermost resource that the check has come through, or else the target.
    DynamicRef {
        target: Node,
        overrides: Vec<(ResourceId, Node)>,
    },
    All(Vec<Node>),
    Any(Vec<Node>),
    One(Vec<Node>),
    Not(Node),
    If {
        test: Node,
        then: Option<Node>,
        otherwise: Option<Node>,
    },
}

#[derive(Clone, Copy)]
pub enum Measure {
    Characters,
    Items,
    Members,
}

/// The members of an object by name. Where a name is repeated, the last counts.
fn sorted(members: &[(String, Value)]) -> Vec<&(String, Value)> {
    let mut sorted: Vec<_> = members.iter().rev().collect();
    sorted.sort_by_key(|member| &member.0);
    sorted.dedup_by_key(|member| &member.0);
    sorted
}

fn first_difference(mut orders: impl Iterator<Item = Ordering>) -> Ordering {
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// A total order of JSON values, in which 1 equals 1.0 and the order of members does not matter.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => (a + 0.0).total_cmp(&(b + 0.0)),
        (Value::Int(a), Value::Float(b)) => (*a as f64).total_cmp(&(b + 0.0)).then(i128::from(*a).cmp(&(*b as i128))),
        (Value::Float(_), Value::Int(_)) => compare(b, a).reverse(),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::List(a), Value::List(b)) => {
            a.len().cmp(&b.len()).then_with(|| first_difference(a.iter().zip(b).map(|(a, b)| compare(a, b))))
        }
        (Value::Table(a), Value::Table(b)) => {
            let (a, b) = (sorted(a), sorted(b));
            let members = a.iter().zip(&b).map(|(a, b)| a.0.cmp(&b.0).then_with(|| compare(&a.1, &b.1)));
            a.len().cmp(&b.len()).then_with(|| first_difference(members))
        }
        _ => type_of(a).cmp(type_of(b)),
    }
}

pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "boolean",
        Value::Int(_) | Value::Float(_) => "number",
        Value::Text(_) => "string",
        Value::List(_) => "array",
        Value::Table(_) => "object",
        _ => "null",
    }
}

impl Measure {
    pub fn of(self, value: &Value) -> Option<usize> {
        match (self, value) {
            (Self::Characters, Value::Text(text)) => Some(text.chars().count()),
            (Self::Items, Value::List(items)) => Some(items.len()),
            (Self::Members, Value::Table(members)) => Some(sorted(members).len()),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Characters => "characters",
            Self::Items => "items",
            Self::Members => "members",
        }
    }
}
