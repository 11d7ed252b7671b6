//! Where a broker is, and the socket that leads there.

use crate::workload::TlsFiles;
use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::{path::Path, sync::Arc, time::Duration};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An `amqp://` or `amqps://` URL, taken apart.
pub struct Target {
    pub(super) user: String,
    pub(super) password: String,
    pub(super) vhost: String,
    host: String,
    port: u16,
    tls: Option<Arc<ClientConfig>>,
}

impl Target {
    /// TLS trusts the authorities in `files.ca_file`, or without one the public ones. No error shows the password.
    pub fn parse(url: &str, files: &TlsFiles) -> anyhow::Result<Self> {
        const EXAMPLE: &str = "expected a URL such as amqp://user:password@host:5672/vhost";
        let url = Url::parse(url).context(EXAMPLE)?;
        let (default_port, tls) = match url.scheme() {
            "amqp" => (5672, None),
            "amqps" => (5671, Some(tls_config(files)?)),
            _ => bail!(EXAMPLE),
        };
        let or = |part: &str, default: &str| match part {
            "" => default.to_owned(),
            part => percent_decode_str(part).decode_utf8_lossy().into_owned(),
        };
        Ok(Self {
            user: or(url.username(), "guest"),
            password: or(url.password().unwrap_or_default(), "guest"),
            vhost: or(url.path().strip_prefix('/').unwrap_or_default(), "/"),
            host: or(url.host_str().unwrap_or_default().trim_matches(['[', ']']), "localhost"),
            port: url.port().unwrap_or(default_port),
            tls,
        })
    }

    pub(super) fn dial(&self) -> anyhow::Result<Socket> {
        let Self { host, port, .. } = self;
        let tcp = self.connect().with_context(|| format!("cannot connect to {host} on port {port}"))?;
        tcp.set_nodelay(true)?;
        let Some(config) = self.tls.clone() else { return Ok(Socket::Plain(tcp)) };
        let session = ClientConnection::new(config, ServerName::try_from(host.clone())?)?;
        Ok(Socket::Tls(Box::new(StreamOwned::new(session, tcp))))
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the host has no address"));
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        outcome
    }
}

fn tls_config(files: &TlsFiles) -> anyhow::Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    match &files.ca_file {
        Some(path) => {
            let (added, _) = roots.add_parsable_certificates(certificates(path)?);
            anyhow::ensure!(added > 0, "{} holds no PEM certificate", path.display());
        }
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.with_root_certificates(roots);
    let Some(path) = &files.cert_file else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let (chain, key) = client_identity(path, files.key_file.as_deref())?;
    Ok(Arc::new(builder.with_client_auth_cert(chain, key)?))
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let all = all.with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(!all.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(all)
}

/// A client's certificate chain and the key that goes with it, which without `key_file` is in the same file.
pub fn client_identity(
    cert_file: &Path,
    key_file: Option<&Path>,
) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let (chain, key_file) = (certificates(cert_file)?, key_file.unwrap_or(cert_file));
    let key = PrivateKeyDer::from_pem_file(key_file)
        .with_context(|| format!("cannot read an unencrypted PEM private key from {}", key_file.display()))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
    rustls::sign::CertifiedKey::from_der(chain.clone(), key.clone_key(), &rustls::crypto::ring::default_provider())
        .with_context(|| format!("the key in {} does not go with {}", key_file.display(), cert_file.display()))?;
    Ok((chain, key))
}

pub enum Socket {
    Plain(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

impl Socket {
    pub fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(tcp) => tcp,
            Self::Tls(stream) => &stream.sock,
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.write(bytes),
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Tls(stream) => stream.flush(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Target, TlsFiles};

    fn parts(url: &str) -> String {
        let Target { user, password, host, port, vhost, .. } = Target::parse(url, &TlsFiles::default()).unwrap();
        format!("{user} {password} {host} {port} {vhost}")
    }

    #[test]
    fn a_url_gives_its_parts_or_their_defaults() {
        assert_eq!(parts("amqp://"), "guest guest localhost 5672 /");
        assert_eq!(parts("amqps://mq.example/"), "guest guest mq.example 5671 /");
        assert_eq!(parts("amqp://a%40b:p%2Fq@[::1]:7/%2fshop"), "a@b p/q ::1 7 /shop");
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for url in ["localhost:5672", "http://ann:secret@host", "amqp://ann:secret@host:port"] {
            let error = format!("{:#}", Target::parse(url, &TlsFiles::default()).err().unwrap());
            assert!(error.contains("amqp://user:password@") && !error.contains("secret"), "{error}");
        }
    }
}
