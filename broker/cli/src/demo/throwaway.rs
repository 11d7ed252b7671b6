//! A real `sluice serve` in a temporary folder, on free ports.

use anyhow::{Context, bail};
use sluice_bench::{Client, Target, TlsFiles};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

const LISTEN: &str = "[listen]\namqp = 0\nhttp = 0\nstomp = false\nmqtt = false\nopenwire = false\n";
/// `guest:guest`.
const LOGIN: &str = "Basic Z3Vlc3Q6Z3Vlc3Q=";

/// Dropping it is a `kill -9`.
pub struct Throwaway {
    process: Child,
    amqp: String,
    http: String,
}

impl Throwaway {
    /// Returns once it serves.
    pub fn start(folder: &Path, config: &str) -> anyhow::Result<Self> {
        let file = folder.join("sluice.toml");
        fs::write(&file, format!("{LISTEN}{config}")).with_context(|| format!("cannot write {}", file.display()))?;
        let mut command = Command::new(std::env::current_exe()?);
        // The user's own settings, such as a data folder, are not for this broker.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SLUICE_")) {
            command.env_remove(name);
        }
        command.arg("serve").arg("--config").arg(file).stdin(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().context("cannot start a broker")?;
        let mut lines = BufReader::new(process.stderr.take().expect("it is piped")).lines().map_while(Result::ok);
        let mut broker = Self { process, amqp: String::new(), http: String::new() };

        let mut log = String::new();
        while let Some(line) = lines.next() {
            for (key, address) in [("amqp", &mut broker.amqp), ("http", &mut broker.http)] {
                address.extend(line.split_once(&format!("listening for {key} on ")).map(|(_, rest)| rest));
            }
            if line.contains("Sluice is ready") {
                // A full pipe would stall the broker.
                std::thread::spawn(move || lines.count());
                return Ok(broker);
            }
            log = format!("{log}\n{line}");
        }
        bail!("the demo's broker did not start:{log}")
    }

    pub fn connect(&self) -> anyhow::Result<Client> {
        Client::connect(&Target::parse(&format!("amqp://{}", self.amqp), &TlsFiles::default())?)
    }

    /// What plugins have decided since the trace numbered `after`, which it moves on.
    pub fn verdicts(&self, after: &mut u64) -> anyhow::Result<Vec<String>> {
        let url = format!("http://{}/api/sluice/v1/traces/%2f?after={after}", self.http);
        let request = ureq::get(url).config().proxy(None).build().header("authorization", LOGIN);
        let text = request.call().context("cannot read the broker's traces")?.body_mut().read_to_string()?;
        let page: serde_json::Value = serde_json::from_str(&text)?;
        *after = page["last"].as_u64().unwrap_or(*after);
        let by_plugins = page["items"].as_array().into_iter().flatten().filter(|item| item["interceptor"].is_string());
        Ok(by_plugins.filter_map(|item| Some(item["text"].as_str()?.to_owned())).collect())
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
