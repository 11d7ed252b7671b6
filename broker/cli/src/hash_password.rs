//! `sluice hash-password`: the text for a user's `password_hash`.

use crate::password;
use crate::remote::output;
use sluice_runtime::PasswordHash;

#[derive(clap::Args)]
pub struct Args {
    /// Without it, or with `-`, the first line of standard input, which stays out of the shell's history
    password: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let password = match args.password {
        Some(password) if password != "-" => password::checked(password)?,
        _ => password::read()?,
    };
    output::say(&PasswordHash::new(&password).to_string())
}
