//! `sluice cluster try`: three real nodes on loopback, in a folder that goes when they do.

use super::status;
use crate::remote::output::{say, table};
use anyhow::{Context, Result, bail, ensure};
use sluice_cluster::{Admin, ClusterSettings};
use sluice_config::Loader;
use sluice_runtime::{ClusterStatus, GroupStatus, member::random};
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

const NAMES: [&str; 3] = ["one", "two", "three"];
/// The first node's. Each further node takes the next ones.
const PORTS: [(&str, u16); 6] =
    [("amqp", 5672), ("http", 15672), ("stomp", 61613), ("mqtt", 1883), ("openwire", 61616), ("cluster", 25672)];
/// Below those that the system hands out, of which any connection may take one while its node is down.
const SPARE_PORTS: Range<u16> = 26_000..32_000;
const PAUSE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);
/// Long enough to see the cluster serve without it.
const DOWNTIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Interceptors, users and the like for every node: a config with no [listen] or [cluster]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Take any free ports, instead of the usual ones and the two after each
    #[arg(long)]
    free_ports: bool,
}

struct ChildBroker {
    folder: PathBuf,
    config: Option<PathBuf>,
    ports: Vec<u16>,
    /// The `SLUICE_` variables that make it this node.
    variables: Vec<(String, String)>,
    settings: ClusterSettings,
    lists_users: bool,
    process: Option<Child>,
    died: Option<Instant>,
}

pub async fn run(args: Args) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    let folder = tempfile::Builder::new().prefix("sluice-cluster-").tempdir().context("cannot make a folder")?;
    let (secret, mut nodes) = (ClusterSettings::new_secret(), Vec::new());
    for (name, ports) in NAMES.into_iter().zip(ports(args.free_ports)?.chunks(PORTS.len())) {
        nodes.push(ChildBroker::prepare(name, folder.path(), args.config.clone(), ports, &secret)?);
    }
    tokio::select! {
        outcome = async { form(&mut nodes).await?; keep_running(&mut nodes).await } => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hang_up.recv() => Ok(()),
    }
}

fn ports(any: bool) -> Result<Vec<u16>> {
    let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(|_| port);
    if any {
        let start = usize::from(u16::from_le_bytes(random())) % SPARE_PORTS.len();
        let free = SPARE_PORTS.cycle().skip(start).take(SPARE_PORTS.len()).flat_map(bind);
        let free: Vec<_> = free.take(NAMES.len() * PORTS.len()).collect();
        ensure!(free.len() == NAMES.len() * PORTS.len(), "too few of the ports {SPARE_PORTS:?} are free");
        return Ok(free);
    }
    let usual = (0..NAMES.len() as u16).flat_map(|index| PORTS.map(|(_, first)| first + index));
    usual.map(|port| bind(port).with_context(|| format!("cannot use port {port}; try --free-ports"))).collect()
}

async fn form(nodes: &mut [ChildBroker]) -> Result<()> {
    let (admin, first) = (Admin::new(&nodes[0].settings, None)?, nodes[0].settings.address());
    let mut formed = ClusterStatus::default();
    for (index, node) in nodes.iter_mut().enumerate() {
        _ = match index {
            0 => sluice_cluster::init(&node.folder.join("data"), &node.settings, false)?,
            _ => sluice_cluster::join(&node.folder.join("data"), &node.settings, &first).await?,
        };
        node.start()?;
        formed = node.wait_for_voters(&admin, index + 1).await?;
    }
    status::print(&formed)?;
    say("")?;
    table(["MEMBER", "PID", "AMQP", "CONSOLE", "STOMP", "MQTT", "OPENWIRE"], nodes.iter().map(ChildBroker::row))?;
    say("")?;
    let login = if nodes[0].lists_users { "a user of the config" } else { "guest, with the password guest" };
    let logs = nodes[0].folder.with_file_name("*/log");
    say(&format!("The cluster is ready. Log in as {login}. Logs: {}", logs.display()))?;
    say("Kill a node with `kill -9 PID`: it starts again after ten seconds. Ctrl-C ends all, and deletes their data.")
}

async fn keep_running(nodes: &mut [ChildBroker]) -> Result<()> {
    let mut leaders = Vec::new();
    loop {
        sleep(5 * PAUSE).await;
        nodes.iter_mut().try_for_each(ChildBroker::revive)?;
        let Some(node) = nodes.iter().find(|node| node.process.is_some()) else { continue };
        let Ok(status) = Admin::new(&node.settings, None)?.status().await else { continue };
        let now: Vec<_> = status.groups.into_iter().filter_map(|group| group.vhost.zip(group.leader)).collect();
        for (vhost, leader) in now.iter().filter(|pair| !leaders.contains(*pair)) {
            say(&format!("{leader} leads vhost {vhost:?}"))?;
        }
        leaders = now;
    }
}

impl ChildBroker {
    fn prepare(name: &str, parent: &Path, config: Option<PathBuf>, ports: &[u16], secret: &str) -> Result<Self> {
        let variable = |(key, _): &(&str, u16)| match *key {
            "cluster" => "SLUICE_CLUSTER_LISTEN".into(),
            key => format!("SLUICE_LISTEN_{}", key.to_uppercase()),
        };
        let mut variables: Vec<_> = PORTS.iter().map(variable).zip(ports.iter().map(u16::to_string)).collect();
        variables
            .extend([("SLUICE_CLUSTER_NAME".into(), name.into()), ("SLUICE_CLUSTER_SECRET".into(), secret.into())]);
        let loaded = Loader::new(config.as_deref()).environment(variables.clone()).load()?;
        let (settings, lists_users) = (loaded.cluster, !loaded.settings.users.is_empty());
        let (folder, settings) = (parent.join(name), settings.context("the node has no cluster settings")?);
        fs::create_dir(&folder)?;
        Ok(Self { folder, config, ports: ports.into(), variables, settings, lists_users, process: None, died: None })
    }

    fn start(&mut self) -> Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        // The user's own settings, such as a data folder, are not for these nodes.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SLUICE_")) {
            command.env_remove(name);
        }
        command.arg("serve").arg("--data-dir").arg(self.folder.join("data")).envs(self.variables.iter().cloned());
        command.envs(self.config.iter().map(|file| ("SLUICE_CONFIG", file)));
        let log = File::options().create(true).append(true).open(self.folder.join("log"))?;
        self.process = Some(
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().context("cannot start a node")?,
        );
        Ok(())
    }

    fn has_ended(&mut self) -> bool {
        self.process.take_if(|process| !matches!(process.try_wait(), Ok(None))).is_some()
    }

    async fn wait_for_voters(&mut self, admin: &Admin, count: usize) -> Result<ClusterStatus> {
        let is_formed = |status: &ClusterStatus| {
            let is_whole = |group: &GroupStatus| {
                let voters = group.replicas.iter().filter(|replica| replica.voter).count();
                let wanted = group.vhost.as_ref().map_or(count, |_| count.min(group.wanted_replicas as usize));
                group.leader.is_some() && voters == wanted
            };
            status.groups.len() > 1 && status.groups.iter().all(is_whole)
        };
        let (deadline, log) = (Instant::now() + PATIENCE, self.folder.join("log"));
        while !self.has_ended() && Instant::now() < deadline {
            if let Some(status) = admin.status().await.ok().filter(is_formed)
                && fs::read_to_string(&log)?.contains("Sluice is ready")
            {
                return Ok(status);
            }
            sleep(PAUSE).await;
        }
        bail!("the node {:?} did not start:\n{}", self.settings.name, fs::read_to_string(log)?)
    }

    fn revive(&mut self) -> Result<()> {
        if self.has_ended() {
            self.died = Some(Instant::now());
            say(&format!("{} has stopped", self.settings.name))?;
        } else if self.died.take_if(|died| died.elapsed() >= DOWNTIME).is_some() {
            self.start()?;
            say(&format!("{} runs again, as pid {}", self.settings.name, self.pid()))?;
        }
        Ok(())
    }

    fn pid(&self) -> String {
        self.process.as_ref().map(|process| process.id().to_string()).unwrap_or_default()
    }

    fn row(&self) -> [String; 7] {
        let [amqp, http, stomp, mqtt, openwire] =
            [0, 1, 2, 3, 4].map(|index| format!("127.0.0.1:{}", self.ports[index]));
        [
            self.settings.name.clone(),
            self.pid(),
            format!("amqp://{amqp}"),
            format!("http://{http}"),
            stomp,
            mqtt,
            openwire,
        ]
    }
}

/// Its data is about to go, so there is nothing to stop cleanly for.
impl Drop for ChildBroker {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
    }
}
