//! Starting and reloading.

use super::access::{administrator, rights, user};
use super::*;
use sluice_engine::{Policy, QueueKind};
use std::fs;

#[tokio::test]
async fn what_is_no_longer_listed_goes_unless_messages_depend_on_it() {
    let policy =
        |name: &str| Policy { name: name.into(), pattern: ".*".into(), apply_to: "all".into(), ..Policy::default() };
    let mut running = Running::with(|settings| {
        settings.users.push(user("listed", PasswordHash::quick("secret")));
        settings.permissions.push(rights("listed", ".*"));
        settings.policies.push(in_root(policy("listed")));
    })
    .await;
    running.broker.change(vec![Change::PutUser(user("added", PasswordHash::quick("secret")))]).await.unwrap();
    running.send("kept").await;
    assert_eq!(running.broker.view("/").policies().await.unwrap().len(), 1);

    running.settings = Settings::new(&running.settings.data_dir);
    running.restart().await;
    assert_eq!(running.broker.directory().users().map(|user| &user.name).collect::<Vec<_>>(), ["added"]);
    assert!(running.broker.view("/").policies().await.unwrap().is_empty());
    assert_eq!(running.drain().await, ["kept"]);
}

#[tokio::test]
async fn a_reload_that_clashes_with_a_live_queue_changes_nothing() {
    let mut running = Running::start().await;
    let outcome = running.reload(|settings| {
        settings.users.push(user("ann", PasswordHash::quick("secret")));
        settings.queues = vec![in_root(queue("new")), in_root(QueueSpec { durable: false, ..queue("jobs") })];
    });
    assert!(matches!(outcome.await, Err(SetupError::Declaration { item: Item::Queue(1), .. })));
    assert!(running.broker.directory().user("ann").is_none());
    assert!(running.broker.view("/").queue("new".into()).await.unwrap().is_none());
}

#[tokio::test]
async fn a_reload_creates_the_vhosts_that_it_names() {
    let mut running = Running::start().await;
    running
        .reload(|settings| settings.queues.push(InVhost { vhost: "shop".into(), item: queue("orders") }))
        .await
        .unwrap();
    assert!(running.broker.view("shop").queue("orders".into()).await.unwrap().is_some());
}

#[tokio::test]
async fn a_second_broker_on_the_folder_is_refused() {
    let running = Running::start().await;
    let refusal = Broker::start(running.settings.clone()).await.err();
    assert!(matches!(refusal, Some(SetupError::Locked { holder: Some(pid), .. }) if pid == std::process::id()));
}

#[tokio::test]
async fn a_folder_that_lost_a_file_or_is_too_new_is_refused_untouched() {
    let mut running = Running::start().await;
    running.send("safe").await;
    running.broker.stop().await.unwrap();
    for (name, content, complaint) in [
        ("directory.json", None, "missing"),
        ("directory.json", Some("{\"format\": 1"), "damaged"),
        ("directory.json", Some("{\"format\": 3}"), "newer Sluice"),
        ("vhosts/1.redb", None, "missing"),
    ] {
        let (file, aside) = (running.settings.data_dir.join(name), running.folder.path().join("aside"));
        fs::rename(&file, &aside).unwrap();
        content.inspect(|content| fs::write(&file, content).unwrap());
        let refusal = Broker::start(running.settings.clone()).await.err().expect(complaint).to_string();
        assert!(refusal.contains(name) && refusal.contains(complaint), "{refusal}");
        assert_eq!(fs::read_to_string(&file).ok().as_deref(), content);
        fs::rename(&aside, &file).unwrap();
    }
    running.restart().await;
    assert_eq!(running.drain().await, ["safe"]);
}

#[tokio::test]
async fn a_new_broker_has_guest_only_if_no_user_is_listed() {
    let mut running = Running::with(|settings| settings.users.push(user("app", PasswordHash::quick("secret")))).await;
    assert!(running.broker.directory().user("guest").is_none());
    running.reload(|settings| settings.users.clear()).await.unwrap();
    assert!(running.broker.directory().user("guest").is_none());
}

/// As the first release left it: with `guest` beside the config's administrator.
const GUEST_BESIDE_ADMIN: &str = r#"{
  "format": 1, "version": 1, "last_vhost_id": 1,
  "vhosts": [{ "id": 1, "name": "/", "description": "Default virtual host", "tags": [] }],
  "users": [
    { "name": "admin", "password": "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR", "tags": ["administrator"] },
    { "name": "guest", "password": "2R7+PB20RF7OOQXB59zX+kyyl6A/IfKKM4ObVc97edcO8B1i", "tags": ["administrator"] }
  ],
  "permissions": [{ "user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*" }],
  "listed": { "users": ["admin"], "permissions": [], "policies": [] }
}"#;

#[tokio::test]
async fn an_earlier_guest_loses_only_its_default_password_to_the_configs_administrator() {
    let mut running = Running::start().await;
    running.broker.stop().await.unwrap();
    fs::write(running.settings.data_dir.join("directory.json"), GUEST_BESIDE_ADMIN).unwrap();
    running.settings.users.push(administrator("admin"));
    running.restart().await;
    assert!(running.broker.authenticate("guest", b"guest", LOOPBACK).await.is_err());
    assert_eq!(running.broker.directory().permission("guest", "/"), Some(&rights("guest", ".*")));

    running.broker.change(vec![Change::PutUser(user("guest", PasswordHash::quick("guest")))]).await.unwrap();
    running.restart().await;
    assert!(running.broker.authenticate("guest", b"guest", LOOPBACK).await.is_ok(), "an operator asked for it");
}

#[tokio::test]
async fn guest_stays_beside_an_application_and_with_a_password_of_its_own() {
    let mut running = Running::start().await;
    running.reload(|settings| settings.users.push(user("app", PasswordHash::quick("secret")))).await.unwrap();
    assert!(running.broker.authenticate("guest", b"guest", LOOPBACK).await.is_ok());
    running.broker.change(vec![Change::PutUser(administrator("guest"))]).await.unwrap();
    running.reload(|settings| settings.users.push(administrator("admin"))).await.unwrap();
    assert!(running.broker.authenticate("guest", b"secret", LOOPBACK).await.is_ok());
}

#[tokio::test]
async fn what_is_listed_changes_only_through_the_settings() {
    let mut running = Running::start().await;
    let shop = Vhost { name: "shop".into(), ..Vhost::default() };
    let listing = running.reload(|settings| {
        settings.users.push(user("app", PasswordHash::quick("secret")));
        settings.vhosts.push(shop.clone());
        settings.permissions.push(rights("guest", ".*"));
    });
    listing.await.unwrap();
    let before = running.broker.directory();
    for (change, name) in [
        (Change::PutUser(user("app", PasswordHash::quick("other"))), "user \"app\""),
        (Change::PutUser(administrator("app")), "user \"app\""),
        (Change::DeleteUser("app".into()), "user \"app\""),
        (Change::PutVhost(Vhost { protected_from_deletion: true, ..shop.clone() }), "vhost \"shop\""),
        (Change::DeleteVhost("shop".into()), "vhost \"shop\""),
        (Change::PutPermission(rights("guest", "^a")), "the permission of"),
        (Change::DeletePermission { user: "guest".into(), vhost: "/".into() }, "the permission of"),
        (Change::DeleteUser("guest".into()), "the permission of"),
        (Change::DeleteVhost("/".into()), "the permission of"),
    ] {
        let refusal = running.broker.change(vec![change]).await.unwrap_err().to_string();
        assert!(refusal.starts_with(name) && refusal.contains("config file"), "{refusal}");
    }
    // The same again is no change, even with another salt.
    let app = user("app", PasswordHash::quick("secret"));
    let same = vec![Change::PutUser(app.clone()), Change::PutVhost(shop), Change::PutPermission(rights("guest", ".*"))];
    running.broker.change(same).await.unwrap();
    running.reload(|settings| settings.users = vec![app]).await.unwrap();
    assert_eq!(running.broker.directory(), before);
}

#[tokio::test]
async fn queues_take_their_vhosts_default_type_from_the_start_and_as_it_changes() {
    let root = |default_queue_type| Vhost { name: "/".into(), default_queue_type, ..Vhost::default() };
    let kind = async |running: &Running, name: &str| {
        running.internal_client().await.call(Request::DeclareQueue(Box::new(queue(name)))).await.unwrap();
        running.broker.view("/").queue(name.into()).await.unwrap().unwrap().kind
    };
    let mut running = Running::with(|settings| settings.vhosts.push(root(QueueKind::Quorum))).await;
    assert_eq!(kind(&running, "jobs").await, "quorum");

    running.reload(|settings| settings.vhosts.clear()).await.unwrap();
    running.broker.change(vec![Change::PutVhost(root(QueueKind::Stream))]).await.unwrap();
    assert_eq!(kind(&running, "changed").await, "stream");
    running.restart().await;
    assert_eq!(kind(&running, "restarted").await, "stream");
    assert_eq!(running.broker.view("/").queue("jobs".into()).await.unwrap().unwrap().kind, "quorum");
}
