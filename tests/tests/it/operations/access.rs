//! What keeps an operator's change from locking anyone out, letting anyone in or losing a vhost.

use super::{Api, INVOICES, start, user};
use serde_json::json;

#[test]
fn guest_is_refused_behind_a_proxy_with_a_password_or_a_token() {
    let (sluice, guest) = start(&user("ada", r#""management""#, "/", ".*"));
    let (anonymous, login) = (Api::anonymous(&sluice), json!({ "user": "guest", "password": "guest" }));
    let token = anonymous.post("~/session", login.clone()).ok()["token"].clone();
    let session = anonymous.with("authorization", &format!("Bearer {}", token.as_str().unwrap()));
    for header in ["forwarded", "x-forwarded-for", "x-forwarded-proto", "x-real-ip", "via"] {
        guest.with(header, "127.0.0.1").look("whoami").refused(401, "through a proxy");
        session.with(header, "127.0.0.1").look("whoami").refused(401, "through a proxy");
        anonymous.with(header, "127.0.0.1").post("~/session", login.clone()).refused(401, "through a proxy");
        Api::new(&sluice, "ada", "secret").with(header, "127.0.0.1").get("whoami");
    }
    session.get("whoami");
}

#[test]
fn a_look_ahead_in_the_right_to_read_counts_for_traces_too() {
    let (sluice, _) = start(&format!("{INVOICES}{}", user("clerk", r#""management""#, "/", "^(?!invoices)")));
    let clerk = Api::new(&sluice, "clerk", "secret");
    clerk.get("~/traces/%2F?queue=other");
    clerk.look("~/traces/%2F?queue=invoices").refused(401, "may not read");
}

#[test]
fn no_route_removes_the_last_administrator() {
    let (_sluice, api) = start("");
    for answer in [
        api.delete("users/guest"),
        api.put("users/guest", json!({ "tags": "management" })),
        api.post("users/bulk-delete", json!({ "users": ["guest"] })),
        api.post("definitions", json!({ "users": [{ "name": "guest", "tags": [] }] })),
    ] {
        answer.refused(400, "last administrator");
    }
}

#[test]
fn what_the_config_lists_is_refused_by_name_but_its_export_is_taken() {
    let policy = "[[policy]]\nname = 'cap'\npattern = '.*'\ndefinition = { max-length = 5, expires = 60000 }\n";
    let config = format!("{policy}{}", user("app", "", "/", ".*"));
    let ((_first, api), (_second, twin)) = (start(&config), start(&config));
    api.put("users/app", json!({ "password": "new" })).refused(400, "user \"app\" is set in the config");
    api.delete("permissions/%2F/app").refused(400, "the permission of user \"app\"");
    api.delete("policies/%2F/cap").refused(400, "policy \"cap\"");
    let other = json!({ "name": "cap", "vhost": "/", "pattern": "^x", "definition": { "max-length": 5 } });
    api.put("policies/%2F/cap", other.clone()).refused(400, "policy \"cap\"");
    api.post("definitions", json!({ "policies": [other] })).refused(400, "policy \"cap\"");
    assert_eq!(twin.post("definitions", api.get("definitions")).status, 204);
}

#[test]
fn a_route_takes_no_unknown_limit_and_no_half_of_a_permission() {
    let (_sluice, api) = start("");
    api.put("users/ada", json!({ "password": "x", "limits": { "max-queues": 1 } })).refused(400, "max-queues");
    api.put("vhosts/shop", json!({ "limits": { "max-channels": 1 } })).refused(400, "max-channels");
    api.put("user-limits/guest/max-channel", json!({ "value": 1 })).refused(400, "max-connections, max-channels");
    api.put("user-limits/nobody/max-channels", json!({ "value": 1 })).refused(404, "nobody");
    api.put("vhost-limits/%2F/max-queues", json!({ "value": "many" })).refused(400, "whole number");
    api.put("vhost-limits/%2F/max-queues", json!({})).refused(400, "`value` is missing");
    api.put("topic-permissions/%2F/guest", json!({ "exchange": "e", "read": "" })).refused(400, "`write` is missing");
    let rerouting = json!({ "pattern": "", "definition": { "dead-letter-exchange": "e" } });
    api.put("operator-policies/%2F/cap", rerouting).refused(400, "not an operator policy setting");
    api.put("permissions/%2F/guest", json!({ "read": "^a" })).refused(400, "`configure` is missing");
}

#[test]
fn a_vhosts_default_queue_type_and_protection_last_until_they_are_changed() {
    let (mut sluice, api) = start("");
    api.put("vhosts/shop", json!({ "default_queue_type": "lazy" })).refused(400, "classic, quorum or stream");
    api.put("vhosts/shop", json!({ "default_queue_type": "quorum" })).ok();
    api.send("POST", "vhosts/shop/deletion/protection", "").ok();
    api.put("vhosts/shop", json!({ "description": "Orders" })).ok();
    sluice.crash();

    let (api, metadata) = (
        Api::new(&sluice, "guest", "guest"),
        json!({
            "description": "Orders", "tags": [], "default_queue_type": "quorum", "protected_from_deletion": true,
        }),
    );
    assert_eq!(api.get("vhosts/shop")["metadata"], metadata);
    assert_eq!(api.get("definitions")["vhosts"][1]["metadata"], metadata);
    api.put("queues/shop/jobs", json!({ "durable": true })).ok();
    assert_eq!(api.get("queues/shop/jobs")["type"], "quorum");
    api.delete("vhosts/shop").refused(412, "protected from deletion");
    api.delete("vhosts/shop/deletion/protection").ok();
    api.delete("vhosts/shop").ok();
}
