//! Checks a value against the rules, and finds the first fault.

use crate::rule::{Measure, Node, ResourceId, Rule, Rules, compare, type_of};
use sluice_sdk::Value;

/// How many subschemas may apply, one within the other.
const MAX_DEPTH: usize = 256;
const MAX_FAULT_CHARACTERS: usize = 500;

/// The rule that failed, and the way to the value from the inside out. Words are made only for the fault that is told.
struct Fault<'a> {
    rule: &'a Rule,
    value: &'a Value,
    steps: Vec<String>,
}

type Checked<'a> = Result<(), Fault<'a>>;

/// For each item or member of a value, whether a rule has evaluated it. Empty where no rule will ask.
type Evaluated = [bool];

struct Checker<'a> {
    rules: &'a Rules,
    /// The resource of each subschema that is being applied, the outermost first.
    scope: Vec<ResourceId>,
    /// Apart from faults, since `not` turns those into success.
    too_deep: bool,
}

/// Where and how the body fails, if it does.
pub fn fault(rules: &Rules, body: &Value) -> Option<String> {
    let mut checker = Checker { rules, scope: Vec::with_capacity(16), too_deep: false };
    let checked = checker.node(0, body, &mut []);
    if checker.too_deep {
        return Some(format!("more than {MAX_DEPTH} schemas apply within each other"));
    }
    let fault = checked.err()?;
    let pointer: String =
        fault.steps.iter().rev().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect();
    let place = if pointer.is_empty() { "the root" } else { &pointer };
    Some(format!("at {place}: {}", words(fault.rule, fault.value)).chars().take(MAX_FAULT_CHARACTERS).collect())
}

fn within<'a>(step: impl ToString, checked: Checked<'a>) -> Checked<'a> {
    checked.map_err(|mut fault| {
        fault.steps.push(step.to_string());
        fault
    })
}

fn mark(evaluated: &mut Evaluated, at: usize) {
    evaluated.get_mut(at).into_iter().for_each(|mark| *mark = true);
}

fn merge(evaluated: &mut Evaluated, more: &Evaluated) {
    evaluated.iter_mut().zip(more).for_each(|(mark, more)| *mark |= more);
}

impl<'a: 'v, 'v> Checker<'a> {
    fn node(&mut self, node: Node, value: &'v Value, evaluated: &mut Evaluated) -> Checked<'v> {
        self.too_deep |= self.scope.len() == MAX_DEPTH;
        if self.too_deep {
            return Ok(());
        }
        let subschema = &self.rules[node];
        // What the schemas beside this one evaluate is not its concern, so it keeps marks of its own.
        let mut own = match (subschema.rules.last(), value) {
            (Some(Rule::Unevaluated(..)), Value::List(items)) => vec![false; items.len()],
            (Some(Rule::Unevaluated(..)), Value::Table(members)) => vec![false; members.len()],
            _ => Vec::new(),
        };
        let marks = if own.is_empty() { &mut *evaluated } else { &mut own };
        self.scope.push(subschema.resource);
        let checked = subschema.rules.iter().try_for_each(|rule| self.rule(rule, value, marks));
        self.scope.pop();
        merge(evaluated, &own);
        checked
    }

    /// Tries a subschema that may fail without harm. What it evaluated counts only if it passes.
    fn passes(&mut self, node: Node, value: &Value, evaluated: &mut Evaluated) -> bool {
        let mut marks = vec![false; evaluated.len()];
        self.node(node, value, &mut marks).map(|()| merge(evaluated, &marks)).is_ok()
    }

    /// The rules that apply subschemas to the value itself.
    fn rule(&mut self, rule: &'v Rule, value: &'v Value, evaluated: &mut Evaluated) -> Checked<'v> {
        let holds = match (rule, value) {
            (Rule::Dependent(name, node), _) if value.get(name).is_some() => return self.node(*node, value, evaluated),
            (Rule::All(nodes), _) => return nodes.iter().try_for_each(|node| self.node(*node, value, evaluated)),
            (Rule::DynamicRef { target, overrides }, _) => {
                let outermost = self.scope.iter().find_map(|resource| overrides.iter().find(|it| it.0 == *resource));
                return self.node(outermost.map_or(*target, |it| it.1), value, evaluated);
            }
            (Rule::If { test, then, otherwise }, _) => {
                let branch = if self.passes(*test, value, evaluated) { then } else { otherwise };
                return branch.map_or(Ok(()), |node| self.node(node, value, evaluated));
            }
            (Rule::Any(nodes), _) if evaluated.is_empty() => {
                nodes.iter().any(|node| self.passes(*node, value, &mut []))
            }
            (Rule::Any(nodes), _) => nodes.iter().filter(|node| self.passes(**node, value, evaluated)).count() > 0,
            (Rule::One(nodes), _) => nodes.iter().filter(|node| self.passes(**node, value, evaluated)).count() == 1,
            (Rule::Not(node), _) => !self.passes(*node, value, &mut []),
            (_, Value::List(items)) => self.items(rule, items, evaluated)? && holds(rule, value),
            (_, Value::Table(members)) => self.members(rule, members, evaluated)? && holds(rule, value),
            _ => holds(rule, value),
        };
        if holds { Ok(()) } else { Err(Fault { rule, value, steps: Vec::new() }) }
    }

    /// The rules that apply subschemas to items. False where the fault is the array's, and no one item's.
    fn items(&mut self, rule: &Rule, items: &'v [Value], evaluated: &mut Evaluated) -> Result<bool, Fault<'v>> {
        match rule {
            Rule::Items { first, rest } => {
                for (at, (item, node)) in items.iter().zip(first.iter().chain(rest.iter().cycle())).enumerate() {
                    within(at, self.node(*node, item, &mut []))?;
                    mark(evaluated, at);
                }
            }
            Rule::Contains { node, min, max, evaluates } => {
                let matching = (0..items.len()).filter(|at| self.passes(*node, &items[*at], &mut []));
                let marks = if *evaluates { evaluated } else { &mut [] };
                return Ok((*min..=*max).contains(&matching.inspect(|at| mark(marks, *at)).count()));
            }
            Rule::Unevaluated(Measure::Items, node) => {
                for (at, item) in items.iter().enumerate().filter(|(at, _)| !evaluated[*at]) {
                    within(at, self.node(*node, item, &mut []))?;
                }
                evaluated.fill(true);
            }
            _ => {}
        }
        Ok(true)
    }

    /// Likewise, for the members of an object.
    fn members(
        &mut self,
        rule: &Rule,
        members: &'v [(String, Value)],
        evaluated: &mut Evaluated,
    ) -> Result<bool, Fault<'v>> {
        match rule {
            Rule::Properties { named, patterns, rest } => {
                for (at, (name, member)) in members.iter().enumerate() {
                    let by_name = named.iter().filter(|known| known.0 == *name).map(|known| known.1);
                    let mut nodes = by_name.chain(patterns.iter().filter(|it| it.0.is_match(name)).map(|it| it.1));
                    for node in nodes.next().or(*rest).into_iter().chain(nodes.fuse()) {
                        within(name, self.node(node, member, &mut []))?;
                        mark(evaluated, at);
                    }
                }
            }
            Rule::Names(node) => return Ok(members.iter().all(|(name, _)| self.passes(*node, &name.into(), &mut []))),
            Rule::Unevaluated(Measure::Members, node) => {
                for ((name, member), _) in members.iter().zip(&*evaluated).filter(|(_, evaluated)| !**evaluated) {
                    within(name, self.node(*node, member, &mut []))?;
                }
                evaluated.fill(true);
            }
            _ => {}
        }
        Ok(true)
    }
}

fn is_multiple(number: &Value, divisor: &Value) -> bool {
    if let Some((number, divisor)) = number.as_int().zip(divisor.as_int()) {
        return number % divisor == 0;
    }
    let Some((number, divisor)) = number.as_float().zip(divisor.as_float()) else { return false };
    // 0.07 is a multiple of 0.01, though not in binary.
    let times = number / divisor;
    number % divisor == 0.0 || (times - times.round()).abs() <= times.abs() * 2.0 * f64::EPSILON
}

/// The rules that have no subschema.
fn holds(rule: &Rule, value: &Value) -> bool {
    let is_whole = matches!(value, Value::Int(_)) || matches!(value, Value::Float(number) if number.fract() == 0.0);
    match (rule, value) {
        (Rule::Nothing, _) => false,
        (Rule::Types(names), _) => names.iter().any(|name| name == type_of(value) || name == "integer" && is_whole),
        (Rule::Values(values), _) => values.iter().any(|allowed| compare(allowed, value).is_eq()),
        (Rule::Bound(limit, ways, _), Value::Int(_) | Value::Float(_)) => ways.contains(&compare(value, limit)),
        (Rule::MultipleOf(divisor), Value::Int(_) | Value::Float(_)) => is_multiple(value, divisor),
        (Rule::AtLeast(measure, min), _) => measure.of(value).is_none_or(|size| size >= *min),
        (Rule::AtMost(measure, max), _) => measure.of(value).is_none_or(|size| size <= *max),
        (Rule::Pattern(pattern), Value::Text(text)) => pattern.is_match(text),
        (Rule::Unique, Value::List(items)) => {
            let mut sorted: Vec<_> = items.iter().collect();
            sorted.sort_unstable_by(|a, b| compare(a, b));
            sorted.windows(2).all(|pair| compare(pair[0], pair[1]).is_ne())
        }
        (Rule::Required(trigger, names), Value::Table(_)) => {
            trigger.as_ref().is_some_and(|trigger| value.get(trigger).is_none()) || missing(names, value).is_none()
        }
        _ => true,
    }
}

fn missing<'a>(names: &'a [String], object: &Value) -> Option<&'a String> {
    names.iter().find(|name| object.get(name).is_none())
}

/// They never repeat the value, which may be private, and goes to logs.
fn words(rule: &Rule, value: &Value) -> String {
    match rule {
        Rule::Types(names) => format!("expected {}, found {}", names.join(" or "), type_of(value)),
        Rule::Values(values) => format!("expected one of {}", Value::List(values.clone())),
        Rule::Bound(limit, _, words) => format!("expected {words} {limit}"),
        Rule::MultipleOf(divisor) => format!("expected a multiple of {divisor}"),
        Rule::AtLeast(measure, min) => format!("expected at least {min} {}", measure.name()),
        Rule::AtMost(measure, max) => format!("expected at most {max} {}", measure.name()),
        Rule::Pattern(pattern) => format!("expected a match of {}", pattern.source),
        Rule::Required(_, names) => format!("`{}` is required", missing(names, value).map_or("", String::as_str)),
        Rule::Contains { .. } => "too few or too many items match `contains`".into(),
        Rule::Unique => "an item is repeated".into(),
        Rule::Names(_) => "a member's name fails `propertyNames`".into(),
        Rule::Any(_) => "matches none of `anyOf`".into(),
        Rule::One(_) => "does not match exactly one of `oneOf`".into(),
        Rule::Not(_) => "matches `not`".into(),
        _ => "not allowed".into(),
    }
}
