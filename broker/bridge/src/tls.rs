//! Whom an end trusts, and who it says it is.

use crate::{fault::Fault, spec::End};
use rustls::ClientConfig;

/// Trusts the end's `ca_file`, or else the public authorities. It reads the files anew, so a renewal needs no reload.
pub fn client_config(end: &End) -> Result<ClientConfig, Fault> {
    Ok(sluice_net::client_config(end.ca_file.as_deref(), end.cert_file.as_deref().zip(end.key_file.as_deref()))?)
}
