//! `sluice serve`: starts the broker, opens its ports, and obeys signals.

mod logs;
mod ports;
mod process;
mod reload;

pub use process::raise_open_file_limit;

use anyhow::Context;
use logs::Logs;
use ports::Ports;
use process::{Order, Signals};
use reload::Reloader;
use sluice_bridge::Bridges;
use sluice_config::{Config, Loader};
use sluice_runtime::Broker;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long a reload or a password check that is under way may delay the exit.
const EXIT_GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The config file; without one, the defaults apply
    #[arg(short, long, value_name = "FILE", env = "SLUICE_CONFIG")]
    config: Option<PathBuf>,
    /// The data folder, in place of the config's `data_dir` [default: data]
    #[arg(short, long, value_name = "DIR", env = "SLUICE_DATA_DIR")]
    data_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let began = Instant::now();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("connections").build()?;
    let outcome = runtime.block_on(async {
        // First of all, so that a HUP during a long recovery does not end the process.
        let signals = Signals::listen().context("cannot listen for signals")?;
        let mut loader = Loader::new(args.config.as_deref()).data_dir(args.data_dir).cache_modules();
        let config = loader.load()?;
        serve(loader, config, signals, began).await
    });
    runtime.shutdown_timeout(EXIT_GRACE);
    outcome
}

async fn start(config: &Config) -> Result<Broker, sluice_runtime::SetupError> {
    match config.cluster.clone() {
        Some(cluster) => sluice_cluster::start(config.settings.clone(), cluster).await,
        None => Broker::start(config.settings.clone()).await,
    }
}

async fn serve(loader: Loader, config: Config, mut signals: Signals, began: Instant) -> anyhow::Result<()> {
    let logs = Logs::start(config.log);
    raise_open_file_limit();
    crate::allocator::use_huge_pages(config.cluster.is_some());
    let broker = tokio::select! {
        started = start(&config) => started.map_err(|error| config.explain(error))?,
        // Recovery loses nothing by being cut short.
        () = signals.stop() => return Ok(()),
    };
    let bridges = Bridges::start(broker.clone(), config.bridges.clone()).await;
    let stop = async || {
        bridges.stop().await;
        broker.stop().await
    };
    let ports = match Ports::open(&config, &broker, &bridges) {
        Ok(ports) => ports,
        Err(error) => return stop().await.map_err(Into::into).and(Err(error)),
    };
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        data_dir = ?config.settings.data_dir,
        startup_ms = began.elapsed().as_millis() as u64,
        "Sluice is ready"
    );

    let exporter = config.collector.clone().map(|collector| collector.start(broker.clone()));
    let _exporter = exporter.transpose().inspect_err(|error| tracing::error!("cannot export spans: {error}"));
    tokio::spawn(crate::allocator::release_freed_memory());
    let mut reloader = Reloader::new(loader, config, broker.clone(), bridges.clone(), ports.tls(), logs);
    let disowned = loop {
        tokio::select! {
            why = broker.disowned() => break Some(why),
            order = signals.next() => match order {
                Order::Stop => break None,
                Order::Reload => drop(reloader.reload().await),
            },
            request = broker.next_reload_request() => {
                let outcome = sluice_runtime::acting(request.actor(), reloader.reload()).await;
                request.answer(outcome);
            }
        }
    };

    tracing::info!("stopping");
    let (stopped, ()) = tokio::select! {
        both = async {
            broker.hand_over().await;
            tokio::join!(stop(), ports.close())
        } => both,
        () = signals.stop() => anyhow::bail!("stopped at once, on a second signal"),
    };
    disowned.map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))?;
    stopped.context("the last commit failed")?;
    tracing::info!("stopped");
    Ok(())
}
