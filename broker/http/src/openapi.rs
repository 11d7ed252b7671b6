//! The OpenAPI document. It comes from the table of routes and from the handlers' own types, so it cannot drift.

use crate::guard::Need;
use crate::management::overview::VERSION;
use crate::route::Route;
use crate::signature::{JSON, Signature};
use axum::http::Method;
use utoipa::PartialSchema;
use utoipa::openapi::extensions::Extensions;
use utoipa::openapi::path::{HttpMethod, Operation, OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ComponentsBuilder, Content, InfoBuilder, ObjectBuilder, OpenApi, OpenApiBuilder, Paths};
use utoipa::openapi::{Ref, Required, Response, ResponseBuilder};

/// Where Sluice's own routes begin.
const OWN: &str = "/api/sluice/v1/";
const DESCRIPTION: &str = "Sluice's own routes in full, and the routes of RabbitMQ's management API that it answers. \
    `x-needs` says who may call each.";
const LOGINS: [(&str, HttpAuthScheme); 2] = [("basic", HttpAuthScheme::Basic), ("bearer", HttpAuthScheme::Bearer)];

pub fn document<'a>(routes: impl Iterator<Item = &'a Route>) -> OpenApi {
    let (mut paths, mut components) = (Paths::new(), ComponentsBuilder::new().response("Problem", problem()));
    for route in routes {
        let Signature { operation, schemas } = (route.signature)();
        paths.add_path_operation(route.path, vec![method(route)], describe(route, operation));
        components = components.schemas_from_iter(schemas);
    }
    for (name, scheme) in LOGINS {
        components = components.security_scheme(name, SecurityScheme::Http(Http::new(scheme)));
    }
    OpenApiBuilder::new()
        .info(InfoBuilder::new().title("Sluice").version(VERSION).description(Some(DESCRIPTION)))
        .security(Some(LOGINS.map(|(name, _)| SecurityRequirement::new(name, [""; 0]))))
        .paths(paths)
        .components(Some(components.build()))
        .build()
}

fn problem() -> Response {
    let body = ObjectBuilder::new().property("error", String::schema()).property("reason", String::schema());
    ResponseBuilder::new().description("The request failed").content(JSON, Content::new(Some(body))).build()
}

fn method(route: &Route) -> HttpMethod {
    match route.method {
        Method::GET => HttpMethod::Get,
        Method::PUT => HttpMethod::Put,
        Method::POST => HttpMethod::Post,
        Method::DELETE => HttpMethod::Delete,
        _ => unreachable!("no route has another method"),
    }
}

fn describe(route: &Route, mut operation: OperationBuilder) -> Operation {
    let is_rabbitmqs = route.path.starts_with("/api/") && !route.path.starts_with(OWN);
    for name in route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
        operation = operation.parameter(parameter.schema(Some(String::schema())));
    }
    if is_rabbitmqs {
        operation = operation.response("2XX", Response::new("As in RabbitMQ"));
    }
    operation
        .summary(Some(route.summary))
        .tag(if is_rabbitmqs { "rabbitmq" } else { "sluice" })
        .extensions(Some(Extensions::from_iter([("x-needs", route.need.name())])))
        .securities((route.need == Need::Nobody).then_some([]))
        .response("default", Ref::from_response_name("Problem"))
        .build()
}
