//! `sluice check`: all that a start would check, with no port and no data folder.

use crate::remote::output::Report;
use sluice_config::Config;
use sluice_engine::Attach;
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The config file
    #[arg(short, long, value_name = "FILE", env = "SLUICE_CONFIG")]
    config: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(Some(&args.config))?;
    config.check()?;

    let (settings, mut out) = (&config.settings, Report);
    writeln!(out, "{} is valid", args.config.display())?;
    for listen in &config.listeners {
        writeln!(out, "  listens for {} on {}", listen.key, listen.address)?;
    }
    settings.providers.oauth.iter().try_for_each(|issuer| writeln!(out, "  {}", issuer.describe()))?;
    settings.providers.ldap.iter().try_for_each(|directory| writeln!(out, "  {}", directory.describe()))?;
    let mut on_request = Vec::new();
    for spec in settings.interceptors.iter().map(|interceptor| &interceptor.spec) {
        let plugin = &spec.module.manifest().name;
        let (kind, patterns) = match &spec.attach {
            Attach::Queues(patterns) => ("queues", patterns),
            Attach::Exchanges(patterns) => ("exchanges", patterns),
            Attach::Users(patterns) => ("users", patterns),
            Attach::OnRequest => {
                on_request.push(plugin);
                continue;
            }
        };
        let verb = if spec.observe { "observes" } else { "runs" };
        writeln!(out, "  interceptor {:?} ({}) {verb} on the {kind} {patterns:?}", spec.name, plugin.escape_debug())?;
    }
    writeln!(out, "  clients can switch on {on_request:?}")?;
    let counts = [
        ("users", settings.users.len()),
        ("vhosts", settings.vhosts.len()),
        ("permissions", settings.permissions.len()),
        ("queues", settings.queues.len()),
        ("exchanges", settings.exchanges.len()),
        ("bindings", settings.bindings.len()),
        ("policies", settings.policies.len()),
    ];
    for (kind, count) in counts.iter().filter(|(_, count)| *count > 0) {
        writeln!(out, "  {kind}: {count}")?;
    }
    Ok(())
}
