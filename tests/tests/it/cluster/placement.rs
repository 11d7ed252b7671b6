//! Vhosts that are on some members and not on others.

use super::{Cluster, NAMES, connect};
use serde_json::Value;
use sluice_tests::{Client, Sluice, interceptor, run, sluice_command, wait_for};

/// Nothing here waits for a timeout, and a busy machine must not bring one about.
const PATIENT: &str = "election_timeout = \"5s\"\n";

/// A vhost as the status shows it, with members by their places.
#[derive(Debug)]
struct Placed {
    name: String,
    leader: usize,
    members: Vec<usize>,
}

fn vhost(name: &str) -> String {
    let rights = "configure = \".*\"\nwrite = \".*\"\nread = \".*\"";
    format!("[[vhost]]\nname = \"{name}\"\n[[permission]]\nuser = \"guest\"\nvhost = \"{name}\"\n{rights}\n")
}

/// `None` while it moves.
fn placed(group: &Value, members: usize) -> Option<Placed> {
    let place = |name: &Value| NAMES.iter().position(|known| name == known);
    let (replicas, wanted) = (group["replicas"].as_array()?, group["wanted_replicas"].as_u64()? as usize);
    let is_settled = replicas.iter().all(|replica| replica["voter"] == true && replica["leaving"] == false);
    (is_settled && replicas.len() == wanted.min(members)).then_some(Placed {
        name: group["vhost"].as_str()?.into(),
        leader: place(&group["leader"])?,
        members: replicas.iter().map(|replica| place(&replica["member"])).collect::<Option<_>>()?,
    })
}

impl Cluster {
    /// Waits until nothing moves among these members, and each has just the stores that it should.
    fn wait_for_placement(&self, members: &[usize], holds: impl Fn(&[Placed]) -> bool) -> Vec<Placed> {
        wait_for("the replicas to settle", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let status: Value =
                serde_json::from_str(&self.http(members[0], "GET", "/api/sluice/v1/cluster", "").1).ok()?;
            let all: Vec<_> =
                status["groups"].as_array()?[1..].iter().map(|it| placed(it, members.len())).collect::<Option<_>>()?;
            let has_its_own = |&node: &usize| self.stores(node) == count(&all, |it| it.members.contains(&node));
            (!all.is_empty() && holds(&all) && members.iter().all(has_its_own)).then_some(all)
        })
    }

    fn stores(&self, node: usize) -> usize {
        let files = std::fs::read_dir(self.nodes[node].data_dir().join("vhosts")).unwrap().flatten();
        files.filter(|file| file.path().extension().is_some_and(|it| it == "redb")).count()
    }

    async fn client_of(&self, node: usize, vhost: &str) -> Client {
        connect(&self.url(node).replace("%2f", &vhost.replace('/', "%2f"))).await
    }

    /// Of the vhost `/`.
    fn set_replicas(&self, node: usize, count: usize) {
        assert_eq!(self.http(node, "PUT", "/api/vhosts/%2f", &format!("{{\"replicas\": {count}}}")), (204, "".into()));
    }
}

fn count(all: &[Placed], holds: impl Fn(&Placed) -> bool) -> usize {
    all.iter().filter(|it| holds(it)).count()
}

#[tokio::test]
async fn nine_members_each_store_a_third_of_the_vhosts_and_serve_them_all() {
    let vhosts = vhost("second") + &vhost("third");
    let mut cluster = Cluster::prepare(9, &(PATIENT.to_owned() + &vhosts));
    cluster.form();
    for name in ["/", "second", "third"] {
        let client = cluster.client_of(0, name).await;
        client.declare("jobs", &[]).await;
        client.send("jobs", name).await;
        client.close().await;
    }
    (3..9).for_each(|node| cluster.join(node, 0));
    let nine = Vec::from_iter(0..9);
    let is_level = |all: &[Placed]| nine.iter().all(|node| count(all, |it| it.members.contains(node)) == 1);
    let all = cluster.wait_for_placement(&nine, is_level);

    let mut single = Sluice::prepare(&vhosts);
    let request = serde_json::json!({ "path": single.data_dir() }).to_string();
    let (status, answer) = cluster.http(8, "POST", "/api/sluice/v1/backup", &request);
    assert!(status < 300, "{answer}");
    single.launch();
    for Placed { name, .. } in &all {
        let url = single.amqp_url().replace("%2f", &name.replace('/', "%2f"));
        assert_eq!(connect(&url).await.drain("jobs").await, [name.as_str()], "a backup lacks no vhost");
    }

    // A third of the cluster goes, with every leader.
    all.iter().for_each(|placed| cluster.nodes[placed.leader].kill());
    for (placed, next) in all.iter().zip(all.iter().cycle().skip(1)) {
        let stranger = *next.members.iter().find(|&&node| node != next.leader).unwrap();
        let client = cluster.client_of(stranger, &placed.name).await;
        let path = format!("/api/queues/{}/jobs", placed.name.replace('/', "%2f"));
        let (_, queue) = cluster.http(stranger, "GET", &path, "");
        assert_eq!(serde_json::from_str::<Value>(&queue).unwrap()["messages"], 1, "{queue}");
        assert_eq!(client.drain("jobs").await, [placed.name.as_str()]);
    }
}

#[tokio::test]
async fn replicas_go_and_come_back_and_a_lone_one_moves_before_its_member_is_removed() {
    let mut cluster = Cluster::prepare(3, &(PATIENT.to_owned() + &interceptor("dedup", "")));
    cluster.form();
    let has = |wanted: usize| move |all: &[Placed]| all[0].members.len() == wanted;
    for count in ["0", "8"] {
        let (status, why) = cluster.http(0, "PUT", "/api/vhosts/%2f", &format!("{{\"replicas\": {count}}}"));
        assert!(status == 400 && why.contains("1 to 7"), "{status} {why}");
    }
    for (round, replicas) in [1, 3, 1].into_iter().enumerate() {
        cluster.set_replicas(1, replicas);
        cluster.wait_for_placement(&[0, 1, 2], has(replicas));
        let client = cluster.client(round).await;
        client.declare("jobs", &[]).await;
        for earlier in 0..=round {
            client.send("jobs", &earlier.to_string()).await;
        }
    }
    assert!(cluster.http(2, "GET", "/api/definitions", "").1.contains(r#""replicas":1"#));

    let only = cluster.wait_for_placement(&[0, 1, 2], has(1))[0].leader;
    let others = [(only + 1) % 3, (only + 2) % 3];
    assert!(cluster.command(only, &["transfer", NAMES[others[0]], "--vhost", "/"]).failure().contains("no replica"));
    cluster.insist(others[0], &["remove", NAMES[only]]);
    cluster.nodes[only].kill();
    let heir = cluster.wait_for_placement(&others, has(1))[0].leader;
    let stranger = others[0] + others[1] - heir;
    let client = cluster.client(stranger).await;
    client.send("jobs", "0").await;
    assert_eq!(client.drain("jobs").await, ["0", "1", "2"]);

    cluster.nodes[stranger].kill();
    let data = cluster.nodes[stranger].data_dir();
    let offline = |arguments: &[&str]| run(sluice_command().arg("data").args(arguments).arg("-d").arg(&data), "");
    assert!(offline(&["verify"]).success().contains("only other members"));
    let copy = cluster.nodes[stranger].folder().join("copy");
    assert!(offline(&["backup", copy.to_str().unwrap()]).failure().contains("no replica of vhost \"/\""));
    assert!(cluster.command(stranger, &["init", "--force"]).failure().contains("no replica of vhost \"/\""));
}

#[tokio::test]
async fn a_dead_members_replicas_are_made_again_unless_it_had_the_only_one() {
    let mut cluster = Cluster::prepare(4, "election_timeout = \"2s\"\n");
    cluster.form();
    cluster.join(3, 0);
    wait_for("its vote", || (cluster.status(0)["groups"][0]["replicas"][3]["voter"] == true).then_some(()));
    assert_eq!(cluster.http(0, "PUT", "/api/vhosts/lone", r#"{"replicas": 1}"#).0, 201);
    let all = cluster.wait_for_placement(&[0, 1, 2, 3], |all| all.len() == 2);
    assert_eq!((&all[0].members[..], &all[1].members[..]), (&[0, 1, 2][..], &[3][..]));
    let client = cluster.client(3).await;
    client.declare("jobs", &[]).await;
    client.send("jobs", "kept").await;

    cluster.nodes[3].kill();
    assert!(cluster.command(0, &["remove", "d"]).failure().contains("vhost \"lone\" has no leader without \"d\""));
    wait_for("readiness", || (cluster.http(0, "GET", "/health/ready", "").0 == 200).then_some(()));
    cluster.nodes[3].launch();
    cluster.nodes[0].kill();
    cluster.insist(1, &["remove", "a"]);
    cluster.wait_for_placement(&[1, 2, 3], |all| all[0].members == [1, 2, 3]);
    cluster.insist(3, &["transfer", "d", "--vhost", "/"]);
    assert_eq!(cluster.client(3).await.drain("jobs").await, ["kept"]);
}

#[tokio::test]
async fn a_vhost_whose_members_all_have_other_chains_than_the_cluster_goes_on_with_those() {
    let mut cluster = Cluster::prepare(3, PATIENT);
    cluster.form();
    cluster.set_replicas(0, 1);
    let only = cluster.wait_for_placement(&[0, 1, 2], |all| all[0].members.len() == 1)[0].leader;
    cluster.nodes[only].write("sluice.toml", cluster.config(only, &(PATIENT.to_owned() + &interceptor("dedup", ""))));
    cluster.nodes[only].restart();
    let client = cluster.client((only + 1) % 3).await;
    client.declare("jobs", &[]).await;
    client.send("jobs", "once").await;
    client.send("jobs", "once").await;
    assert_eq!(client.drain("jobs").await, ["once"]);
}

#[tokio::test]
async fn a_reload_adds_vhosts_with_their_queues_and_spreads_their_leaders() {
    const ADDED: usize = 11;
    let mut cluster = Cluster::prepare(3, PATIENT);
    cluster.form();
    let tables =
        (0..ADDED).map(|it| format!("[[queue]]\nvhost = \"v{it}\"\nname = \"jobs\"\n") + &vhost(&format!("v{it}")));
    cluster.nodes[1].reload(&cluster.config(1, &(PATIENT.to_owned() + &tables.collect::<String>()))).unwrap();
    cluster.wait_for_placement(&[0, 1, 2], |all| all.len() == 1 + ADDED);
    let queues: Value = serde_json::from_str(&cluster.http(1, "GET", "/api/queues", "").1).unwrap();
    assert_eq!(queues.as_array().unwrap().iter().filter(|queue| queue["name"] == "jobs").count(), ADDED);
    cluster.insist(0, &["transfer"]);
    cluster
        .wait_for_placement(&[0, 1, 2], |all| (0..3).all(|node| count(all, |it| it.leader == node) == (1 + ADDED) / 3));
}

#[test]
fn a_vhost_that_is_down_is_named_and_holds_up_no_other_transfer() {
    let mut cluster = Cluster::prepare(3, "election_timeout = \"2s\"\n");
    cluster.form();
    assert_eq!(cluster.http(0, "PUT", "/api/vhosts/lone", r#"{"replicas": 1}"#).0, 201);
    ["x", "y"].iter().for_each(|name| assert_eq!(cluster.http(0, "PUT", &format!("/api/vhosts/{name}"), "").0, 201));
    let dead = cluster.wait_for_placement(&[0, 1, 2], |all| all.len() == 4)[1].leader;
    let (busy, idle) = ((dead + 1) % 3, (dead + 2) % 3);
    // The first vhost stays where it is when the leads are spread, and the last one moves.
    ["/", "x", "y"].iter().for_each(|name| cluster.insist(busy, &["transfer", NAMES[busy], "--vhost", name]));
    cluster.nodes[dead].kill();
    wait_for("no leader", || cluster.status(busy)["groups"][2]["leader"].is_null().then_some(()));
    assert!(cluster.status(busy)["groups"][2]["replicas"][0]["lag"].is_null());
    let (status, why) = cluster.http(busy, "GET", "/api/queues", "");
    assert!(status == 503 && why.contains("lone"), "{status} {why}");
    let names_it = |(status, overview): (u16, String)| status == 200 && overview.contains(r#""vhosts_down":["lone"]"#);
    wait_for("an overview", || names_it(cluster.http(busy, "GET", "/api/overview", "")).then_some(()));

    let outcome = cluster.command(busy, &["transfer"]);
    assert!(outcome.failure().contains(&format!("{:?} now leads", NAMES[idle])));
    assert!(
        cluster.http(busy, "GET", "/api/sluice/v1/audit?event=vhost.transferred&vhost=y", "").1.contains(NAMES[idle])
    );
}
