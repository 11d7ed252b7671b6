//! A password that the user gives to a command.

use anyhow::{Context, ensure};
use std::io::{self, BufRead, IsTerminal, Read};

const MAX_PASSWORD_BYTES: usize = 4096;

/// Asks for a password, or takes the first line of standard input.
pub fn read() -> anyhow::Result<String> {
    checked(read_password().context("cannot read the password")?)
}

pub fn checked(password: String) -> anyhow::Result<String> {
    ensure!(!password.is_empty(), "the password is empty");
    ensure!(password.len() <= MAX_PASSWORD_BYTES, "the password is longer than {MAX_PASSWORD_BYTES} bytes");
    Ok(password)
}

fn read_password() -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password("Password: ");
    }
    let mut line = String::new();
    io::stdin().lock().take(MAX_PASSWORD_BYTES as u64 + 3).read_line(&mut line)?;
    Ok(line.lines().next().unwrap_or_default().to_owned())
}
