//! The syntax tree, and its value under three-valued logic. Unknown is `Operand::Null`.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::Operand;
use crate::like::Pattern;

/// Chains of one precedence are flat, so only nesting makes the tree deep.
#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Literal(Operand<'static>),
    Identifier(String),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Compare(Box<Expr>, Comparison, Box<Expr>),
    Between { value: Box<Expr>, low: Box<Expr>, high: Box<Expr>, negated: bool },
    In { value: Box<Expr>, list: Vec<Operand<'static>>, negated: bool },
    Like { value: Box<Expr>, pattern: Pattern, negated: bool },
    IsNull(Box<Expr>),
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

pub(crate) struct Scope<'s, 'a> {
    pub lookup: &'s dyn Fn(&str) -> Operand<'a>,
    /// Whether text counts as the number or boolean it spells, where it meets one.
    pub converts: bool,
}

impl<'s, 'a: 's> Scope<'s, 'a> {
    pub fn truth(&self, expr: &'s Expr) -> Option<bool> {
        match self.value(expr) {
            Operand::Bool(truth) => Some(truth),
            Operand::Text(text) if self.converts => text.parse().ok(),
            _ => None,
        }
    }

    fn value(&self, expr: &'s Expr) -> Operand<'s> {
        let truth = match expr {
            Expr::Literal(Operand::Text(text)) => return Operand::Text(Cow::Borrowed(text)),
            Expr::Literal(literal) => return literal.clone(),
            Expr::Identifier(name) => return (self.lookup)(name),
            Expr::Arithmetic(first, rest) => {
                let number = |expr| self.typed(self.value(expr));
                return rest
                    .iter()
                    .fold(number(first), |left, (operator, right)| operator.apply(&left, &number(right)));
            }
            Expr::Not(inner) => self.truth(inner).map(|truth| !truth),
            Expr::All(terms) => decide(false, terms.iter().map(|term| self.truth(term))),
            Expr::Any(terms) => decide(true, terms.iter().map(|term| self.truth(term))),
            Expr::Compare(left, how, right) => self.compare(&self.value(left), *how, &self.value(right)),
            Expr::Between { value, low, high, negated } => {
                let value = self.value(value);
                let (to_low, to_high) = match negated {
                    false => (Comparison::AtLeast, Comparison::AtMost),
                    true => (Comparison::Less, Comparison::Greater),
                };
                let bounds = [(to_low, low), (to_high, high)].into_iter();
                decide(*negated, bounds.map(|(how, bound)| self.compare(&value, how, &self.value(bound))))
            }
            Expr::In { value, list, negated } => {
                let value = self.value(value);
                let how = if *negated { Comparison::Unequal } else { Comparison::Equal };
                decide(!negated, list.iter().map(|item| self.compare(&value, how, item)))
            }
            Expr::Like { value, pattern, negated } => match self.value(value) {
                Operand::Null => None,
                Operand::Text(text) => Some(pattern.matches(&text) != *negated),
                _ => Some(false),
            },
            Expr::IsNull(value) => Some(self.value(value) == Operand::Null),
        };
        truth.map_or(Operand::Null, Operand::Bool)
    }

    /// As JMS has it, every comparison of unlike types is false, `<>` included.
    fn compare(&self, left: &Operand<'_>, how: Comparison, right: &Operand<'_>) -> Option<bool> {
        Some(match (left, right) {
            (Operand::Null, _) | (_, Operand::Null) => return None,
            (Operand::Text(left), Operand::Text(right)) => how.accepts(Some(left.cmp(right))),
            (Operand::Text(text), right) => self.converts && how.holds(&spelled_like(text, right), right),
            (left, Operand::Text(text)) => self.converts && how.holds(left, &spelled_like(text, left)),
            (left, right) => how.holds(left, right),
        })
    }

    fn typed(&self, operand: Operand<'s>) -> Operand<'s> {
        match operand {
            Operand::Text(text) if self.converts => spelled(&text),
            other => other,
        }
    }
}

/// AND and OR: one `decisive` term settles it; otherwise one unknown term makes it unknown.
fn decide(decisive: bool, terms: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(!decisive);
    for term in terms {
        match term {
            Some(truth) if truth == decisive => return term,
            Some(_) => {}
            None => outcome = None,
        }
    }
    outcome
}

fn spelled(text: &str) -> Operand<'static> {
    let int = text.parse().map(Operand::Int).ok();
    int.or_else(|| text.parse().ok().filter(|value: &f64| value.is_finite()).map(Operand::Float))
        .or_else(|| text.parse().map(Operand::Bool).ok())
        .unwrap_or(Operand::Null)
}

/// Text has no width of its own, so it takes that of the float that it meets.
fn spelled_like(text: &str, other: &Operand<'_>) -> Operand<'static> {
    match (spelled(text), other) {
        (Operand::Float(_), Operand::Float32(_)) => text.parse().map_or(Operand::Null, Operand::Float32),
        (spelled, _) => spelled,
    }
}

/// Two numbers, of which one is a float, after Java's numeric promotion.
struct Floats {
    left: f64,
    right: f64,
    /// Neither has 64 bits.
    narrow: bool,
}

impl Floats {
    fn of(left: &Operand<'_>, right: &Operand<'_>) -> Option<Self> {
        let narrow = !matches!(left, Operand::Float(_)) && !matches!(right, Operand::Float(_));
        let promote = |operand: &Operand<'_>| match *operand {
            Operand::Int(value) if narrow => Some(f64::from(value as f32)),
            Operand::Int(value) => Some(value as f64),
            Operand::Float32(value) => Some(value.into()),
            Operand::Float(value) => Some(value),
            _ => None,
        };
        Some(Self { left: promote(left)?, right: promote(right)?, narrow })
    }
}

impl Comparison {
    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::Unequal)
    }

    fn holds(self, left: &Operand<'_>, right: &Operand<'_>) -> bool {
        match (left, right) {
            (Operand::Int(left), Operand::Int(right)) => self.accepts(Some(left.cmp(right))),
            (Operand::Bool(left), Operand::Bool(right)) => self.is_equality() && self.accepts(Some(left.cmp(right))),
            _ => Floats::of(left, right).is_some_and(|floats| self.accepts(floats.left.partial_cmp(&floats.right))),
        }
    }

    /// NaN has no order, and is unequal to everything.
    fn accepts(self, order: Option<Ordering>) -> bool {
        let Some(order) = order else { return self == Self::Unequal };
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

impl Operator {
    /// Unknown where there is no answer: an operand that is no number, an overflow, a division by zero.
    fn apply(self, left: &Operand<'_>, right: &Operand<'_>) -> Operand<'static> {
        if let (Operand::Int(left), Operand::Int(right)) = (left, right) {
            let exact = match self {
                Self::Add => left.checked_add(*right),
                Self::Subtract => left.checked_sub(*right),
                Self::Multiply => left.checked_mul(*right),
                Self::Divide => left.checked_div(*right),
                Self::Remainder => left.checked_rem(*right),
            };
            return exact.map_or(Operand::Null, Operand::Int);
        }
        let Some(Floats { left, right, narrow }) = Floats::of(left, right) else { return Operand::Null };
        let approximate = match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        };
        // With over twice the digits, rounding a second time gives what 32-bit arithmetic would.
        match approximate as f32 {
            rounded if narrow && rounded.is_finite() => Operand::Float32(rounded),
            _ if !narrow && approximate.is_finite() => Operand::Float(approximate),
            _ => Operand::Null,
        }
    }
}
