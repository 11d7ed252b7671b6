//! The interceptor that a command is about, and its broker.

use crate::remote::Server;

#[derive(clap::Args)]
pub struct Target {
    /// The interceptor's name
    #[arg(required_unless_present = "named")]
    name: Option<String>,
    // As `deploy` takes it.
    #[arg(long = "name", hide = true, conflicts_with = "name")]
    named: Option<String>,
    #[command(flatten)]
    pub server: Server,
}

impl Target {
    pub fn name(&self) -> &str {
        self.name.as_ref().or(self.named.as_ref()).map_or("", String::as_str)
    }

    pub fn path<'a>(&'a self, kind: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        path(&self.server, kind, self.name(), rest)
    }
}

/// Of a route about one interceptor.
pub fn path<'a>(server: &'a Server, kind: &'a str, name: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
    [&["sluice", "v1", kind, server.vhost(), name], rest].concat()
}
