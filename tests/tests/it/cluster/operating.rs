//! What any node tells an operator of the whole cluster.

use super::Cluster;
use serde_json::Value;
use sluice_tests::{eventually, wait_for};
use std::os::unix::fs::PermissionsExt;

impl Cluster {
    fn get(&self, node: usize, path: &str) -> Value {
        let (status, body) = self.http(node, "GET", path, "");
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// One field of each item of a list, sorted.
    fn column(&self, node: usize, path: &str, pointer: &str) -> Vec<String> {
        let items = self.get(node, path);
        let mut all: Vec<_> =
            items.as_array().unwrap().iter().map(|it| it.pointer(pointer).unwrap().to_string()).collect();
        all.sort();
        all
    }

    fn readiness_without_login(&self, node: usize) -> u16 {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        agent.get(format!("{}/health/ready", self.nodes[node].http_url())).call().unwrap().status().as_u16()
    }
}

#[tokio::test]
async fn connections_alarms_and_metrics_are_the_whole_clusters_on_every_node() {
    let cluster = Cluster::start("");
    let clients = [cluster.client(0).await, cluster.client(1).await, cluster.client(2).await];
    clients[1].declare("jobs", &[]).await;
    clients[1].declare("idle", &[]).await;
    clients[1].send("jobs", "one").await;
    let _consumer = clients[2].subscribe("idle", 1).await;
    for node in 0..3 {
        assert_eq!(cluster.column(node, "/api/connections", "/node"), [r#""a""#, r#""b""#, r#""c""#]);
        assert_eq!(cluster.column(node, "/api/consumers", "/channel_details/node"), [r#""c""#]);
        assert_eq!(cluster.get(node, "/api/overview")["object_totals"]["connections"], 3);
    }
    let series = r#"sluice_queue_messages_ready{vhost="/",queue="jobs"} 1"#;
    assert_eq!((0..3).filter(|&node| cluster.http(node, "GET", "/metrics", "").1.contains(series)).count(), 1);

    assert_eq!(cluster.http(0, "DELETE", "/api/connections/username/guest", "").0, 204);
    eventually(async || clients.iter().any(|client| client.connection.status().connected()), false).await;

    cluster.nodes[2].reload(&cluster.config(2, "[watermarks]\ndisk_free = \"1000000GB\"\n")).unwrap();
    let (status, body) = cluster.http(0, "GET", "/api/health/checks/alarms", "");
    assert!(status == 503 && body.contains("low on disk on c"), "{body}");
    assert_eq!(cluster.http(0, "GET", "/api/health/checks/local-alarms", "").0, 200);
    assert_eq!(cluster.get(1, "/api/nodes/c")["disk_free_alarm"], true);

    let registry = std::fs::metadata(cluster.nodes[1].data_dir().join("cluster.redb")).unwrap();
    assert_eq!(registry.permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn a_dead_leader_shows_no_false_lag_and_a_minority_no_empty_list() {
    let mut cluster = Cluster::start("");
    let [leader, follower, other] = cluster.roles();
    let client = cluster.client(leader).await;
    client.declare("jobs", &[]).await;
    for _ in 0..50 {
        client.send("jobs", "job").await;
    }
    let group = |cluster: &Cluster| cluster.status(follower)["groups"][1].clone();
    let before = cluster.status(leader)["groups"][1]["committed"].as_u64().unwrap();
    for node in [follower, other] {
        wait_for("the report", || {
            (cluster.status(node)["groups"][1]["committed"].as_u64() >= Some(before)).then_some(())
        });
    }
    cluster.nodes[leader].kill();
    wait_for("another leader", || (cluster.leaders(follower)[0] != leader).then_some(()));
    let after = group(&cluster);
    assert!(
        after["replicas"][leader]["lag"].as_u64().unwrap() <= after["committed"].as_u64().unwrap() - before,
        "{after}"
    );
    wait_for("readiness", || (cluster.readiness_without_login(follower) == 200).then_some(()));

    cluster.nodes[other].kill();
    wait_for("no readiness", || (cluster.readiness_without_login(follower) == 503).then_some(()));
    wait_for("an error", || {
        let (status, body) = cluster.http(follower, "GET", "/api/queues", "");
        assert!(status == 503 || body.contains("jobs"), "{status} {body}");
        (status == 503).then_some(())
    });
}

#[test]
fn a_node_that_restarts_with_an_older_config_removes_no_user() {
    let user = |name| format!("[[user]]\nname = \"{name}\"\npassword = \"{name}\"\ntags = [\"administrator\"]\n");
    let mut cluster = Cluster::start(&user("guest"));
    cluster.nodes[0].reload(&cluster.config(0, &(user("guest") + &user("ann")))).unwrap();
    cluster.nodes[2].restart();
    wait_for("it to have declared its config", || (cluster.readiness_without_login(2) == 200).then_some(()));
    assert_eq!(cluster.column(2, "/api/users", "/name"), [r#""ann""#, r#""guest""#]);
}

#[tokio::test]
async fn a_node_with_an_older_config_takes_no_policy_queue_or_vhost_back_even_when_it_leads() {
    let listing = |length: u32| {
        format!(
            "[[policy]]\nname = \"caps\"\npattern = \"^other$\"\ndefinition = {{ max-length = {length} }}\n\
             [[queue]]\nname = \"jobs\"\narguments = {{ x-max-length = {length} }}\n"
        )
    };
    let dropped = "[[queue]]\nname = \"retired\"\n[[queue]]\nvhost = \"closed\"\nname = \"jobs\"\n";
    let mut cluster = Cluster::start(&(listing(1) + dropped));
    (0..3).for_each(|node| wait_for("readiness", || (cluster.readiness_without_login(node) == 200).then_some(())));
    cluster.insist(0, &["transfer", "a"]);
    for node in [1, 0] {
        cluster.nodes[node].reload(&cluster.config(node, &listing(2))).unwrap();
    }
    for path in ["/api/queues/%2f/retired", "/api/vhosts/closed"] {
        assert_eq!(cluster.http(0, "DELETE", path, "").0, 204);
    }

    cluster.nodes[2].restart();
    wait_for("it to have declared its config", || (cluster.readiness_without_login(2) == 200).then_some(()));
    cluster.insist(2, &["transfer", "c"]);
    cluster.client(2).await.close().await;
    assert_eq!(cluster.get(2, "/api/policies/%2f/caps")["definition"]["max-length"], 2);
    assert_eq!(cluster.get(2, "/api/queues/%2f/jobs")["arguments"]["x-max-length"], 2);
    assert_eq!(cluster.http(2, "GET", "/api/queues/%2f/retired", "").0, 404);
    assert_eq!(cluster.column(2, "/api/vhosts", "/name"), [r#""/""#]);
}
