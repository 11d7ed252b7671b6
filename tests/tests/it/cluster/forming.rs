//! Nodes that find their cluster by themselves, and folders that are not what their cluster knows.

use super::{Cluster, NAMES};
use sluice_tests::{run, wait_for};
use std::fs;
use std::process::Command;

impl Cluster {
    /// It must find its own address among them.
    fn list_peers(&self, node: usize) {
        let ([listen, _], advertise) = (self.listen[node], self.network.addresses[node]);
        let config = self.config(node, &format!("peers = {:?}\n", self.peers()));
        let own = format!("listen = \"{listen}\"\nadvertise = \"{advertise}\"");
        self.nodes[node].write("sluice.toml", config.replace(&own, &format!("listen = \"0.0.0.0:{}\"", listen.port())));
    }

    fn peers(&self) -> Vec<String> {
        self.network.addresses.iter().map(ToString::to_string).collect()
    }

    async fn keep_one(&self, node: usize) {
        let client = self.client(node).await;
        client.declare("jobs", &[]).await;
        client.send("jobs", "kept").await;
    }

    fn wipe(&mut self, node: usize) {
        self.nodes[node].kill();
        fs::remove_dir_all(self.nodes[node].data_dir()).unwrap();
    }

    /// Starts a node that the others turn away, before or after it has opened its ports, and returns its log.
    fn turned_away(&mut self, node: usize) -> String {
        self.nodes[node].spawn();
        assert!(!self.nodes[node].wait().success());
        self.nodes[node].log()
    }
}

#[tokio::test]
async fn peers_form_one_cluster_in_any_order_and_a_wiped_one_rejoins() {
    let mut cluster = Cluster::prepare(3, "");
    (0..3).for_each(|node| cluster.list_peers(node));
    for node in [2, 0] {
        cluster.nodes[node].spawn();
        cluster.nodes[node].wait_for_log("waiting for the cluster");
    }
    cluster.nodes[1].spawn();
    cluster.nodes.iter_mut().for_each(|node| node.wait_until_ready());
    cluster.wait_until_formed();
    let members = cluster.status(1)["members"].clone();
    assert!((0..3).all(|node| members[node]["address"] == cluster.peers()[node]), "{members}");
    cluster.keep_one(1).await;

    // The one that founded it does not found another, though it reaches nobody.
    cluster.wipe(0);
    (1..3).for_each(|node| cluster.nodes[node].kill());
    cluster.nodes[0].spawn();
    cluster.nodes[0].wait_for_log("waiting for the cluster");
    (1..3).for_each(|node| cluster.nodes[node].spawn());
    cluster.nodes.iter_mut().for_each(|node| node.wait_until_ready());
    cluster.wait_for_voters(0, &NAMES[..3]);
    cluster.insist(0, &["transfer", "a"]);
    assert_eq!(cluster.client(0).await.drain("jobs").await, ["kept"]);
}

#[tokio::test]
async fn a_wiped_node_that_ran_init_again_gives_way_to_its_cluster() {
    let mut cluster = Cluster::start("");
    cluster.keep_one(1).await;
    cluster.wipe(0);
    cluster.command(0, &["init"]).success();
    assert!(cluster.turned_away(0).contains("began a new cluster"));
    assert!(run(&mut cluster.nodes[0].serve_command(), "").failure().contains("sluice cluster join"));

    cluster.join(0, 1);
    cluster.wait_for_voters(1, &NAMES[..3]);
    assert_eq!(cluster.client(0).await.drain("jobs").await, ["kept"]);
    cluster.nodes[0].stop();
    assert!(cluster.command(0, &["join", "127.0.0.1:1"]).success().contains("already belongs"));
}

#[tokio::test]
async fn an_old_copy_of_a_folder_is_noticed_even_by_members_that_have_restarted() {
    let mut cluster = Cluster::start("");
    let (data, copy) = (cluster.nodes[2].data_dir(), cluster.nodes[2].folder().join("copy"));
    let read = |node: &sluice_tests::Sluice, file: &str| {
        serde_json::from_slice::<serde_json::Value>(&fs::read(node.data_dir().join(file)).unwrap()).unwrap()
    };
    cluster.nodes[2].stop();
    let id = read(&cluster.nodes[2], "cluster.json")["node"].to_string();
    let copied = read(&cluster.nodes[2], "history.json")["generation"].as_u64();
    assert!(Command::new("cp").arg("-a").args([&data, &copy]).status().unwrap().success());
    cluster.nodes[2].launch();
    cluster.keep_one(2).await;
    for witness in &cluster.nodes[..2] {
        let seen = || read(witness, "history.json")["seen"][&id].as_u64();
        wait_for("its next generation to be seen", || (seen() > copied).then_some(()));
    }
    cluster.nodes.iter_mut().for_each(|node| node.kill());
    fs::remove_dir_all(&data).and_then(|()| fs::rename(&copy, &data)).unwrap();

    cluster.nodes[0].launch();
    assert!(cluster.turned_away(2).contains("an old copy"));
    cluster.nodes[1].launch();
    cluster.list_peers(2);
    cluster.nodes[2].launch();
    cluster.wait_for_voters(0, &NAMES[..3]);
    assert!(cluster.nodes[2].log().contains("former data is now in"));
    assert_eq!(cluster.client(2).await.drain("jobs").await, ["kept"]);
}

#[tokio::test]
async fn an_old_copy_of_one_store_is_noticed_by_its_leader() {
    let mut cluster = Cluster::start("");
    cluster.insist(0, &["transfer", "a"]);
    let store = cluster.nodes[2].data_dir().join("vhosts/1.redb");
    cluster.nodes[2].stop();
    let copy = cluster.nodes[2].folder().join("copy.redb");
    assert!(Command::new("cp").args([&store, &copy]).status().unwrap().success());
    cluster.nodes[2].launch();
    cluster.keep_one(0).await;
    cluster.wait_until_level(0);
    cluster.nodes[2].stop();
    fs::rename(&copy, &store).unwrap();
    assert!(cluster.turned_away(2).contains("an old copy"));
}
