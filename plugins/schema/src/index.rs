//! Finds the subschemas that have an `$id` or an anchor, and what a reference refers to.

use crate::draft::Draft;
use crate::rule::ResourceId;
use crate::uri;
use sluice_sdk::{Error, Result, Value};
use std::collections::BTreeMap;

/// The URI of a schema that gives itself none.
const BASE: &str = "sluice:/";
/// `$recursiveAnchor` is a dynamic anchor with this name, on the root of a resource.
const RECURSIVE: &str = "";

/// The keywords whose value is a schema or a list of schemas.
const WITH_SCHEMAS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Those whose value is an object of schemas.
const WITH_NAMED_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// The root, or a subschema with a URI of its own.
struct Resource<'a> {
    uri: String,
    root: &'a Value,
    draft: Draft,
}

/// A subschema, and the nearest resource around it.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub schema: &'a Value,
    pub resource: ResourceId,
}

#[derive(Default)]
pub struct Index<'a> {
    resources: Vec<Resource<'a>>,
    by_root: BTreeMap<*const Value, ResourceId>,
    anchors: Vec<(&'a str, Located<'a>)>,
    dynamic_anchors: Vec<(&'a str, Located<'a>)>,
}

impl<'a> Index<'a> {
    pub fn of(root: &'a Value) -> Result<Self> {
        let (mut index, mut pending) = (Self::default(), vec![(root, None)]);
        while let Some((schema, outer)) = pending.pop() {
            let resource = index.add(schema, outer)?;
            pending.extend(subschemas(schema).into_iter().map(|child| (child, Some(resource))));
        }
        Ok(index)
    }

    /// Notes the names of one schema, and returns its resource.
    fn add(&mut self, schema: &'a Value, outer: Option<ResourceId>) -> Result<ResourceId> {
        let around = outer.map(|outer| &self.resources[outer]);
        let (base, outer_draft) = around.map_or((BASE, Draft::V2020), |around| (&around.uri, around.draft));
        let draft = Draft::named_by(schema)?.unwrap_or(outer_draft);
        let text = |keyword| draft.get(schema, keyword).and_then(Value::as_str);
        // Where the draft changes, a resource begins, whatever stands beside its id.
        let id = text("$id").or(text("id")).filter(|_| draft != outer_draft || !draft.ignores_all_but_ref(schema));
        let (address, fragment) = uri::split_fragment(id.unwrap_or_default());
        let uri = uri::resolve(base, address);
        let resource = match outer.filter(|_| uri == base) {
            Some(outer) => outer,
            None => self.add_resource(Resource { uri, root: schema, draft })?,
        };
        let here = Located { schema, resource };
        let names = [Some(fragment), text("$anchor"), text("$dynamicAnchor")].into_iter().flatten();
        self.anchors.extend(names.filter(|name| !name.is_empty()).map(|name| (name, here)));
        let recursive = draft.get(schema, "$recursiveAnchor") == Some(&Value::Bool(true))
            && std::ptr::eq(schema, self.resources[resource].root);
        let names = text("$dynamicAnchor").into_iter().chain(recursive.then_some(RECURSIVE));
        self.dynamic_anchors.extend(names.map(|name| (name, here)));
        Ok(resource)
    }

    fn add_resource(&mut self, resource: Resource<'a>) -> Result<ResourceId> {
        if self.resources.iter().any(|other| other.uri == resource.uri && other.root != resource.root) {
            let id = resource.uri.strip_prefix(BASE).unwrap_or(&resource.uri);
            return Err(Error::new(format!("`$id`: two different schemas are named {id}")));
        }
        self.by_root.insert(resource.root, self.resources.len());
        self.resources.push(resource);
        Ok(self.resources.len() - 1)
    }

    pub fn draft(&self, resource: ResourceId) -> Draft {
        self.resources[resource].draft
    }

    /// A value that lies within this resource, and may begin another.
    pub fn locate(&self, outer: ResourceId, schema: &'a Value) -> Located<'a> {
        Located { schema, resource: self.by_root.get(&std::ptr::from_ref(schema)).copied().unwrap_or(outer) }
    }

    pub fn resolve(&self, from: ResourceId, reference: &str) -> Option<Located<'a>> {
        let (address, fragment) = uri::split_fragment(reference);
        let (uri, fragment) = (uri::resolve(&self.resources[from].uri, address), uri::decode(fragment)?);
        let resource = self.resources.iter().position(|resource| resource.uri == uri)?;
        if !fragment.is_empty() && !fragment.starts_with('/') {
            let anchor = self.anchors.iter().find(|(name, at)| *name == fragment && at.resource == resource);
            return anchor.map(|anchor| anchor.1);
        }
        let root = Located { schema: self.resources[resource].root, resource };
        fragment.split('/').skip(1).try_fold(root, |here, step| {
            let next = match here.schema {
                Value::List(items) => items.get(step.parse::<usize>().ok()?),
                table => table.get(&step.replace("~1", "/").replace("~0", "~")),
            };
            Some(self.locate(here.resource, next?))
        })
    }

    /// The schemas that may stand in for the target of a dynamic reference. None do unless it has such an anchor.
    pub fn overrides(&self, reference: &str, target: Located<'a>) -> Vec<Located<'a>> {
        let named = self.dynamic_anchors.iter().filter(|(name, _)| *name == uri::split_fragment(reference).1);
        let all: Vec<_> = named.map(|anchor| anchor.1).collect();
        if all.iter().any(|anchor| std::ptr::eq(anchor.schema, target.schema)) { all } else { Vec::new() }
    }
}

/// An `$id` anywhere else, as in an `enum`, is only data.
fn subschemas(schema: &Value) -> Vec<&Value> {
    let Value::Table(keywords) = schema else { return Vec::new() };
    let mut found = Vec::new();
    for (keyword, value) in keywords {
        match value {
            Value::Table(named) if WITH_NAMED_SCHEMAS.contains(&keyword.as_str()) => {
                found.extend(named.iter().map(|(_, child)| child))
            }
            _ if !WITH_SCHEMAS.contains(&keyword.as_str()) => {}
            Value::List(children) => found.extend(children),
            child => found.push(child),
        }
    }
    found
}
