//! What to send and receive. These are the options of `sluice bench`.

use clap::{Args, ValueEnum, value_parser};
use sluice_message::{MAX_NAME_BYTES, Value};
use std::path::PathBuf;

/// The one name whose queues the generator deletes.
pub(crate) const OWN_QUEUE: &str = "sluice-bench";
/// A body starts with its serial number and the time at which it was sent.
pub(crate) const STAMP_BYTES: usize = 16;
pub(crate) const DEFAULT_MESSAGES: u64 = 200_000;

#[derive(Args, Clone, Debug, Default)]
pub struct TlsFiles {
    /// The authorities to trust for amqps://, in place of the public ones
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// The client certificate to show, then its intermediates
    #[arg(long, value_name = "FILE")]
    pub cert_file: Option<PathBuf>,
    /// Its private key [default: in the certificate's file]
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    pub key_file: Option<PathBuf>,
}

#[derive(Args, Clone, Debug)]
pub struct Workload {
    /// Any AMQP 0-9-1 broker
    #[arg(default_value = "amqp://guest:guest@127.0.0.1:5672/%2f")]
    pub url: String,
    #[command(flatten)]
    pub tls: TlsFiles,
    /// What producers and consumers speak. Queues are declared over 0-9-1 in either case
    #[arg(long, value_enum, default_value_t = Protocol::Amqp091)]
    pub protocol: Protocol,
    #[arg(long, value_enum, default_value_t = Mode::Flow)]
    pub mode: Mode,
    /// How many in all [default: 200000; for a drain, all that wait]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..=4_000_000_000))]
    pub messages: Option<u64>,
    /// Each body's size
    #[arg(long, value_name = "BYTES", default_value_t = 1024, value_parser = value_parser!(u64).range(16..=1 << 30))]
    pub size: u64,
    /// Send transient messages, not persistent ones
    #[arg(long)]
    pub transient: bool,
    /// Messages a second, from all producers together. Latency then counts from when a message was due
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    pub rate: Option<u64>,

    /// Each has a connection of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1_000))]
    pub producers: u64,
    /// Each has a connection of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1_000))]
    pub consumers: u64,
    /// Threads that share the connections
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=256))]
    pub threads: u64,
    /// The most unconfirmed messages of each producer
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=10_000_000))]
    pub window: u64,
    /// The most unacked messages of each consumer on each queue; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub prefetch: u16,
    /// How many deliveries one ack may cover
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    pub ack_every: u64,

    /// A durable queue. The default one is made afresh and deleted at the end; any other is never deleted
    #[arg(long, value_name = "NAME", default_value = OWN_QUEUE, value_parser = name)]
    pub queue: String,
    /// Spread the messages over this many queues, named NAME.0 and so on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=100_000))]
    pub queues: u64,
    /// Leave the default queue in place at the end, as a fill does
    #[arg(long)]
    pub keep: bool,
    /// A queue argument, such as x-queue-type=quorum
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = field)]
    pub arguments: Vec<(String, Value)>,
    /// A consumer argument, such as x-stream-offset=first
    #[arg(long = "consumer-arg", value_name = "NAME=VALUE", value_parser = field)]
    pub consumer_arguments: Vec<(String, Value)>,

    /// A header for every message
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = field)]
    pub headers: Vec<(String, Value)>,
    /// A header that carries a key
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub key_header: Option<String>,
    /// How many different keys there are [default: one for each message]
    #[arg(long, value_name = "N", requires = "key_header", value_parser = value_parser!(u64).range(1..))]
    pub keys: Option<u64>,
    /// How many messages in a row have the same key
    #[arg(long, value_name = "N", default_value_t = 1, requires = "key_header", value_parser = value_parser!(u64).range(1..))]
    pub key_burst: u64,
    /// Go round this many priorities, from 0
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=256))]
    pub priorities: Option<u64>,

    /// Also report the CPU time and memory of this process, the broker (on Linux)
    #[arg(long)]
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// Send and receive at once
    Flow,
    /// Only send
    Fill,
    /// Only receive
    Drain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Protocol {
    #[value(name = "0-9-1")]
    Amqp091,
    #[value(name = "1.0")]
    Amqp10,
}

impl Workload {
    /// The queues that this consumer reads.
    pub(crate) fn queues_of(&self, consumer: u64) -> Vec<String> {
        self.queue_names()
            .into_iter()
            .skip((consumer % self.queues) as usize)
            .step_by(self.consumers as usize)
            .collect()
    }

    /// All have the same length, so that one can be written over another.
    pub(crate) fn queue_names(&self) -> Vec<String> {
        let width = (self.queues - 1).to_string().len();
        match self.queues {
            1 => vec![self.queue.clone()],
            count => (0..count).map(|index| format!("{}.{index:0width$}", self.queue)).collect(),
        }
    }
}

fn name(text: &str) -> Result<String, String> {
    let fits = (1..=MAX_NAME_BYTES).contains(&text.len());
    fits.then(|| text.into()).ok_or(format!("a name is 1 to {MAX_NAME_BYTES} bytes long"))
}

/// The value is a flag or a whole number where it reads as one, and otherwise text.
fn field(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let typed = value.parse().map(Value::Bool).ok().or(value.parse().map(Value::I64).ok());
    Ok((name(key)?, typed.unwrap_or_else(|| value.into())))
}
