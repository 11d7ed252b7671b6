//! Users, passwords, vhosts and rights.

use super::*;
use sluice_engine::ErrorKind;

pub(super) fn user(name: &str, password: PasswordHash) -> User {
    User { name: name.into(), password: Some(password), ..User::default() }
}

pub(super) fn administrator(name: &str) -> User {
    User { tags: vec!["administrator".into()], ..user(name, PasswordHash::quick("secret")) }
}

pub(super) fn rights(user: &str, pattern: &str) -> Permission {
    Permission {
        user: user.into(),
        vhost: "/".into(),
        configure: pattern.into(),
        write: pattern.into(),
        read: pattern.into(),
    }
}

#[test]
fn imported_hashes_verify_and_come_back_unchanged() {
    for (algorithm, hash) in [
        ("rabbit_password_hashing_sha256", "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR"),
        (
            "rabbit_password_hashing_sha512",
            "kI3GChuNuIYf8lRbCCxZjgjKwsY19ns6+uFO0zcXRBGA/XGJPYD8OWMy7EB8TaOmAzjP2azv84GbINYwX2cDWb4DHnc=",
        ),
        ("rabbit_password_hashing_md5", "kI3GChNpte2FApYFXScl+0dIluk="),
        ("sluice_pbkdf2_sha256", "pbkdf2-sha256:1000:AAECAwQFBgcICQoLDA0OD+SqIgadKl6/TjB1pMc8VR8+2EmcEoFP0wOQTP/SiQ2P"),
    ] {
        let imported = PasswordHash::import(algorithm, hash).unwrap();
        assert!(imported.verify(b"test12") && !imported.verify(b"test13"), "{algorithm}");
        assert_eq!(imported.export(), (algorithm, hash.into()));
        assert!(PasswordHash::import("another_scheme", hash).is_err());
    }
    for bad in ["", "plain", "pbkdf2-sha256:0:AAAA", "pbkdf2-sha256:4000000000:AAAA", "pbkdf2-sha256:1:AAAA"] {
        assert!(bad.parse::<PasswordHash>().is_err(), "{bad}");
    }
}

#[tokio::test]
async fn a_remembered_password_stops_working_when_it_changes() {
    let running = Running::start().await;
    let (broker, set) = (&running.broker, |password| vec![Change::PutUser(user("ann", PasswordHash::new(password)))]);
    broker.change(set("old")).await.unwrap();
    let login = broker.authenticate("ann", b"old", LOOPBACK).await.unwrap();
    assert_eq!(broker.authenticate("ann", b"wrong", LOOPBACK).await.unwrap_err(), LoginError::Credentials);
    assert!(broker.refresh(&login).await.is_some());

    broker.change(set("new")).await.unwrap();
    assert!(broker.authenticate("ann", b"old", LOOPBACK).await.is_err());
    assert!(broker.refresh(&login).await.is_none());
}

#[tokio::test]
async fn guest_logs_in_only_from_loopback() {
    let running = Running::start().await;
    for (peer, allowed) in [("127.0.0.1", true), ("::1", true), ("::ffff:127.0.0.1", true), ("192.0.2.1", false)] {
        let peer = peer.parse().unwrap();
        assert_eq!(running.broker.authenticate("guest", b"guest", peer).await.is_ok(), allowed, "{peer}");
        assert_eq!(running.broker.authenticate_certificate("guest", peer).is_ok(), allowed, "{peer}");
    }
}

#[tokio::test]
async fn live_connections_follow_their_users_rights() {
    let running = Running::start().await;
    let change = async |change| running.broker.change(vec![change]).await.unwrap();
    change(Change::PutUser(user("ann", PasswordHash::quick("secret")))).await;
    assert!(matches!(running.connect_as("ann", ConnectionSpec::default()).await, Err(Error::NoAccess { .. })));
    change(Change::PutPermission(rights("ann", ".*"))).await;
    let link = running.connect_as("ann", ConnectionSpec::default()).await.unwrap();

    change(Change::PutPermission(rights("ann", "^other$"))).await;
    link.send_one(Command::Session(SESSION, get(true)));
    assert!(
        matches!(&next_events(&link).await[..], [Event::Failed(failure)] if failure.error.kind == ErrorKind::AccessRefused)
    );

    change(Change::DeleteUser("ann".into())).await;
    assert_eq!(in_time(link.closed()).await, CloseReason::Revoked);
}

#[tokio::test]
async fn changes_are_all_or_nothing_and_last() {
    let mut running = Running::start().await;
    let ann = Change::PutUser(administrator("ann"));
    for bad in [rights("ann", "("), rights("bob", ".*"), Permission { vhost: "missing".into(), ..rights("ann", ".*") }]
    {
        assert!(running.broker.change(vec![ann.clone(), Change::PutPermission(bad)]).await.is_err());
        assert!(running.broker.directory().user("ann").is_none());
    }
    running.broker.change(vec![ann, Change::DeleteUser("guest".into())]).await.unwrap();
    running.restart().await;
    assert!(running.broker.authenticate("ann", b"secret", LOOPBACK).await.is_ok());
    assert!(running.broker.directory().user("guest").is_none());
}

#[tokio::test]
async fn a_vhost_that_is_made_again_starts_empty() {
    let running = Running::start().await;
    running.send("old").await;
    let link = running.connect().await;
    running.broker.change(vec![Change::DeleteVhost("/".into())]).await.unwrap();
    assert_eq!(in_time(link.closed()).await, CloseReason::VhostDeleted);
    assert_eq!(std::fs::read_dir(running.settings.data_dir.join("vhosts")).unwrap().count(), 0);

    running.broker.change(vec![Change::PutVhost(Vhost { name: "/".into(), ..Vhost::default() })]).await.unwrap();
    assert!(running.drain().await.is_empty());
}

#[tokio::test]
async fn a_login_that_has_ended_never_comes_back() {
    let running = Running::start().await;
    let (broker, ann) = (&running.broker, administrator("ann"));
    broker.change(vec![Change::PutUser(ann.clone())]).await.unwrap();
    for ending in [
        Change::PutUser(User { password: Some(PasswordHash::quick("other")), ..ann.clone() }),
        Change::PutUser(User { tags: Vec::new(), ..ann.clone() }),
        Change::DeleteUser("ann".into()),
    ] {
        let login = broker.authenticate("ann", b"secret", LOOPBACK).await.unwrap();
        broker.change(vec![Change::PutUser(ann.clone()), Change::PutPermission(rights("ann", ".*"))]).await.unwrap();
        assert!(broker.refresh(&login).await.is_some());
        broker.change(vec![ending.clone()]).await.unwrap();
        broker.change(vec![Change::PutUser(ann.clone())]).await.unwrap();
        assert!(broker.refresh(&login).await.is_none(), "{ending:?}");
    }
}

#[tokio::test]
async fn the_last_administrator_cannot_be_deleted_demoted_or_locked_out() {
    let running = Running::start().await;
    let (broker, ann) = (&running.broker, administrator("ann"));
    broker.change(vec![Change::DeleteUser("guest".into()), Change::PutUser(ann.clone())]).await.unwrap();
    for change in [
        Change::DeleteUser("ann".into()),
        Change::PutUser(User { tags: vec!["monitoring".into()], ..ann.clone() }),
        Change::PutUser(User { password: None, ..ann.clone() }),
    ] {
        let refusal = broker.change(vec![change]).await.unwrap_err().to_string();
        assert!(refusal.contains("\"ann\" is the last administrator"), "{refusal}");
    }
    assert_eq!(broker.directory().user("ann"), Some(&ann));
}

#[tokio::test]
async fn a_protected_vhost_stays_even_after_a_restart() {
    let mut running = Running::start().await;
    let protected = Vhost { name: "/".into(), protected_from_deletion: true, ..Vhost::default() };
    assert_eq!(running.broker.directory().format(), 1);
    running.broker.change(vec![Change::PutVhost(protected)]).await.unwrap();
    assert_eq!(running.broker.directory().format(), 2, "a build that would delete it must not read it");
    running.restart().await;
    let refusal = running.broker.change(vec![Change::DeleteVhost("/".into())]).await.unwrap_err();
    assert!(refusal.to_string().contains("protected from deletion"), "{refusal}");
}
