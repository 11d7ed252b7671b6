//! Whom an end trusts, and who it says it is.

use crate::{fault::Fault, spec::End};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use sluice_net::certificates;
use std::sync::Arc;

/// Trusts the end's `ca_file`, or else the public authorities. It reads the files anew, so a renewal needs no reload.
pub fn client_config(end: &End) -> Result<ClientConfig, Fault> {
    let mut roots = RootCertStore::empty();
    match &end.ca_file {
        Some(file) => certificates(file)?.into_iter().try_for_each(|certificate| roots.add(certificate))?,
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider));
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let Some((certificate, key)) = end.cert_file.as_ref().zip(end.key_file.as_ref()) else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| Fault::from(error).at(key.display()))?;
    Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
}
