//! The OpenAPI document. Paths, parameters and rights come from the table of routes, so they cannot drift from it;
//! `openapi.json` adds the queries, bodies and answers of Sluice's own routes.

use crate::call::{Call, ok};
use crate::guard::Need;
use crate::management::{merge, overview::VERSION};
use crate::problem::{Problem, Result};
use crate::{route::Route, routes};
use serde_json::{Value, json};

const DETAILS: &str = include_str!("openapi.json");

pub async fn get(_: Call) -> Result {
    ok(document().map_err(Problem::internal)?)
}

fn document() -> serde_json::Result<Value> {
    let mut document: Value = serde_json::from_str(DETAILS)?;
    document["info"]["version"] = VERSION.into();
    for route in routes::all() {
        let slot = &mut document["paths"][route.path][route.method.as_str().to_lowercase()];
        *slot = operation(route, slot.take());
    }
    Ok(document)
}

fn operation(route: &Route, details: Value) -> Value {
    let is_rabbitmqs = route.path.starts_with("/api/") && !route.path.starts_with(routes::OWN);
    let tag = if is_rabbitmqs { "rabbitmq" } else { "sluice" };
    let mut operation =
        merge(json!({ "summary": route.summary, "tags": [tag], "x-needs": route.need.name() }), details);

    let names = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
    operation["parameters"] = in_path.chain(operation["parameters"].as_array().cloned().unwrap_or_default()).collect();
    if is_rabbitmqs {
        operation["responses"]["2XX"] = json!({ "description": "As in RabbitMQ" });
    }
    operation["responses"]["default"] = json!({ "$ref": "#/components/responses/Problem" });
    if route.need == Need::Nobody {
        operation["security"] = json!([]);
    }
    operation
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_details_cover_exactly_the_routes_of_sluices_own() {
        let document = document().unwrap();
        for (path, methods) in document["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                assert!(operation["summary"].is_string(), "{method} {path} is no route");
                assert!(operation["responses"].as_object().unwrap().len() > 1, "{method} {path} has no answer");
            }
        }
    }

    #[test]
    fn every_reference_resolves() {
        let document = document().unwrap();
        for rest in DETAILS.split("\"#").skip(1) {
            let pointer = rest.split('"').next().unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }
}
