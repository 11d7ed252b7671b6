//! Damage on one disk, while other replicas are sound.

use super::{Cluster, NAMES};
use std::fs;

const DAMAGED: &[u8] = b"marker-07";

fn bodies() -> Vec<String> {
    (0..20).map(|number| format!("marker-{number:02}{:500}", "")).collect()
}

impl Cluster {
    async fn with_jobs() -> Self {
        let cluster = Self::start("");
        let client = cluster.client(0).await;
        client.declare("jobs", &[]).await;
        for body in bodies() {
            client.send("jobs", &body).await;
        }
        cluster.wait_until_level(0);
        cluster
    }

    /// The first node leads, and has a flipped bit in one of the queue's bodies.
    async fn with_damaged_leader() -> Self {
        let mut cluster = Self::with_jobs().await;
        cluster.damage(0, "vhosts/1.redb", DAMAGED);
        cluster.insist(0, &["transfer", "a"]);
        cluster
    }

    /// Stops a node, flips a bit wherever the file has these bytes, and starts it again.
    fn damage(&mut self, node: usize, file: &str, marker: &[u8]) {
        self.nodes[node].stop();
        let store = self.nodes[node].data_dir().join(file);
        let (bytes, file) = (fs::read(&store).unwrap(), fs::File::options().write(true).open(&store).unwrap());
        let blocks = bytes.chunks(4096).enumerate().filter(|(_, block)| **block != [0; 4096]);
        let places = blocks.flat_map(|(index, block)| index * 4096..index * 4096 + block.len());
        let places: Vec<_> = places.filter(|&at| bytes[at..].starts_with(marker)).collect();
        assert!(!places.is_empty());
        for at in places {
            std::os::unix::fs::FileExt::write_all_at(&file, &[marker[0] ^ 0x20], at as u64).unwrap();
        }
        self.nodes[node].launch();
    }
}

#[tokio::test]
async fn a_leader_delivers_a_peers_copy_of_a_damaged_body_and_keeps_it() {
    let mut cluster = Cluster::with_damaged_leader().await;
    let client = cluster.client(1).await;
    for body in bodies() {
        assert_eq!(sluice_tests::body(&client.get("jobs").await.unwrap()), body);
    }
    assert!(cluster.nodes[0].log().contains("repaired 1 damaged bodies"));

    cluster.nodes.iter_mut().for_each(|node| node.kill());
    cluster.command(0, &["init", "--force"]).success();
    cluster.nodes[0].launch();
    assert_eq!(cluster.client(0).await.drain("jobs").await, bodies());
}

#[tokio::test]
async fn a_new_member_gets_a_body_that_is_damaged_on_the_leader() {
    let mut cluster = Cluster::with_damaged_leader().await;
    cluster.nodes[2].kill();
    fs::remove_dir_all(cluster.nodes[2].data_dir()).unwrap();
    cluster.join(2, 0);
    cluster.wait_for_voters(0, &NAMES[..3]);
    cluster.wait_until_level(0);
    assert!(cluster.nodes[0].log().contains("repaired 1 damaged bodies"));

    cluster.nodes.iter_mut().for_each(|node| node.kill());
    cluster.command(2, &["init", "--force"]).success();
    cluster.nodes[2].launch();
    assert_eq!(cluster.client(2).await.drain("jobs").await, bodies());
}

#[tokio::test]
async fn a_replica_whose_log_is_damaged_gets_its_leaders_copy() {
    let mut cluster = Cluster::with_jobs().await;
    // The queue's name is in Raft's entries, without which a replica does not open. A copy has it only in the engine's
    // log, which the standby reads. The registry has the members' addresses.
    let address = cluster.network.addresses[0].to_string();
    let damages = [("vhosts/1.redb", "jobs"), ("vhosts/1.redb", "jobs"), ("cluster.redb", &address)];
    for (file, marker) in damages {
        cluster.damage(2, file, marker.as_bytes());
        cluster.nodes[2].wait_for_log("repaired the damaged replica");
        cluster.wait_until_level(2);
    }
    cluster.insist(2, &["transfer", "c"]);
    cluster.client(2).await.send("jobs", "later").await;

    cluster.nodes.iter_mut().for_each(|node| node.kill());
    cluster.command(2, &["init", "--force"]).success();
    cluster.nodes[2].launch();
    assert_eq!(cluster.client(2).await.drain("jobs").await, [bodies(), vec!["later".into()]].concat());
}
