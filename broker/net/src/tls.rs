//! TLS 1.2 and 1.3, with or without client certificates.

use crate::{Certificate, Peer, Stream, TlsInfo};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem, pem::PemObject};
use rustls::server::{WebPkiClientVerifier, danger::ClientCertVerifier};
use rustls::{ClientConfig, ProtocolVersion, RootCertStore, ServerConfig, crypto::CryptoProvider};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::{fmt::Display, io};
use tokio::net::TcpStream;
use x509_cert::der::{Decode, oid::db::rfc4519::COMMON_NAME};

/// PEM files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsFiles {
    /// The broker's certificate, then its intermediates.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// The authorities of clients' certificates. Without it none is asked for.
    pub client_ca: Option<PathBuf>,
    /// Refuse a client that shows no certificate. One that shows a bad certificate is always refused.
    pub require_client_certificate: bool,
}

/// A file that TLS cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {text}", .path.display())]
pub struct TlsError {
    pub path: PathBuf,
    pub text: String,
}

fn blame(path: &Path, text: impl Display) -> TlsError {
    TlsError { path: path.into(), text: text.to_string() }
}

/// A server's certificates. Clones share them.
#[derive(Clone, Debug)]
pub struct Tls {
    configs: Arc<RwLock<Configs>>,
    /// The handshake lets in a client that shows no certificate, whatever the files say.
    is_lenient: bool,
}

#[derive(Debug)]
struct Configs {
    strict: Arc<ServerConfig>,
    lenient: Arc<ServerConfig>,
    requires_certificate: bool,
}

impl Configs {
    fn load(files: &TlsFiles) -> Result<Self, TlsError> {
        Ok(Self {
            strict: configure(files)?,
            lenient: configure(&TlsFiles { require_client_certificate: false, ..files.clone() })?,
            requires_certificate: files.require_client_certificate,
        })
    }
}

impl Tls {
    pub fn load(files: &TlsFiles) -> Result<Self, TlsError> {
        Ok(Self { configs: Arc::new(RwLock::new(Configs::load(files)?)), is_lenient: false })
    }

    /// New connections use these files. After an error nothing has changed.
    pub fn reload(&self, files: &TlsFiles) -> Result<(), TlsError> {
        *self.configs.write().unwrap_or_else(PoisonError::into_inner) = Configs::load(files)?;
        Ok(())
    }

    /// For a protocol that has something to say to a client with no certificate. Its handshake lets such a client in,
    /// and the protocol must ask [`Tls::admits`] before it serves anything else.
    pub fn lenient(&self) -> Self {
        Self { is_lenient: true, ..self.clone() }
    }

    /// Whether the client showed a certificate, or needs none.
    pub fn admits(&self, peer: &Peer) -> bool {
        !self.configs().requires_certificate || peer.tls.as_ref().is_some_and(|tls| tls.certificate.is_some())
    }

    fn configs(&self) -> RwLockReadGuard<'_, Configs> {
        self.configs.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn accept(&self, socket: TcpStream, peer: &mut Peer) -> io::Result<Stream> {
        let config = if self.is_lenient { self.configs().lenient.clone() } else { self.configs().strict.clone() };
        let stream = tokio_rustls::TlsAcceptor::from(config).accept(socket).await?;
        // Nothing answers the client's last handshake message, so Nagle's rule would hold its first write for 40 ms.
        #[cfg(target_os = "linux")]
        let _ = stream.get_ref().0.set_quickack(true);
        let session = stream.get_ref().1;
        let old = session.protocol_version() == Some(ProtocolVersion::TLSv1_2);
        peer.tls = Some(TlsInfo {
            version: if old { "tlsv1.2" } else { "tlsv1.3" }.into(),
            cipher: session.negotiated_cipher_suite().and_then(|suite| suite.suite().as_str()).unwrap_or("").into(),
            certificate: session.peer_certificates().and_then(<[_]>::first).map(|leaf| describe(leaf)),
        });
        Ok(Stream::over(stream))
    }
}

fn configure(files: &TlsFiles) -> Result<Arc<ServerConfig>, TlsError> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let chain = certificates(&files.certificate)?;
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(|error| match error {
        pem::Error::NoItemsFound => blame(&files.key, "holds no unencrypted PEM private key"),
        other => blame(&files.key, other),
    })?;
    let mut config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| blame(&files.certificate, error))?
        .with_client_cert_verifier(verifier(files, provider)?)
        .with_single_cert(chain, key)
        .map_err(|error| blame(&files.key, format!("does not go with {}: {error}", files.certificate.display())))?;
    // A ticket arrives just as a client first writes. That breaks one which reads on another thread without a lock,
    // as stomp.py does. RabbitMQ sends none either.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

fn verifier(files: &TlsFiles, provider: Arc<CryptoProvider>) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let Some(path) = &files.client_ca else {
        if files.require_client_certificate {
            return Err(blame(&files.certificate, "client certificates are required, but no authority is named"));
        }
        return Ok(WebPkiClientVerifier::no_client_auth());
    };
    let mut roots = RootCertStore::empty();
    for authority in certificates(path)? {
        roots.add(authority).map_err(|error| blame(path, error))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider);
    let builder = if files.require_client_certificate { builder } else { builder.allow_unauthenticated() };
    builder.build().map_err(|error| blame(path, error))
}

/// For connections that the broker opens. It trusts the `authorities`, or else the public ones, and shows the
/// certificate and the key of its `identity`.
pub fn client_config(authorities: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<ClientConfig, TlsError> {
    let mut roots = RootCertStore::empty();
    match authorities {
        Some(file) => certificates(file)?.into_iter().try_for_each(|it| roots.add(it)).map_err(|it| blame(file, it))?,
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().expect("ring has the default versions");
    let builder = builder.with_root_certificates(roots);
    let Some((certificate, file)) = identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_file(file).map_err(|error| blame(file, error))?;
    builder.with_client_auth_cert(certificates(certificate)?, key).map_err(|error| blame(file, error))
}

/// All that a PEM file holds, which is at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    match all {
        Ok(all) if all.is_empty() => Err(blame(path, "holds no PEM certificate")),
        other => other.map_err(|error| blame(path, error)),
    }
}

/// One whose subject cannot be read has still been verified, and names nobody.
fn describe(der: &[u8]) -> Certificate {
    let subject = x509_cert::Certificate::from_der(der).map(|it| it.tbs_certificate.subject).unwrap_or_default();
    let mut names = subject.0.iter().flat_map(|part| part.0.iter()).filter(|field| field.oid == COMMON_NAME);
    let only = names.next().filter(|_| names.next().is_none());
    let common_name = only.and_then(|field| String::from_utf8(field.value.value().to_vec()).ok());
    Certificate { subject: subject.to_string(), common_name }
}
