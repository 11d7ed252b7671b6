//! Turns a JSON Schema into rules. What it could not check, it refuses.

use crate::draft::Draft;
use crate::index::{Index, Located};
use crate::pattern::Pattern;
use crate::rule::{Measure, Node, ResourceId, Rule, Rules, Subschema, type_of};
use sluice_sdk::{Error, Result, Value};
use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeMap;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

struct Compiler<'a> {
    index: Index<'a>,
    /// The subschema of each node. Those past the end of the rules are still to be compiled.
    sources: Vec<Located<'a>>,
    nodes: BTreeMap<*const Value, Node>,
    /// That of the subschema in hand.
    resource: ResourceId,
}

pub fn rules(root: &Value) -> Result<Rules> {
    let mut compiler = Compiler { index: Index::of(root)?, sources: Vec::new(), nodes: BTreeMap::new(), resource: 0 };
    compiler.node(root);
    let mut rules = Rules::new();
    while let Some(&Located { schema, resource }) = compiler.sources.get(rules.len()) {
        compiler.resource = resource;
        rules.push(Subschema { resource, rules: compiler.schema(schema)? });
    }
    Ok(rules)
}

fn list(value: &Value) -> Result<&[Value]> {
    if let Value::List(items) = value { Ok(items) } else { Err(Error::new("expected a list")) }
}

fn table(value: &Value) -> Result<&[(String, Value)]> {
    if let Value::Table(entries) = value { Ok(entries) } else { Err(Error::new("expected an object")) }
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| Error::new("expected a string"))
}

fn texts(values: &[Value]) -> Result<Vec<String>> {
    values.iter().map(|value| text(value).map(String::from)).collect()
}

fn number(value: &Value) -> Result<Value> {
    if type_of(value) == "number" { Ok(value.clone()) } else { Err(Error::new("expected a number")) }
}

fn count(value: &Value) -> Result<usize> {
    let count = number(value)?.as_int().filter(|count| *count >= 0);
    Ok(count.ok_or_else(|| Error::new("expected a whole number from 0"))?.try_into().unwrap_or(usize::MAX))
}

fn types(value: &Value) -> Result<Rule> {
    let names = texts(list(value).unwrap_or(std::slice::from_ref(value)))?;
    match names.iter().find(|name| !TYPES.contains(&name.as_str())) {
        Some(name) => Err(Error::new(format!("unknown type {name:?}; expected one of {}", TYPES.join(", ")))),
        None => Ok(Rule::Types(names)),
    }
}

impl<'a> Compiler<'a> {
    fn draft(&self) -> Draft {
        self.index.draft(self.resource)
    }

    fn node(&mut self, schema: &'a Value) -> Node {
        self.node_at(self.index.locate(self.resource, schema))
    }

    fn node_at(&mut self, located: Located<'a>) -> Node {
        *self.nodes.entry(located.schema).or_insert_with(|| {
            self.sources.push(located);
            self.sources.len() - 1
        })
    }

    fn nodes(&mut self, schemas: &'a Value) -> Result<Vec<Node>> {
        Ok(list(schemas)?.iter().map(|schema| self.node(schema)).collect())
    }

    fn child(&mut self, schema: &'a Value, keyword: &str) -> Option<Node> {
        self.draft().get(schema, keyword).map(|child| self.node(child))
    }

    fn reference(&mut self, reference: &str, is_dynamic: bool) -> Result<Rule> {
        let target = self.index.resolve(self.resource, reference).ok_or_else(|| {
            let advice = "nothing is fetched, so put what it names under `$defs`, with its `$id`";
            Error::new(format!("{reference} is not in this schema; {advice}"))
        })?;
        if !is_dynamic {
            return Ok(Rule::All(vec![self.node_at(target)]));
        }
        let overrides = self.index.overrides(reference, target).into_iter();
        let overrides = overrides.map(|anchor| (anchor.resource, self.node_at(anchor))).collect();
        Ok(Rule::DynamicRef { target: self.node_at(target), overrides })
    }

    fn schema(&mut self, schema: &'a Value) -> Result<Vec<Rule>> {
        let keywords = match schema {
            Value::Bool(allows) => return Ok(if *allows { vec![] } else { vec![Rule::Nothing] }),
            Value::Table(keywords) => keywords,
            other => return Err(Error::new(format!("{} is no schema; expected an object", other.to_json()))),
        };
        let (mut rules, draft) = (Vec::new(), self.draft());
        let only_ref = draft.ignores_all_but_ref(schema);
        let counts = |keyword: &str| if only_ref { keyword == "$ref" } else { draft.has(keyword) };
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| counts(keyword)) {
            let made = self.keyword(schema, keyword, value, &mut rules);
            made.map_err(|error| Error::new(format!("`{keyword}`: {error}")))?;
        }
        if only_ref {
            return Ok(rules);
        }
        rules.extend(self.items(schema).map_err(|error| Error::new(format!("`prefixItems`: {error}")))?);
        rules.extend(self.properties(schema).map_err(|error| Error::new(format!("in its properties: {error}")))?);
        for (keyword, measure) in [("unevaluatedItems", Measure::Items), ("unevaluatedProperties", Measure::Members)] {
            rules.extend(self.child(schema, keyword).map(|node| Rule::Unevaluated(measure, node)));
        }
        Ok(rules)
    }

    fn keyword(&mut self, schema: &'a Value, keyword: &str, value: &'a Value, rules: &mut Vec<Rule>) -> Result<()> {
        let bound = |ways: &'static [Ordering], words| number(value).map(|limit| Rule::Bound(limit, ways, words));
        let draft = self.draft();
        // In draft 4, these are flags on `minimum` and `maximum`.
        let is_flag = |keyword| draft == Draft::V4 && matches!(schema.get(keyword), Some(Value::Bool(_)));
        let is_set = |keyword| is_flag(keyword) && schema.get(keyword) == Some(&Value::Bool(true));
        let rule = match keyword {
            "type" => types(value)?,
            "enum" => Rule::Values(list(value)?.to_vec()),
            "const" => Rule::Values(vec![value.clone()]),
            "exclusiveMinimum" | "exclusiveMaximum" if is_flag(keyword) => return Ok(()),
            "minimum" if is_set("exclusiveMinimum") => bound(&[Greater], "more than")?,
            "maximum" if is_set("exclusiveMaximum") => bound(&[Less], "less than")?,
            "minimum" => bound(&[Greater, Equal], "at least")?,
            "maximum" => bound(&[Less, Equal], "at most")?,
            "exclusiveMinimum" => bound(&[Greater], "more than")?,
            "exclusiveMaximum" => bound(&[Less], "less than")?,
            "multipleOf" if number(value)?.as_float() > Some(0.0) => Rule::MultipleOf(value.clone()),
            "multipleOf" => return Err(Error::new("expected a number above 0")),
            "minLength" => Rule::AtLeast(Measure::Characters, count(value)?),
            "maxLength" => Rule::AtMost(Measure::Characters, count(value)?),
            "minItems" => Rule::AtLeast(Measure::Items, count(value)?),
            "maxItems" => Rule::AtMost(Measure::Items, count(value)?),
            "minProperties" => Rule::AtLeast(Measure::Members, count(value)?),
            "maxProperties" => Rule::AtMost(Measure::Members, count(value)?),
            "pattern" => Rule::Pattern(Pattern::new(text(value)?)?),
            "uniqueItems" if value.as_bool() == Some(true) => Rule::Unique,
            "contains" => Rule::Contains {
                node: self.node(value),
                min: draft.get(schema, "minContains").map_or(Ok(1), count)?,
                max: draft.get(schema, "maxContains").map_or(Ok(usize::MAX), count)?,
                evaluates: draft >= Draft::V2020,
            },
            "propertyNames" => Rule::Names(self.node(value)),
            "required" => Rule::Required(None, texts(list(value)?)?),
            "dependentRequired" | "dependentSchemas" | "dependencies" => return self.dependents(value, rules),
            "allOf" => Rule::All(self.nodes(value)?),
            "anyOf" => Rule::Any(self.nodes(value)?),
            "oneOf" => Rule::One(self.nodes(value)?),
            "not" => Rule::Not(self.node(value)),
            "if" => Rule::If {
                test: self.node(value),
                then: self.child(schema, "then"),
                otherwise: self.child(schema, "else"),
            },
            "$ref" | "$dynamicRef" | "$recursiveRef" => self.reference(text(value)?, keyword != "$ref")?,
            _ => return Ok(()),
        };
        rules.push(rule);
        Ok(())
    }

    fn dependents(&mut self, dependents: &'a Value, rules: &mut Vec<Rule>) -> Result<()> {
        for (name, needs) in table(dependents)? {
            rules.push(match needs {
                Value::List(names) => Rule::Required(Some(name.clone()), texts(names)?),
                schema => Rule::Dependent(name.clone(), self.node(schema)),
            });
        }
        Ok(())
    }

    fn items(&mut self, schema: &'a Value) -> Result<Option<Rule>> {
        let (first, rest) = match schema.get("items") {
            Some(Value::List(_)) => ("items", "additionalItems"),
            _ => ("prefixItems", "items"),
        };
        let first = self.draft().get(schema, first).map_or(Ok(Vec::new()), |schemas| self.nodes(schemas))?;
        let rest = self.child(schema, rest);
        Ok((!first.is_empty() || rest.is_some()).then_some(Rule::Items { first, rest }))
    }

    fn properties(&mut self, schema: &'a Value) -> Result<Option<Rule>> {
        let (mut named, mut patterns) = (Vec::new(), Vec::new());
        for (name, child) in schema.get("properties").map_or(Ok(&[][..]), table)? {
            named.push((name.clone(), self.node(child)));
        }
        for (pattern, child) in schema.get("patternProperties").map_or(Ok(&[][..]), table)? {
            patterns.push((Pattern::new(pattern)?, self.node(child)));
        }
        let rest = self.child(schema, "additionalProperties");
        Ok((named.len() + patterns.len() > 0 || rest.is_some()).then_some(Rule::Properties { named, patterns, rest }))
    }
}
