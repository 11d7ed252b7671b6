//! Damage on one disk, while other replicas are sound.

use super::{Cluster, NAMES};
use std::fs;

const DAMAGED: &[u8] = b"marker-07";

fn bodies() -> Vec<String> {
    (0..20).map(|number| format!("marker-{number:02}{:500}", "")).collect()
}

impl Cluster {
    /// The first node leads, and has a flipped bit in one of the queue's bodies.
    async fn with_damaged_leader() -> Self {
        let mut cluster = Self::start("");
        let client = cluster.client(0).await;
        client.declare("jobs", &[]).await;
        for body in bodies() {
            client.send("jobs", &body).await;
        }
        cluster.wait_until_level(0);
        cluster.nodes[0].stop();
        let store = cluster.nodes[0].data_dir().join("vhosts/1.redb");
        let (bytes, file) = (fs::read(&store).unwrap(), fs::File::options().write(true).open(&store).unwrap());
        let blocks = bytes.chunks(4096).enumerate().filter(|(_, block)| **block != [0; 4096]);
        let places = blocks.flat_map(|(index, block)| index * 4096..index * 4096 + block.len());
        for at in places.filter(|&at| bytes[at..].starts_with(DAMAGED)) {
            std::os::unix::fs::FileExt::write_all_at(&file, b"M", at as u64).unwrap();
        }
        cluster.nodes[0].launch();
        cluster.insist(0, &["transfer", "a"]);
        cluster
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
