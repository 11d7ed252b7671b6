//! A `sluice serve` process in a folder of its own.

use crate::{Client, sluice_command, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use tempfile::TempDir;

/// The listeners that are on unless the config says otherwise.
const DEFAULT_LISTENERS: [&str; 5] = ["amqp", "stomp", "mqtt", "openwire", "http"];

/// An `[[interceptor]]` table that puts a bundled plugin, under its own name, on every queue.
pub fn interceptor(plugin: &str, config: &str) -> String {
    format!("[[interceptor]]\nname = \"{plugin}\"\nplugin = \"{plugin}\"\nqueues = [\"*\"]\nconfig = {{ {config} }}\n")
}

/// A broker on free loopback ports, which differ after each start. For a further listener, give it the address
/// `127.0.0.1:0` in the config. Dropping it kills the process, and prints the log if the test failed.
pub struct Sluice {
    folder: TempDir,
    process: Option<Child>,
    environment: Vec<(String, String)>,
    /// Where the current process's lines begin in the log.
    log_start: usize,
}

impl Sluice {
    /// Starts a broker with this config, and waits until it serves.
    pub fn start(config: &str) -> Self {
        let mut sluice = Self::prepare(config);
        sluice.launch();
        sluice
    }

    /// Makes the folder and the config, so that files can be added before [`launch`](Self::launch).
    pub fn prepare(config: &str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let sluice = Self { folder, process: None, environment: Vec::new(), log_start: 0 };
        sluice.write("sluice.toml", config);
        sluice.write("sluice.log", "");
        sluice
    }

    /// Holds `sluice.toml`, and the data folder `data`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder().join("sluice.toml")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder().join("data")
    }

    /// Writes a file beside the config, which can name it by a relative path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, content).expect("the folder is writable");
        path
    }

    /// Sets a variable for later starts.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.environment.push((name.into(), value.into()));
    }

    /// The `sluice serve` that [`launch`](Self::launch) runs, for a start that is meant to fail.
    pub fn serve_command(&self) -> Command {
        let config = fs::read_to_string(self.config_file()).unwrap_or_default();
        let mut command = sluice_command();
        command.arg("serve").arg("--config").arg(self.config_file());
        for listener in DEFAULT_LISTENERS {
            if !config.lines().any(|line| line.trim_start().starts_with(&format!("{listener} ="))) {
                command.env(format!("SLUICE_LISTEN_{}", listener.to_uppercase()), "127.0.0.1:0");
            }
        }
        command.envs(self.environment.iter().cloned());
        command
    }

    /// Starts the process, and waits until it serves.
    pub fn launch(&mut self) {
        self.spawn();
        self.wait_until_ready();
    }

    /// Starts the process, which may wait for others before it serves.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "the broker is already running");
        self.log_start = self.whole_log().len();
        let log = File::options().append(true).open(self.folder().join("sluice.log")).expect("the log opens");
        let mut command = self.serve_command();
        command.stdin(Stdio::null()).stdout(log.try_clone().expect("the log opens")).stderr(log);
        self.process = Some(command.spawn().expect("the broker starts"));
    }

    pub fn wait_until_ready(&mut self) {
        wait_for("the broker to serve", || {
            assert!(self.is_running(), "the broker did not start");
            self.log().contains("Sluice is ready").then_some(())
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| matches!(process.try_wait(), Ok(None)))
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the broker is running").id()
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(self.process.as_ref().expect("the broker is running"));
        kill_process(pid, signal).expect("the broker takes signals");
    }

    /// Waits for the process to end.
    pub fn wait(&mut self) -> ExitStatus {
        let process = self.process.as_mut().expect("the broker is running");
        let status = wait_for("the broker to end", || process.try_wait().expect("the broker is our child"));
        self.process = None;
        status
    }

    /// Sends TERM, and expects a clean exit.
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = self.wait();
        assert!(status.success(), "the broker stopped with {status}");
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        assert!(self.is_running(), "the broker had already died");
        self.signal(Signal::KILL);
        self.wait();
    }

    /// A clean stop and a start.
    pub fn restart(&mut self) {
        self.stop();
        self.launch();
    }

    /// `kill -9` and a start.
    pub fn crash(&mut self) {
        self.kill();
        self.launch();
    }

    /// Writes the config, sends HUP, and waits for the outcome. An error is what the broker logged.
    pub fn reload(&self, config: &str) -> Result<(), String> {
        let before = self.log().len();
        self.write("sluice.toml", config);
        self.signal(Signal::HUP);
        wait_for("the reload", || {
            let log = self.log().split_off(before);
            let failed = log.contains("reload failed");
            (failed || log.contains("reloaded the config")).then_some(if failed { Err(log) } else { Ok(()) })
        })
    }

    /// The whole lines that the latest process has logged.
    pub fn log(&self) -> String {
        self.whole_log().split_off(self.log_start)
    }

    /// The first line that holds this text, once there is one.
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_for(&format!("{text:?} in the log"), || {
            self.log().lines().find(|line| line.contains(text)).map(Into::into)
        })
    }

    fn whole_log(&self) -> String {
        let mut bytes = fs::read(self.folder().join("sluice.log")).expect("the log is readable");
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Where a listener is, by its key under `[listen]`.
    pub fn address(&self, listener: &str) -> SocketAddr {
        let log = self.log();
        let (_, rest) = log.split_once(&format!("listening for {listener} on ")).expect("the listener is on");
        rest.split(['"', ' ', '\n']).next().and_then(|address| address.parse().ok()).expect("an address")
    }

    /// As `guest`, on the vhost `/`.
    pub fn amqp_url(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.address("amqp"))
    }

    /// Without a slash at the end.
    pub fn http_url(&self) -> String {
        format!("http://{}", self.address("http"))
    }

    /// A new connection as `guest`.
    pub async fn client(&self) -> Client {
        Client::connect(&self.amqp_url()).await.expect("guest connects")
    }
}

impl Drop for Sluice {
    fn drop(&mut self) {
        let died = self.process.is_some() && !self.is_running();
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
        if std::thread::panicking() || died {
            eprintln!("---- the broker's log ----\n{}", self.whole_log());
        }
        assert!(!died || std::thread::panicking(), "the broker died");
    }
}
