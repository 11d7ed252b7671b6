//! Who may call what.

use super::api::{Answer, column};
use super::{Api, INVOICES, start, user};
use serde_json::{Value, json};
use sluice_tests::Sluice;

/// A request to one route, aimed at things that exist in the vhost `/`.
struct Probe {
    method: String,
    template: String,
    path: String,
    needs: String,
}

impl Probe {
    /// The body suits every route, so that none can fail for another reason than the caller's rights.
    fn send(&self, api: &Api) -> Answer {
        let body = json!({
            "routing_key": "invoices", "payload": "intruder", "ackmode": "ack_requeue_false", "durable": true,
            "action": "delete", "messages": "all", "users": ["guest"], "password": "taken", "tags": "administrator",
            "configure": ".*", "write": ".*", "read": ".*", "pattern": ".*", "definition": { "max-length": 0 },
            "exchange": "amq.topic", "value": 0,
        });
        api.send(&self.method, &self.path, &if self.method == "GET" { String::new() } else { body.to_string() })
    }
}

/// Every route: the OpenAPI document is made from the table that the server runs on.
fn probes(api: &Api) -> Vec<Probe> {
    let escape = |name: &Value| name.as_str().unwrap().replace(' ', "%20").replace('>', "%3E");
    let [connection, channel, node] =
        ["connections", "channels", "nodes"].map(|list| escape(&api.get(list)[0]["name"]));
    let values = [
        ("vhost", "%2F"),
        ("queue", "invoices"),
        ("exchange", "amq.direct"),
        ("type", "q"),
        ("destination", "invoices"),
        ("props", "~"),
        ("user", "guest"),
        ("policy", "classified"),
        ("interceptor", "invoice-once"),
        ("endpoint", "invoices"),
        ("bridge", "classified"),
        ("shovel", "classified"),
        ("table", "classified"),
        ("id", "1"),
        ("kind", "queue"),
        ("name", "invoices"),
        ("xid", "1:00:00"),
        ("limit", "max-connections"),
        ("port", "1"),
        ("protocols", "amqp"),
        ("connection", &connection),
        ("channel", &channel),
        ("node", &node),
    ];
    let mut probes = Vec::new();
    for (template, methods) in api.get("~/openapi.json")["paths"].as_object().unwrap() {
        let path =
            values.iter().fold(template.clone(), |path, (name, value)| path.replace(&format!("{{{name}}}"), value));
        assert!(!path.contains('{'), "{path} needs a value");
        probes.extend(methods.as_object().unwrap().iter().map(|(method, operation)| Probe {
            method: method.to_uppercase(),
            template: template.clone(),
            path: format!("{path}?key=classified"),
            needs: operation["x-needs"].as_str().unwrap().into(),
        }));
    }
    assert!(probes.len() > 90, "only {} routes", probes.len());
    probes
}

/// Walks every route as this user, and checks that the vhost `/` is the same afterwards.
async fn walk(users: &str, api: impl Fn(&Sluice) -> Api, check: impl Fn(&Probe, Answer)) {
    let (sluice, guest) = start(&format!("{INVOICES}{users}"));
    let client = sluice.client().await;
    client.bind("invoices", "amq.direct", "").await;
    let _consumer = client.subscribe("other", 1).await;
    guest.publish("invoices", "classified");
    for route in ["policies/%2F/classified", "operator-policies/%2F/classified"] {
        guest.put(route, json!({ "pattern": "^x", "definition": { "max-length": 9 } })).ok();
    }
    let bridge = json!({ "from": { "queue": "invoices" }, "to": { "queue": "other" }, "paused": true });
    guest.put("~/bridges/%2F/classified", bridge).ok();
    let picture = || (guest.get("definitions"), guest.bodies("invoices"), guest.get("connections?columns=name"));
    let (before, api) = (picture(), api(&sluice));

    for probe in probes(&guest) {
        check(&probe, probe.send(&api));
    }

    assert_eq!(picture(), before);
    guest.get("~/keys/%2F/invoice-once/queue/invoices?key=classified");
}

fn expect_only_open_routes(probe: &Probe, answer: Answer) {
    match (&*probe.method, &*probe.template) {
        ("GET", "/health/live" | "/health/ready") => assert_eq!(answer.ok(), json!({ "status": "ok" })),
        ("POST", "/api/sluice/v1/session") => answer.refused(400, "`user` is missing"),
        ("GET", "/api/sluice/v1/session/sign-on") => assert_eq!(answer.ok(), json!({ "label": null })),
        ("POST", "/api/sluice/v1/session/sign-on" | "/api/sluice/v1/session/sign-on/code") => {
            answer.refused(400, "`redirect_uri` is missing")
        }
        route => assert_eq!(answer.status, 401, "{route:?}: {answer:?}"),
    }
}

#[tokio::test]
async fn nobody_gets_anything_but_the_probes() {
    walk("", Api::anonymous, expect_only_open_routes).await;
}

#[tokio::test]
async fn a_user_without_a_tag_gets_nothing_but_the_probes() {
    walk(&user("app", "", "/", ".*"), |sluice| Api::new(sluice, "app", "secret"), expect_only_open_routes).await;
}

#[tokio::test]
async fn a_user_of_another_vhost_sees_and_changes_nothing() {
    let check = |probe: &Probe, answer: Answer| {
        let route = format!("{} {}: {answer:?}", probe.method, probe.template);
        if probe.template.contains("{vhost}") || ["monitor", "administrator"].contains(&&*probe.needs) {
            assert_eq!(answer.status, 401, "{route}");
        }
        if probe.template.contains("{connection}") || probe.template.contains("{channel}") {
            assert_eq!(answer.status, 404, "{route}");
        }
        let secrets = ["invoice", "classified", "\"/\"", "guest"];
        assert!(answer.status >= 400 || !secrets.iter().any(|secret| answer.text.contains(secret)), "{route}");
    };
    let tenant = user("tenant", r#""management", "policymaker""#, "elsewhere", ".*");
    walk(&tenant, |sluice| Api::new(sluice, "tenant", "secret"), check).await;
}

#[tokio::test]
async fn a_monitor_sees_numbers_everywhere_but_no_message_and_changes_nothing() {
    let check = |probe: &Probe, answer: Answer| {
        let route = format!("{} {}: {answer:?}", probe.method, probe.template);
        match &*probe.needs {
            "viewer" | "monitor" if probe.method == "GET" => assert!([200, 503].contains(&answer.status), "{route}"),
            _ if probe.template.ends_with("/session") || probe.needs == "nobody" => {}
            _ => assert_eq!(answer.status, 401, "{route}"),
        }
    };
    let monitor = user("watcher", r#""monitoring""#, "elsewhere", ".*");
    walk(&monitor, |sluice| Api::new(sluice, "watcher", "secret"), check).await;
}

#[test]
fn messages_traces_and_keys_take_the_right_to_read_their_queue() {
    let (sluice, guest) = start(&format!("{INVOICES}{}", user("clerk", r#""management""#, "/", "^other$")));
    guest.publish("invoices", "classified");
    guest.publish("invoices", "classified");
    let clerk = Api::new(&sluice, "clerk", "secret");

    let scope = "%2F/invoice-once/queue/invoices?key=classified";
    for path in [
        "~/messages/%2F/invoices",
        "~/traces/%2F?queue=invoices",
        &format!("~/keys/{scope}"),
        &format!("~/state/{scope}"),
    ] {
        assert_eq!(clerk.look(path).status, 401, "{path}");
        guest.get(path);
    }
    assert_eq!(clerk.get("~/traces/%2F")["items"], json!([]));
    assert_eq!(column(&guest.get("~/traces/%2F")["items"], "message_id"), json!(["classified"]));
    assert_eq!(clerk.get("~/interceptors/%2F/invoice-once")["config"], json!(null));
    assert_eq!(clerk.post("~/messages/%2F/invoices", json!({ "action": "delete", "messages": "all" })).status, 401);
    guest.publish("other", "smuggled");
    let smuggle = json!({ "action": "move", "to": "invoices", "messages": "all" });
    assert_eq!(clerk.post("~/messages/%2F/other", smuggle).status, 401);
    assert_eq!(guest.bodies("invoices"), json!(["classified"]));
}

#[test]
fn a_token_ends_with_a_logout_a_new_password_or_its_users_tags() {
    let (sluice, guest) = start("");
    let log_in = || {
        guest.put("users/ada", json!({ "password": "one", "tags": "management" })).ok();
        let session = Api::anonymous(&sluice).post("~/session", json!({ "user": "ada", "password": "one" })).ok();
        let ada =
            Api::anonymous(&sluice).with("authorization", &format!("Bearer {}", session["token"].as_str().unwrap()));
        assert_eq!(ada.get("whoami")["name"], "ada");
        ada
    };
    let ada = log_in();
    ada.delete("~/session").ok();
    ada.look("whoami").refused(401, "log in again");

    for change in [json!({ "password": "two" }), json!({ "tags": [] })] {
        let ada = log_in();
        guest.put("users/ada", change).ok();
        assert_eq!(ada.look("whoami").status, 401);
    }
    Api::anonymous(&sluice).post("~/session", json!({ "user": "ada", "password": "no" })).refused(401, "wrong user");
}
