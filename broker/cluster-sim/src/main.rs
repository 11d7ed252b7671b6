//! Runs a range of seeds.

use std::process::ExitCode;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn main() -> ExitCode {
    sluice_cluster_sim::run_seeds(clap::Parser::parse())
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn main() -> ExitCode {
    eprintln!("the cluster simulator needs Linux with glibc");
    ExitCode::FAILURE
}
