//! Reads the config again, and applies what a running broker can take.

use super::logs::Logs;
use sluice_bridge::Bridges;
use sluice_config::{Config, Loader};
use sluice_engine::{HistoryOptions, Options};
use sluice_net::Tls;
use sluice_runtime::Broker;

pub struct Reloader {
    loader: Loader,
    /// What only a restart changes, as it was at the start.
    fixed: Vec<(&'static str, String)>,
    broker: Broker,
    bridges: Bridges,
    tls: Option<Tls>,
    logs: Logs,
}

impl Reloader {
    pub fn new(loader: Loader, config: Config, broker: Broker, bridges: Bridges, tls: Option<Tls>, logs: Logs) -> Self {
        Self { loader, fixed: fixed_parts(&config), broker, bridges, tls, logs }
    }

    /// Logs the outcome too.
    pub async fn reload(&mut self) -> Result<(), String> {
        let outcome = self.apply().await;
        match &outcome {
            Ok(()) => tracing::info!("reloaded the config"),
            Err(error) => tracing::error!("reload failed, so nothing changed: {}", one_line(error)),
        }
        outcome
    }

    async fn apply(&mut self) -> Result<(), String> {
        // This task is the runtime's main one, so blocking here delays no connection.
        let config = self.loader.load().map_err(|error| error.to_string())?;
        let mut settings = config.settings.clone();
        let running = self.broker.settings();
        (settings.data_dir, settings.options) = (running.data_dir.clone(), running.options.clone());
        self.broker.reload(settings).await.map_err(|error| config.explain(error).to_string())?;

        self.bridges.reload(config.bridges.clone()).await;
        self.logs.set_level(config.log.level);
        if let Some(Err(error)) = self.tls.as_ref().zip(config.tls.as_ref()).map(|(tls, files)| tls.reload(files)) {
            tracing::error!("keeping the old certificates: {error}");
        }
        for ((part, _), _) in self.fixed.iter().zip(fixed_parts(&config)).filter(|(old, new)| *old != new) {
            tracing::warn!("the change to {part} needs a restart");
        }
        Ok(())
    }
}

fn fixed_parts(config: &Config) -> Vec<(&'static str, String)> {
    let limits = Options { history: HistoryOptions::default(), spans: false, ..config.settings.options.clone() };
    vec![
        ("data_dir", format!("{:?}", config.settings.data_dir)),
        ("[listen]", format!("{:?}", config.listeners)),
        ("[cluster]", format!("{:?}", config.cluster)),
        ("[websocket]", format!("{:?}", config.websocket_origins)),
        ("[limits]", format!("{:?}", (limits, config.connection_limits))),
        ("[history]", format!("{:?}", config.settings.options.history)),
        ("[tracing]", format!("{:?}", config.collector)),
        ("the log's format", format!("{:?}", config.log.format)),
    ]
}

fn one_line(error: &str) -> String {
    error.lines().map(str::trim).collect::<Vec<_>>().join("; ")
}
