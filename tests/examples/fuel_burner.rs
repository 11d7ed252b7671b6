//! A queue's throughput while another queue's plugin, in the same vhost, burns all its fuel on every message.
//!
//!     cargo build --release && SLUICE=target/release/sluice cargo run -p sluice-tests --example fuel_burner

use sluice_tests::{Sluice, run, sluice_command};
use std::process::{Command, Stdio};

const RUNS: usize = 5;
const MESSAGES: &str = "500000";
const BURNER: &str = r#"(module
    (@custom "sluice.manifest" "{\"abi\": 1, \"name\": \"burner\", \"hooks\": [\"enqueue\"]}")
    (memory (export "memory") 1)
    (func (export "sluice_configure") (export "sluice_forget") (param i32))
    (func (export "sluice_on_enqueue") (param i32) (loop (br 0))))"#;
const CONFIG: &str = r#"
[[interceptor]]
name = "burner"
plugin = "burner.wasm"
queues = ["burning"]
"#;

fn bench(sluice: &Sluice, arguments: &[&str]) -> Command {
    let mut command = sluice_command();
    command.args(["bench", "--quiet", "--json", &sluice.amqp_url()]).args(arguments);
    command
}

/// The other queue's messages a second, on a fresh broker.
fn throughput(burning: bool) -> f64 {
    let mut sluice = Sluice::prepare(CONFIG);
    sluice.write("burner.wasm", wat::parse_str(BURNER).expect("valid WAT"));
    sluice.launch();
    let mut flood = bench(&sluice, &["--queue", "burning", "--mode", "fill", "--messages", "100000000"]);
    let flood = burning.then(|| flood.stdout(Stdio::null()).spawn().expect("the flood starts"));
    if burning {
        sluice.wait_for_log("out of fuel");
    }
    let report = run(&mut bench(&sluice, &["--messages", MESSAGES]), "");
    if let Some(mut flood) = flood {
        assert!(matches!(flood.try_wait(), Ok(None)), "the flood ended too soon");
        flood.kill().and_then(|()| flood.wait()).expect("the flood ends");
    }
    let report: serde_json::Value = serde_json::from_str(&report.success()).expect("a report");
    report["messages_per_second"].as_f64().expect("a rate")
}

fn main() {
    let mut ratios = Vec::new();
    for _ in 0..RUNS {
        let (alone, beside) = (throughput(false), throughput(true));
        println!("{alone:.0} a second alone, {beside:.0} beside the burner: {:.0}%", 100.0 * beside / alone);
        ratios.push(beside / alone);
    }
    ratios.sort_by(f64::total_cmp);
    println!("median: {:.0}% (the target is at least 90%)", 100.0 * ratios[RUNS / 2]);
}
