//! `sluice cluster`: forms a cluster, and operates it through the members' own port.

mod status;
mod tryout;

use crate::remote::output::{self, say};
use anyhow::{Context, Result};
use sluice_cluster::{Admin, ClusterSettings};
use sluice_config::Loader;
use std::path::PathBuf;

const NO_TABLE: &str = "this needs a config with a [cluster] table: name one with --config";
const ALREADY: &str = "This node already belongs to a cluster, and stays as it is.";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a stopped node, with its data, the first member of a new cluster
    Init {
        #[command(flatten)]
        node: Stopped,
        /// Leave the cluster that it is in, which has lost its majority for good
        #[arg(long)]
        force: bool,
    },
    /// Make a stopped, empty node a member; it replaces a stopped member with the same name
    Join {
        #[command(flatten)]
        node: Stopped,
        /// The cluster address of any running member, as HOST:PORT
        member: String,
    },
    /// Move a member's replicas to others and take it out of the cluster, whether it runs or not
    Remove {
        #[command(flatten)]
        through: Running,
        /// The member's name
        name: String,
    },
    /// Show the members, each vhost's leader, and how far the replicas lag
    Status {
        #[command(flatten)]
        through: Running,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Move the lead of vhosts to a member, or spread it evenly; their clients stay connected
    Transfer {
        #[command(flatten)]
        through: Running,
        /// The new leader's name; without it, the vhosts are spread over all members
        to: Option<String>,
        /// Only this vhost
        #[arg(long)]
        vhost: Option<String>,
    },
    /// Run three nodes on this machine, to try a cluster out
    Try(tryout::Args),
}

#[derive(clap::Args)]
struct Stopped {
    /// The node's config file
    #[arg(short, long, value_name = "FILE", env = "SLUICE_CONFIG")]
    config: Option<PathBuf>,
    /// The data folder, in place of the config's `data_dir`
    #[arg(short, long, value_name = "DIR", env = "SLUICE_DATA_DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Running {
    /// A member's config file, for its address and the cluster's secret
    #[arg(short, long, value_name = "FILE", env = "SLUICE_CONFIG")]
    config: Option<PathBuf>,
    /// Ask the member at this HOST:PORT, instead of the config's own
    #[arg(long, value_name = "ADDRESS")]
    member: Option<String>,
}

impl Stopped {
    fn load(self) -> Result<(PathBuf, ClusterSettings)> {
        let config = Loader::new(self.config.as_deref()).data_dir(self.data_dir).load()?;
        Ok((config.settings.data_dir, config.cluster.context(NO_TABLE)?))
    }
}

impl Running {
    fn admin(self) -> Result<Admin> {
        let settings = Loader::new(self.config.as_deref()).cluster()?.context(NO_TABLE)?;
        Ok(Admin::new(&settings, self.member.as_deref())?)
    }
}

pub fn run(args: Args) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(execute(args.command))
}

async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Init { node, force } => {
            let (data_dir, settings) = node.load()?;
            if !sluice_cluster::init(&data_dir, &settings, force)? {
                return say(ALREADY);
            }
            say(&format!("{:?} is the first member of a new cluster.", settings.name))?;
            say(&format!(
                "Start it with `sluice serve`; then on each other node: sluice cluster join {}",
                settings.address()
            ))
        }
        Command::Join { node, member } => {
            let (data_dir, settings) = node.load()?;
            if !sluice_cluster::join(&data_dir, &settings, &member).await? {
                return say(ALREADY);
            }
            say(&format!(
                "{:?} is a member. Start it with `sluice serve`: it votes once it has caught up.",
                settings.name
            ))
        }
        Command::Remove { through, name } => {
            through.admin()?.remove(&name).await?;
            say(&format!("{name:?} is no longer a member. Stop it, and empty its data folder before using it again."))
        }
        Command::Status { through, json } => {
            let status = through.admin()?.status().await?;
            if json { output::json(&serde_json::to_value(status)?) } else { status::print(&status) }
        }
        Command::Transfer { through, to, vhost } => {
            let moves = through.admin()?.transfer(vhost, to).await?;
            if moves.is_empty() {
                return say("Nothing had to move.");
            }
            moves.iter().try_for_each(|(vhost, leader)| say(&format!("{leader:?} now leads vhost {vhost:?}.")))
        }
        Command::Try(args) => tryout::run(args).await,
    }
}
