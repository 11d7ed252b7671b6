//! What clients see when a leader goes.

use super::Cluster;
use lapin::options::BasicPublishOptions;
use sluice_tests::{body, eventually, in_time, interceptor, next, number, persistent, text, wait_for};

fn dedup(window: &str) -> String {
    interceptor("dedup", &format!("until = \"window\", window = \"{window}\""))
}

#[tokio::test]
async fn keys_holds_and_unacked_messages_outlive_their_leader() {
    let mut cluster = Cluster::start(&dedup("1h"));
    let [leader, follower, other] = cluster.roles();
    let client = cluster.client(follower).await;
    client.declare("invoices", &[]).await;
    client.declare("reminders", &[]).await;
    client.declare_exchange("later", "x-delayed-message", &[("x-delayed-type", text("fanout"))]).await;
    client.bind("reminders", "later", "").await;
    for invoice in ["acked", "held", "waiting"] {
        client.send("invoices", invoice).await;
    }
    client.ack(&client.get("invoices").await.unwrap()).await;
    let mut consumer = client.subscribe("invoices", 1).await;
    let held = next(&mut consumer).await;
    assert_eq!((body(&held).as_str(), held.redelivered), ("held", false));
    assert!(client.publish("later", "", b"due", persistent(&[("x-delay", number(1500))])).await);

    cluster.nodes[leader].kill();
    client.close().await;

    let client = cluster.client(other).await;
    client.send("invoices", "acked").await;
    let held = client.get("invoices").await.unwrap();
    assert_eq!((body(&held).as_str(), held.redelivered), ("held", true));
    assert_eq!(client.drain("invoices").await, ["waiting"]);
    eventually(async || client.depth("reminders").await, 1).await;

    // Another failover neither fires the timer again nor brings back what was acked.
    client.ack(&held).await;
    client.send("invoices", "last").await;
    cluster.nodes[leader].launch();
    cluster.insist(leader, &["transfer", super::NAMES[leader]]);
    let client = cluster.client(leader).await;
    assert_eq!(client.drain("invoices").await, ["last"]);
    assert_eq!(client.drain("reminders").await, ["due"]);
    let totals = cluster.http(follower, "GET", "/api/queues/%2f/reminders", "");
    assert_eq!(totals.0, 200, "a follower asks the leader: {}", totals.1);
}

#[tokio::test]
async fn a_leader_that_is_cut_off_confirms_nothing_and_says_so() {
    let cluster = Cluster::start("");
    let [leader, follower, _] = cluster.roles();
    let stranded = cluster.client(leader).await;
    stranded.declare("jobs", &[]).await;
    stranded.send("jobs", "before").await;

    cluster.network.isolate(leader);
    let options = BasicPublishOptions::default();
    let publishing = async {
        stranded.channel.basic_publish("".into(), "jobs".into(), options, b"lost", persistent(&[])).await?.await
    };
    assert!(!in_time(publishing).await.is_ok_and(|confirm| confirm.is_ack()));
    cluster.wait_until_unready(leader, "majority");
    cluster.client(follower).await.send("jobs", "after").await;

    cluster.network.heal();
    assert_eq!(cluster.client(leader).await.drain("jobs").await, ["before", "after"]);
}

#[tokio::test]
async fn a_leader_that_is_cut_off_confirms_no_transient_message_either() {
    let cluster = Cluster::start("");
    let [leader, ..] = cluster.roles();
    let stranded = cluster.client(leader).await;
    stranded.declare("jobs", &[]).await;

    cluster.network.isolate(leader);
    let (options, transient) = (BasicPublishOptions::default(), lapin::BasicProperties::default());
    let publishing =
        async { stranded.channel.basic_publish("".into(), "jobs".into(), options, b"lost", transient).await?.await };
    assert!(!in_time(publishing).await.is_ok_and(|confirm| confirm.is_ack()));
}

/// No timer could elect another before the test gives up.
#[tokio::test]
async fn a_leader_whose_connections_close_is_replaced_without_its_timeout() {
    let mut cluster = Cluster::prepare(3, "election_timeout = \"60s\"\n");
    cluster.form();
    let [leader, follower, _] = cluster.roles();
    let client = cluster.client(follower).await;
    client.declare("jobs", &[]).await;
    client.send("jobs", "before").await;
    cluster.nodes[leader].kill();
    assert_eq!(cluster.client(follower).await.drain("jobs").await, ["before"]);
}

#[tokio::test]
async fn a_node_with_other_chains_cannot_lead_until_most_have_them() {
    let cluster = Cluster::start("");
    let [leader, odd, other] = cluster.roles();
    cluster.nodes[odd].reload(&cluster.config(odd, &dedup("1h"))).unwrap();
    wait_for("the difference to be seen", || {
        cluster.command(leader, &["status"]).success().contains("cannot lead").then_some(())
    });
    let refusal = cluster.command(leader, &["transfer", super::NAMES[odd]]).failure();
    assert!(refusal.contains("it has the interceptor \"dedup\", which the cluster does not"), "{refusal}");

    cluster.nodes[other].reload(&cluster.config(other, &dedup("1h"))).unwrap();
    wait_for("the old chains' node to step down", || (cluster.leaders(odd)[0] != leader).then_some(()));
    let client = cluster.client(leader).await;
    client.declare("jobs", &[]).await;
    client.send("jobs", "once").await;
    client.send("jobs", "once").await;
    assert_eq!(client.drain("jobs").await, ["once"]);
}

#[tokio::test]
async fn what_a_dead_followers_clients_held_goes_back_to_its_queue() {
    let cluster = Cluster::start("");
    let [leader, follower, _] = cluster.roles();
    let (near, far) = (cluster.client(leader).await, cluster.client(follower).await);
    near.declare("jobs", &[]).await;
    near.send("jobs", "job").await;
    far.get("jobs").await.unwrap();

    cluster.network.isolate(follower);
    eventually(async || near.depth("jobs").await, 1).await;
}
