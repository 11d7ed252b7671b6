//! Clusters of real processes.

mod failover;
mod faults;
mod forming;
mod history;
mod membership;
mod network;
mod operating;
mod placement;
mod repair;
mod workload;

use network::Network;
use serde_json::Value;
use sluice_tests::{Client, DEADLINE, Ran, Sluice, run, sluice_command, wait_for};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const NAMES: [&str; 9] = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
/// Below those that the system hands out, of which any outgoing connection may take one while its node is down.
const PORTS: Range<u16> = 10_000..16_000;
const SECRET: &str = "a secret that is only for tests";

/// Nodes that keep their addresses through a restart: each has a loopback address of its own.
struct Cluster {
    nodes: Vec<Sluice>,
    network: Network,
    listen: Vec<[SocketAddr; 2]>,
    /// Elections are timed, so a machine runs one cluster at a time.
    _alone: MutexGuard<'static, ()>,
}

impl Cluster {
    /// Nodes that have a config, but are no members yet. `config` follows the `[cluster]` table's own keys.
    fn prepare(count: usize, config: &str) -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        let (high, low) = (fastrand::u8(1..), fastrand::u8(..));
        // Free on every address, as a node that lists its peers listens on all.
        let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).is_ok();
        let mut ports = PORTS.cycle().skip(fastrand::usize(..PORTS.len())).filter(is_free);
        let mut free = |node: usize| (Ipv4Addr::new(127, high, low, 1 + node as u8), ports.next().unwrap()).into();
        let listen: Vec<[SocketAddr; 2]> = (0..count).map(|node| [free(node), free(node)]).collect();
        let network = Network::new(&listen.iter().map(|[cluster, _]| *cluster).collect::<Vec<_>>());
        let mut cluster = Self { nodes: Vec::new(), network, listen, _alone: alone };
        cluster.nodes = (0..count).map(|node| Sluice::prepare(&cluster.config(node, config))).collect();
        cluster
    }

    /// Three members, which all vote.
    fn start(config: &str) -> Self {
        let mut cluster = Self::prepare(3, config);
        cluster.form();
        cluster
    }

    fn form(&mut self) {
        self.command(0, &["init"]).success();
        self.nodes[0].launch();
        (1..3).for_each(|node| self.join(node, 0));
        self.wait_until_formed();
    }

    /// Waits until each of the first three nodes knows that they all vote, and is in touch with the others.
    fn wait_until_formed(&self) {
        for node in 0..3 {
            self.wait_for_voters(node, &NAMES[..3]);
            let can_lead = |member: &Value| member["reachable"] == true && member["cannot_lead"].is_null();
            wait_for("all to be heard", || self.status(node)["members"].as_array()?.iter().all(can_lead).then_some(()));
        }
    }

    fn config(&self, node: usize, rest: &str) -> String {
        let ([listen, amqp], advertise, name) = (self.listen[node], self.network.addresses[node], NAMES[node]);
        format!(
            "[listen]\namqp = \"{amqp}\"\n[cluster]\nname = \"{name}\"\nlisten = \"{listen}\"\n\
             advertise = \"{advertise}\"\nsecret = \"{SECRET}\"\n{rest}"
        )
    }

    /// `sluice cluster …` with a node's config, but for its plugins, which a debug build is slow to compile.
    fn command(&self, node: usize, arguments: &[&str]) -> Ran {
        let config = std::fs::read_to_string(self.nodes[node].config_file()).unwrap();
        let file = self.nodes[node].write("command.toml", config.split("[[").next().unwrap());
        run(sluice_command().arg("cluster").args(arguments).arg("--config").arg(file), "")
    }

    /// Repeats a command that fails during an election.
    fn insist(&self, node: usize, arguments: &[&str]) {
        let end = Instant::now() + DEADLINE;
        while let ran @ Ran { code: Some(1..) | None, .. } = self.command(node, arguments) {
            assert!(Instant::now() < end, "{arguments:?}: {}", ran.stderr);
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn join(&mut self, node: usize, through: usize) {
        self.insist(node, &["join", &self.listen[through][0].to_string()]);
        self.nodes[node].launch();
    }

    fn status(&self, node: usize) -> Value {
        serde_json::from_str(&self.command(node, &["status", "--json"]).success()).unwrap()
    }

    /// Waits until every group has a leader, and these voters.
    fn wait_for_voters(&self, asked: usize, names: &[&str]) {
        let is_formed = |group: &Value| {
            let voters = group["replicas"].as_array().unwrap().iter().filter(|replica| replica["voter"] == true);
            group["leader"].is_string()
                && voters.map(|voter| voter["member"].as_str().unwrap()).eq(names.iter().copied())
        };
        wait_for(&format!("the voters {names:?}"), || {
            std::thread::sleep(Duration::from_millis(100));
            self.status(asked)["groups"]
                .as_array()
                .filter(|groups| groups.len() > 1 && groups.iter().all(is_formed))
                .map(drop)
        });
    }

    /// Waits until no replica lacks anything.
    fn wait_until_level(&self, asked: usize) {
        let is_level = |group: &Value| {
            group["leader"].is_string() && group["replicas"].as_array().unwrap().iter().all(|it| it["lag"] == 0)
        };
        wait_for("no lag", || self.status(asked)["groups"].as_array()?.iter().all(is_level).then_some(()));
    }

    /// Each vhost's leader, by the vhost's name.
    fn leaders(&self, asked: usize) -> Vec<usize> {
        let index = |group: &Value| NAMES.iter().position(|name| group["leader"] == *name);
        wait_for("leaders", || self.status(asked)["groups"].as_array()?.get(1..)?.iter().map(index).collect())
    }

    /// The leader of `/`, and then the other two.
    fn roles(&self) -> [usize; 3] {
        let leader = self.leaders(0)[0];
        [leader, (leader + 1) % 3, (leader + 2) % 3]
    }

    fn url(&self, node: usize) -> String {
        format!("amqp://guest:guest@{}/%2f", self.listen[node][1])
    }

    /// Connects as soon as the vhost has a leader.
    async fn client(&self, node: usize) -> Client {
        connect(&self.url(node)).await
    }

    /// The status and the body of an answer from a node's HTTP API.
    fn http(&self, node: usize, method: &str, path: &str, body: &str) -> (u16, String) {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.nodes[node].http_url()));
        let request =
            request.header("authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=").header("content-type", "application/json");
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let mut answer = agent.run(request.body(body).unwrap()).unwrap();
        (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
    }

    fn wait_until_unready(&self, node: usize, because: &str) {
        let says_so = |(status, body): &(u16, String)| *status == 503 && body.contains(because);
        wait_for(because, || Some(self.http(node, "GET", "/api/health/checks/is-in-service", "")).filter(says_so));
    }
}

async fn connect(url: &str) -> Client {
    let end = Instant::now() + DEADLINE;
    loop {
        match Client::connect(url).await {
            Ok(client) => return client,
            Err(error) => assert!(Instant::now() < end, "cannot connect: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
