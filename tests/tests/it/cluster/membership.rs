//! Forming a cluster, and changing who is in it.

use super::{Cluster, NAMES, SECRET, connect};
use rustix::process::{Pid, Signal, kill_process};
use sluice_tests::{Client, Sluice, eventually, run, sluice_command, wait_for};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[tokio::test]
async fn a_single_nodes_data_reaches_new_members_and_outlives_it() {
    let mut cluster = Cluster::prepare(3, "");
    let bodies: Vec<_> = (0..40).map(|number| format!("{number:60000}")).collect();
    cluster.nodes[0].write("sluice.toml", "[[vhost]]\nname = \"second\"\n[[vhost]]\nname = \"third\"\n");
    cluster.nodes[0].launch();
    let client = cluster.nodes[0].client().await;
    client.declare("backlog", &[]).await;
    for body in &bodies {
        client.send("backlog", body).await;
    }
    client.close().await;
    cluster.nodes[0].stop();

    cluster.nodes[0].write("sluice.toml", cluster.config(0, ""));
    assert!(run(&mut cluster.nodes[0].serve_command(), "").failure().contains("sluice cluster init"));
    assert!(cluster.command(0, &["join", &cluster.listen[1][0].to_string()]).failure().contains("single node's data"));
    cluster.form();
    assert!(cluster.nodes[1].log().contains("from a snapshot"));
    let leaders = || BTreeSet::from_iter(cluster.leaders(1));
    wait_for("each member to lead one", || (leaders().len() == 3).then_some(()));
    cluster.insist(1, &["transfer", "b"]);
    assert_eq!(leaders(), [1].into());
    cluster.insist(1, &["transfer"]);
    assert_eq!(leaders(), [0, 1, 2].into());

    cluster.insist(0, &["remove", "a"]);
    cluster.wait_until_unready(0, "removed");
    cluster.nodes[0].stop();
    cluster.wait_for_voters(1, &["b", "c"]);
    assert!(cluster.client(2).await.drain("backlog").await == bodies);

    cluster.nodes[0].write("sluice.toml", "");
    assert!(run(&mut cluster.nodes[0].serve_command(), "").failure().contains("no [cluster] table"));
}

#[tokio::test]
async fn users_and_vhosts_made_on_one_node_work_on_the_others() {
    let mut cluster = Cluster::start("");
    cluster.nodes[2].stop();
    for (path, body) in [
        ("/api/vhosts/shop", "{}"),
        ("/api/users/ann", r#"{"password": "secret", "tags": ""}"#),
        ("/api/permissions/shop/ann", r#"{"configure": ".*", "write": ".*", "read": ".*"}"#),
    ] {
        let (status, answer) = cluster.http(1, "PUT", path, body);
        assert!(status < 300, "{path}: {answer}");
    }
    let url = |node: usize| format!("amqp://ann:secret@{}/shop", cluster.listen[node][1]);
    let (first, last) = (url(0), url(2));
    let client = Client::connect(&first).await.unwrap();
    client.declare("orders", &[]).await;
    client.send("orders", "order 1").await;

    cluster.nodes[2].launch();
    let client = connect(&last).await;
    assert_eq!(client.drain("orders").await, ["order 1"]);
    assert_eq!(cluster.http(0, "DELETE", "/api/vhosts/shop", "").0, 204);
    eventually(async || client.connection.status().connected(), false).await;
    wait_for("the store to go", || (!cluster.nodes[2].data_dir().join("vhosts/2.redb").exists()).then_some(()));
}

#[test]
fn a_join_needs_the_secret_and_a_name_that_is_not_running() {
    let mut cluster = Cluster::prepare(2, "");
    cluster.command(0, &["init"]).success();
    assert!(cluster.command(0, &["init"]).success().contains("already belongs to a cluster"));
    cluster.nodes[0].launch();
    let (config, first) = (cluster.config(1, ""), cluster.listen[0][0].to_string());
    for (from, to, complaint) in
        [(SECRET, "another secret that is long", "secret"), ("name = \"b\"", "name = \"a\"", "is running")]
    {
        cluster.nodes[1].write("sluice.toml", config.replace(from, to));
        let refusal = cluster.command(1, &["join", &first]).failure();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    assert!(cluster.command(0, &["remove", "a"]).failure().contains("last member"));
    assert_eq!(cluster.status(0)["members"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_lone_survivor_can_start_a_new_cluster_with_all_that_was_confirmed() {
    let mut cluster = Cluster::start("");
    let [leader, ..] = cluster.roles();
    let client = cluster.client(leader).await;
    client.declare("jobs", &[]).await;
    client.send("jobs", "first").await;
    client.send("jobs", "last").await;
    cluster.nodes.iter_mut().for_each(|node| node.kill());

    cluster.command(leader, &["init", "--force"]).success();
    cluster.nodes[leader].launch();
    assert_eq!(cluster.client(leader).await.drain("jobs").await, ["first", "last"]);
}

#[tokio::test]
async fn a_leaders_backup_is_a_single_nodes_folder_with_all_that_was_confirmed() {
    let cluster = Cluster::start("");
    let ([leader, ..], mut single) = (cluster.roles(), Sluice::prepare(""));
    let client = cluster.client(leader).await;
    client.declare("jobs", &[]).await;
    client.send("jobs", "just now").await;
    let request = serde_json::json!({ "path": single.data_dir() }).to_string();
    let (status, answer) = cluster.http(leader, "POST", "/api/sluice/v1/backup", &request);
    assert!(status < 300, "{answer}");
    single.launch();
    assert_eq!(single.client().await.drain("jobs").await, ["just now"]);
}

#[tokio::test]
async fn members_with_certificates_talk_only_over_tls() {
    let mut cluster = Cluster::prepare(3, "certificate = \"own.pem\"\nkey = \"own.key\"\nca = \"own.pem\"\n");
    let hosts: Vec<_> = cluster.listen.iter().map(|[address, _]| address.ip().to_string()).collect();
    let shared = rcgen::generate_simple_self_signed(hosts).unwrap();
    for node in &cluster.nodes {
        node.write("own.pem", shared.cert.pem());
        node.write("own.key", shared.signing_key.serialize_pem());
    }
    cluster.form();
    let client = cluster.client(2).await;
    client.declare("jobs", &[]).await;
    client.send("jobs", "sealed").await;
    assert_eq!(cluster.client(1).await.drain("jobs").await, ["sealed"]);

    cluster.nodes[0].write("sluice.toml", cluster.config(0, ""));
    assert!(cluster.command(0, &["status"]).failure().contains("TLS"));
}

#[tokio::test]
async fn one_command_runs_a_cluster_to_try() {
    let mut process = sluice_command().args(["cluster", "try", "--free-ports"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
    let shown: Vec<_> = lines.by_ref().take_while(|line| !line.contains("Ctrl-C")).collect();
    let urls: Vec<_> = shown
        .iter()
        .flat_map(|line| line.split(' '))
        .filter(|word| word.starts_with("amqp://"))
        .map(String::from)
        .collect();
    let using = tokio::spawn(async move {
        assert_eq!(urls.len(), NAMES[..3].len());
        let client = connect(&urls[1]).await;
        client.declare("jobs", &[]).await;
        client.send("jobs", "hello").await;
        connect(&urls[2]).await.drain("jobs").await
    });
    let received = using.await;
    kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
    assert!(process.wait().unwrap().success());
    assert_eq!(received.unwrap(), ["hello"]);
}
