//! `sluice interceptors`.

use super::{Server, output};
use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// List those of every vhost
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    server: Server,
}

pub fn run(Args { all, server }: Args) -> Result<()> {
    let list = server.client()?.get(&server.scope(&["sluice", "v1", "interceptors"], all), &[])?;
    let columns = [
        ("VHOST", "vhost"),
        ("NAME", "name"),
        ("PLUGIN", "plugin/name"),
        ("SOURCE", "source"),
        ("PAUSED", "paused"),
        (">DESTINATIONS", "destinations"),
        (">CALLS", "stats/calls"),
        (">FAILURES", "stats/failures"),
    ];
    output::list(server.json, &list, columns)
}
