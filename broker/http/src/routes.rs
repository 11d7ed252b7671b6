//! Every route: its method, its path, who may call it, its handler and what it is for.

use crate::call::Call;
use crate::definitions::{export, import, report::Report};
use crate::guard::Need;
use crate::management::{bindings, connections, exchanges, health, messages, overview};
use crate::management::{limits, operator_policies, parameters, topic_permissions};
use crate::management::{permissions, policies, queues, shovels, users, vhosts};
use crate::own::{audit, bridges, deployments, endpoints, logs, session, shadow, tables};
use crate::own::{browse, bulk, charts, cluster, interceptors, node, receive, state, traces, transactions, transfer};
use crate::problem::Result;
use crate::{metrics, openapi, route::Route, signature::Signature};
use axum::{Json, http::Method, response::IntoResponse};
use serde_json::Value;

pub fn all() -> impl Iterator<Item = &'static Route> {
    [PROBES, RABBITMQ, SLUICE].into_iter().flatten()
}

async fn describe(_: Call) -> Result {
    Ok(Json(openapi::document(all())).into_response())
}

/// A row of Sluice's own ends with calls that build its [`Signature`].
macro_rules! routes {
    ($prefix:literal; $(
        $method:ident $path:literal $need:ident $handler:path, $summary:literal
        $(, $part:ident $(<$type:ty>)? ($($argument:expr),*))*;
    )*) => {
        &[$(Route {
            method: Method::$method,
            path: concat!($prefix, $path),
            need: Need::$need,
            handler: |call| Box::pin($handler(call)),
            summary: $summary,
            signature: || Signature::default()$(.$part$(::<$type>)?($($argument),*))*,
        }),*]
    };
}

static PROBES: &[Route] = routes! { "/";
    GET "health/live" Nobody health::live, "Whether the process answers", answer<health::Health>();
    GET "health/ready" Nobody health::ready, "Whether clients should be sent here", answer<health::Health>();
    GET "metrics" Viewer metrics::scrape, "Prometheus metrics",
        flag("queues", "With false, no series per queue"), answer_as<String>("text/plain");
    GET "metrics/per-object" Viewer metrics::scrape_per_object, "The same, with RabbitMQ's series for each queue",
        answer_as<String>("text/plain");
    GET "metrics/detailed" Viewer metrics::scrape_detailed, "RabbitMQ's detailed series for each queue",
        answer_as<String>("text/plain");
};

static RABBITMQ: &[Route] = routes! { "/api/";
    GET "overview" Viewer overview::overview, "Totals and rates";
    GET "whoami" Viewer overview::whoami, "The caller and their tags";
    GET "cluster-name" Viewer overview::cluster_name, "The broker's name";
    GET "nodes" Monitor overview::nodes, "List nodes";
    GET "nodes/{node}" Monitor overview::node, "A node";

    GET "aliveness-test/{vhost}" Member health::aliveness, "A round trip through a vhost";
    GET "healthchecks/node" Monitor health::ready, "Readiness";
    GET "healthchecks/node/{node}" Monitor health::ready, "A node's readiness";
    GET "health/checks/is-in-service" Viewer health::ready, "Readiness";
    GET "health/checks/ready-to-serve-clients" Viewer health::ready, "Readiness";
    GET "health/checks/alarms" Viewer health::alarms, "Fails while any node has an alarm";
    GET "health/checks/local-alarms" Viewer health::local_alarms, "Fails while this node has an alarm";
    GET "health/checks/virtual-hosts" Viewer health::vhosts, "Fails while a vhost is down";
    GET "health/checks/port-listener/{port}" Viewer health::port, "Fails unless the port is open";
    GET "health/checks/protocol-listener/{protocols}" Viewer health::protocol, "Fails unless the protocols are served";

    GET "queues" Viewer queues::list, "List queues";
    GET "queues/detailed" Viewer queues::list, "List queues";
    GET "queues/{vhost}" Viewer queues::list, "List a vhost's queues";
    GET "queues/{vhost}/{queue}" Viewer queues::get, "A queue, with its consumers";
    PUT "queues/{vhost}/{queue}" Member queues::put, "Declare a queue";
    DELETE "queues/{vhost}/{queue}" Member queues::delete, "Delete a queue";
    DELETE "queues/{vhost}/{queue}/contents" Member queues::purge, "Purge a queue";
    GET "queues/{vhost}/{queue}/bindings" Viewer bindings::of_queue, "List a queue's bindings";
    POST "queues/{vhost}/{queue}/get" Member messages::get, "Receive messages";

    GET "exchanges" Viewer exchanges::list, "List exchanges";
    GET "exchanges/{vhost}" Viewer exchanges::list, "List a vhost's exchanges";
    GET "exchanges/{vhost}/{exchange}" Viewer exchanges::get, "An exchange";
    PUT "exchanges/{vhost}/{exchange}" Member exchanges::put, "Declare an exchange";
    DELETE "exchanges/{vhost}/{exchange}" Member exchanges::delete, "Delete an exchange";
    GET "exchanges/{vhost}/{exchange}/bindings/source" Viewer bindings::from_exchange, "List bindings from an exchange";
    GET "exchanges/{vhost}/{exchange}/bindings/destination" Viewer bindings::to_exchange, "List bindings to an exchange";
    POST "exchanges/{vhost}/{exchange}/publish" Member messages::publish, "Publish a message, and wait for its confirm";

    GET "bindings" Viewer bindings::list, "List bindings";
    GET "bindings/{vhost}" Viewer bindings::list, "List a vhost's bindings";
    GET "bindings/{vhost}/e/{exchange}/{type}/{destination}" Viewer bindings::between, "List bindings between two ends";
    POST "bindings/{vhost}/e/{exchange}/{type}/{destination}" Member bindings::create, "Bind a queue (q) or exchange (e)";
    GET "bindings/{vhost}/e/{exchange}/{type}/{destination}/{props}" Viewer bindings::get, "A binding";
    DELETE "bindings/{vhost}/e/{exchange}/{type}/{destination}/{props}" Member bindings::delete, "Unbind";

    GET "connections" Viewer connections::list, "List connections";
    GET "connections/{connection}" Viewer connections::get, "A connection";
    DELETE "connections/{connection}" Viewer connections::close, "Close a connection";
    GET "connections/{connection}/channels" Viewer connections::connection_channels, "List a connection's channels";
    GET "connections/username/{user}" Viewer connections::list, "List a user's connections";
    DELETE "connections/username/{user}" Viewer connections::close_all, "Close a user's connections";
    GET "channels" Viewer connections::channels, "List channels";
    GET "channels/{channel}" Viewer connections::channel, "A channel, with its consumers";
    GET "consumers" Viewer connections::consumers, "List consumers";
    GET "consumers/{vhost}" Viewer connections::consumers, "List a vhost's consumers";

    GET "vhosts" Viewer vhosts::list, "List vhosts";
    GET "vhosts/{vhost}" Administrator vhosts::get, "A vhost";
    PUT "vhosts/{vhost}" Administrator vhosts::put, "Create or describe a vhost";
    DELETE "vhosts/{vhost}" Administrator vhosts::delete, "Delete a vhost, with its messages";
    POST "vhosts/{vhost}/deletion/protection" Administrator vhosts::protect, "Protect a vhost from deletion";
    DELETE "vhosts/{vhost}/deletion/protection" Administrator vhosts::unprotect, "Let a vhost be deleted";
    GET "vhosts/{vhost}/permissions" Administrator permissions::list, "List a vhost's permissions";
    GET "vhosts/{vhost}/connections" Viewer connections::list, "List a vhost's connections";
    GET "vhosts/{vhost}/channels" Viewer connections::channels, "List a vhost's channels";

    GET "users" Administrator users::list, "List users";
    GET "users/without-permissions" Administrator users::without_permissions, "List users who have no permission";
    POST "users/bulk-delete" Administrator users::bulk_delete, "Delete users";
    GET "users/{user}" Administrator users::get, "A user";
    PUT "users/{user}" Administrator users::put, "Create or change a user";
    DELETE "users/{user}" Administrator users::delete, "Delete a user";
    GET "users/{user}/permissions" Administrator permissions::list, "List a user's permissions";
    GET "permissions" Administrator permissions::list, "List permissions";
    GET "permissions/{vhost}/{user}" Administrator permissions::get, "A permission";
    PUT "permissions/{vhost}/{user}" Administrator permissions::put, "Grant a permission";
    DELETE "permissions/{vhost}/{user}" Administrator permissions::delete, "Revoke a permission";

    GET "topic-permissions" Administrator topic_permissions::list, "List topic permissions";
    GET "vhosts/{vhost}/topic-permissions" Administrator topic_permissions::list, "List a vhost's topic permissions";
    GET "users/{user}/topic-permissions" Administrator topic_permissions::list, "List a user's topic permissions";
    GET "topic-permissions/{vhost}/{user}" Administrator topic_permissions::get, "A user's topic permissions in a vhost";
    PUT "topic-permissions/{vhost}/{user}" Administrator topic_permissions::put, "Set a topic permission";
    DELETE "topic-permissions/{vhost}/{user}" Administrator topic_permissions::delete, "Clear them for all exchanges";
    GET "topic-permissions/{vhost}/{user}/{exchange}" Administrator topic_permissions::get, "A topic permission";
    PUT "topic-permissions/{vhost}/{user}/{exchange}" Administrator topic_permissions::put, "Set a topic permission";
    DELETE "topic-permissions/{vhost}/{user}/{exchange}" Administrator topic_permissions::delete, "Clear one";

    GET "vhost-limits" Viewer limits::of_vhosts, "List vhosts' limits";
    GET "vhost-limits/{vhost}" Viewer limits::of_vhosts, "A vhost's limits";
    PUT "vhost-limits/{vhost}/{limit}" Administrator limits::put, "Set a vhost's limit";
    DELETE "vhost-limits/{vhost}/{limit}" Administrator limits::delete, "Lift a vhost's limit";
    GET "user-limits" Administrator limits::of_users, "List users' limits";
    GET "user-limits/{user}" Viewer limits::of_users, "A user's limits";
    PUT "user-limits/{user}/{limit}" Administrator limits::put, "Set a user's limit";
    DELETE "user-limits/{user}/{limit}" Administrator limits::delete, "Lift a user's limit";

    GET "policies" Viewer policies::list, "List policies";
    GET "policies/{vhost}" Viewer policies::list, "List a vhost's policies";
    GET "policies/{vhost}/{policy}" Viewer policies::get, "A policy";
    PUT "policies/{vhost}/{policy}" Policymaker policies::put, "Set a policy";
    DELETE "policies/{vhost}/{policy}" Policymaker policies::delete, "Delete a policy";
    GET "operator-policies" Viewer operator_policies::list, "List operator policies";
    GET "operator-policies/{vhost}" Viewer operator_policies::list, "List a vhost's operator policies";
    GET "operator-policies/{vhost}/{policy}" Viewer operator_policies::get, "An operator policy";
    PUT "operator-policies/{vhost}/{policy}" Administrator operator_policies::put, "Set an operator policy";
    DELETE "operator-policies/{vhost}/{policy}" Administrator operator_policies::delete, "Delete an operator policy";

    GET "parameters" Administrator parameters::list, "List shovels, vhosts' limits and operator policies";
    GET "parameters/shovel" Administrator shovels::list, "List shovels";
    GET "parameters/shovel/{vhost}" Administrator shovels::list, "List a vhost's shovels";
    GET "parameters/shovel/{vhost}/{shovel}" Administrator shovels::get, "A shovel";
    PUT "parameters/shovel/{vhost}/{shovel}" Administrator shovels::put, "Set a shovel, which runs as a bridge";
    DELETE "parameters/shovel/{vhost}/{shovel}" Administrator shovels::delete, "Delete a shovel";
    GET "shovels" Monitor shovels::statuses, "How shovels are doing";
    GET "shovels/{vhost}" Monitor shovels::statuses, "How a vhost's shovels are doing";

    GET "definitions" Administrator export::export, "Export definitions";
    GET "definitions/{vhost}" Administrator export::export, "Export a vhost's definitions";
    POST "definitions" Administrator import::import, "Import definitions";
    POST "definitions/{vhost}" Administrator import::import, "Import definitions into a vhost";
};

static SLUICE: &[Route] = routes! { "/api/sluice/v1/";
    GET "openapi.json" Viewer describe, "This document", answer<Value>();
    POST "session" Nobody session::log_in, "Trade a password for a bearer token",
        body<session::Credentials>(), answer<session::Session>();
    DELETE "session" Viewer session::log_out, "End the bearer token's session", done();
    GET "session/sign-on" Nobody session::offer, "Whether there is single sign-on", answer<session::SignOnOffer>();
    POST "session/sign-on" Nobody session::begin, "Begin a single sign-on",
        body<session::SignOnRequest>(), answer<session::SignOnStart>();
    POST "session/sign-on/code" Nobody session::finish, "Trade the issuer's code for a bearer token",
        body<session::SignOnCode>(), answer<session::Session>();
    GET "audit" Administrator audit::search, "Search the audit trail",
        query<audit::AuditFilter>(), answer<audit::AuditPage>();
    GET "cluster" Monitor cluster::get, "Members, leaders and lag", answer<cluster::Cluster>();
    POST "reload" Administrator node::reload, "Read the config file again", done();
    POST "backup" Administrator node::backup, "Copy the data folder while the broker serves",
        body<node::Backup>(), done();
    POST "definitions" Administrator import::import_with_report, "Import definitions, and report on them",
        body<Value>(), answer<Report>();
    POST "definitions/{vhost}" Administrator import::import_with_report, "Import definitions into a vhost, and report",
        body<Value>(), answer<Report>();

    GET "history" Viewer charts::of_vhosts, "Recent depths and rates",
        query<charts::HistoryQuery>(), answer<charts::History>();
    GET "history/{vhost}" Viewer charts::of_vhosts, "A vhost's recent depths and rates",
        query<charts::HistoryQuery>(), answer<charts::History>();
    GET "history/{vhost}/{queue}" Viewer charts::of_queue, "A queue's recent depths and rates",
        query<charts::HistoryQuery>(), answer<charts::History>();

    GET "messages/{vhost}/{queue}" Member browse::page, "Browse a queue, without consuming or reordering",
        query<browse::BrowseQuery>(), answer<browse::MessagePage>();
    POST "messages/{vhost}/{queue}" Member bulk::apply, "Delete, reprioritise, release, move or replay messages",
        body<bulk::BulkRequest>(), answer<bulk::BulkResult>();
    GET "messages/{vhost}/{queue}/{id}/body" Member browse::body, "One message's whole body",
        answer_as<String>(browse::BYTES);
    GET "messages/{vhost}/{queue}/export" Member transfer::export, "A page of a queue's messages, to the byte",
        query<transfer::ExportQuery>(), answer<transfer::ExportPage>();
    POST "messages/{vhost}/{queue}/import" Member transfer::import, "Publish exported messages to a queue",
        body<transfer::ImportRequest>(), answer<transfer::Imported>();
    POST "messages/{vhost}/{queue}/receive" Member receive::receive, "Take a message, and hold it until it is settled",
        answer_as<receive::HeldDelivery>(receive::JSON_LINES), done();
    POST "messages/{vhost}/{queue}/settle" Member receive::settle, "Ack or release a message that is held",
        body<receive::Settlement>(), done();
    GET "held/{vhost}/{exchange}" Member browse::page, "Browse the messages that an exchange holds",
        query<browse::BrowseQuery>(), answer<browse::MessagePage>();
    POST "held/{vhost}/{exchange}" Member bulk::apply, "Delete or release messages that an exchange holds",
        body<bulk::BulkRequest>(), answer<bulk::BulkResult>();
    GET "held/{vhost}/{exchange}/{id}/body" Member browse::body, "One held message's whole body",
        answer_as<String>(browse::BYTES);
    GET "traces/{vhost}" Member traces::list, "What became of messages, and why",
        query<traces::TraceFilter>(), answer<traces::TracePage>();
    POST "tap/{vhost}" Member traces::tap, "Trace every step for a few seconds", query<traces::TapQuery>(), done();

    GET "transactions" Administrator transactions::list, "List the XA transactions that are in doubt",
        list<transactions::Transaction>();
    GET "transactions/{vhost}" Administrator transactions::list, "List a vhost's XA transactions that are in doubt",
        list<transactions::Transaction>();
    POST "transactions/{vhost}/{xid}" Administrator transactions::decide, "Commit or roll back one that is in doubt",
        body<transactions::TransactionDecision>(), done();
    DELETE "transactions/{vhost}/{xid}" Administrator transactions::forget, "Forget an administrator's decision", done();

    GET "bridges" Monitor bridges::list, "List bridges", list<bridges::Bridge>();
    GET "bridges/{vhost}" Monitor bridges::list, "List a vhost's bridges", list<bridges::Bridge>();
    GET "bridges/{vhost}/{bridge}" Monitor bridges::get, "A bridge, and how it is doing", answer<bridges::Bridge>();
    PUT "bridges/{vhost}/{bridge}" Administrator bridges::put, "Add or replace a bridge",
        body<bridges::BridgeDefinition>(), done();
    DELETE "bridges/{vhost}/{bridge}" Administrator bridges::remove, "Remove a bridge that was added", done();
    POST "bridges/{vhost}/{bridge}/pause" Administrator bridges::pause, "Stop a bridge until it is resumed", done();
    POST "bridges/{vhost}/{bridge}/resume" Administrator bridges::resume, "End its pause", done();

    GET "interceptors" Viewer interceptors::list, "List interceptors", list<interceptors::Interceptor>();
    GET "interceptors/{vhost}" Viewer interceptors::list, "List a vhost's interceptors",
        list<interceptors::Interceptor>();
    GET "interceptors/{vhost}/{interceptor}" Viewer interceptors::get, "An interceptor, with its settings and log",
        answer<interceptors::InterceptorDetails>();
    POST "interceptors/{vhost}/{interceptor}/pause" Administrator interceptors::pause, "Hold its traffic back", done();
    POST "interceptors/{vhost}/{interceptor}/resume" Administrator interceptors::resume, "End its pause", done();
    GET "interceptors/{vhost}/{interceptor}/logs" Administrator logs::page, "Its latest log lines, and its shadow's",
        query<logs::LogQuery>(), answer<logs::LogPage>();
    GET "chains/{vhost}/{kind}/{name}" Viewer interceptors::chain, "The chain of a queue, exchange or user",
        list<interceptors::ChainStage>();
    GET "state/{vhost}/{interceptor}/{kind}/{name}" Member state::page, "Browse a plugin's state",
        query<state::StateQuery>(), answer<state::StatePage>();
    DELETE "state/{vhost}/{interceptor}" Administrator state::drop_all, "Drop the state of a removed interceptor",
        answer<state::DroppedState>();
    GET "keys/{vhost}/{interceptor}/{kind}/{name}" Member state::look_up_key, "Find the message that holds a key",
        query<state::KeyQuery>(), answer<state::Key>();
    POST "keys/{vhost}/{interceptor}/{kind}/{name}" Member state::find_key, "Find or release a key by its parts",
        body<state::KeyParts>(), answer<state::Key>();
    DELETE "keys/{vhost}/{interceptor}/{kind}/{name}" Member state::release_key, "Release a key",
        query<state::KeyQuery>(), answer<state::Key>();
    GET "tables/{vhost}/{interceptor}" Administrator tables::list, "List an interceptor's tables",
        list<tables::TableSize>();
    GET "tables/{vhost}/{interceptor}/{table}" Administrator tables::page, "A page of a table's rows",
        query<tables::RowQuery>(), answer<tables::RowPage>();
    POST "tables/{vhost}/{interceptor}/{table}" Administrator tables::edit, "Set and delete rows, all at once",
        flag("ahead", "Fill the table although no plugin reads it yet"), body<tables::RowEdits>(),
        answer<tables::TableSize>();

    GET "endpoints" Viewer endpoints::list, "List endpoints", list<endpoints::EndpointStatus>();
    GET "endpoints/{endpoint}" Administrator endpoints::get, "An endpoint", answer<endpoints::EndpointStatus>();
    PUT "endpoints/{endpoint}" Administrator endpoints::put, "Add or replace an endpoint",
        body<endpoints::EndpointSettings>(), done();
    DELETE "endpoints/{endpoint}" Administrator endpoints::delete, "Remove an endpoint that was added", done();
    POST "endpoints/{endpoint}/pause" Administrator endpoints::pause, "Answer its callers with 503", done();
    POST "endpoints/{endpoint}/resume" Administrator endpoints::resume, "End its pause", done();

    GET "deployments" Administrator deployments::list, "List deployed interceptors", list<deployments::Deployment>();
    GET "deployments/{vhost}" Administrator deployments::list, "List a vhost's deployed interceptors",
        list<deployments::Deployment>();
    GET "deployments/{vhost}/{interceptor}" Administrator deployments::get, "A deployed interceptor's versions",
        answer<deployments::Deployment>();
    POST "deployments/{vhost}/{interceptor}" Administrator deployments::deploy, "Deploy a version, and wait until it runs",
        body<deployments::DeployRequest>(), answer<deployments::Deployment>();
    DELETE "deployments/{vhost}/{interceptor}" Administrator deployments::remove, "Remove it, but keep its state", done();
    GET "deployments/{vhost}/{interceptor}/diff" Administrator shadow::diff, "Where its shadow decides otherwise",
        answer<shadow::Diff>();
    DELETE "deployments/{vhost}/{interceptor}/shadow" Administrator deployments::remove_shadow, "Remove its shadow",
        done();
    POST "deployments/{vhost}/{interceptor}/promote" Administrator deployments::promote, "Make its shadow current",
        body<deployments::Promotion>(), answer<deployments::Deployment>();
    POST "deployments/{vhost}/{interceptor}/rollback" Administrator deployments::roll_back, "Return to an earlier version",
        body<deployments::Rollback>(), answer<deployments::Deployment>();
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_document_gives_every_route_an_answer() {
        let document = serde_json::to_value(openapi::document(all())).unwrap();
        for Route { path, method, .. } in all() {
            let responses = &document["paths"][path][method.as_str().to_lowercase()]["responses"];
            assert!(responses.as_object().unwrap().len() > 1, "{method} {path} has no answer");
        }
    }

    #[test]
    fn every_reference_in_the_document_resolves() {
        let document = serde_json::to_value(openapi::document(all())).unwrap();
        for rest in document.to_string().split("\"#").skip(1) {
            let pointer = rest.split('"').next().unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }

    #[test]
    fn no_two_types_share_a_name_in_the_document() {
        let schemas: Vec<_> = all().flat_map(|route| (route.signature)().schemas).collect();
        for (name, schema) in &schemas {
            assert!(schemas.iter().all(|other| other.0 != *name || other.1 == *schema), "{name}");
        }
    }
}
