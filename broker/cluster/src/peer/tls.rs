//! TLS between members: with their certificates, or else with one key that all derive from the secret.

use crate::settings::ClusterTls;
use ring::hkdf;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, RootCertStore};
use rustls::{NamedGroup, ServerConfig, SignatureScheme, sign::CertifiedKey, version::TLS13};
use sluice_net::Stream;
use std::{fmt::Display, io, net::Ipv4Addr, path::Path, sync::Arc};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// What precedes an Ed25519 key's seed in PKCS #8, by RFC 8410.
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
    let mut provider = rustls::crypto::ring::default_provider();
    // Each forwarded client costs a handshake. A server picks P-384 if it is offered, which takes many times as long.
    provider.kx_groups.retain(|group| group.name() == NamedGroup::X25519);
    Arc::new(provider)
}

/// For members that have certificates.
pub(super) fn connector(files: &ClusterTls) -> io::Result<TlsConnector> {
    fn blame<E: Display>(path: &Path) -> impl Fn(E) -> io::Error {
        move |error| io::Error::other(format!("{}: {error}", path.display()))
    }
    let certificates = |path| CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(blame(path));
    let (authorities, chain): (Vec<_>, Vec<_>) = (certificates(&files.ca)?, certificates(&files.certificate)?);
    let mut roots = RootCertStore::empty();
    authorities.into_iter().try_for_each(|authority| roots.add(authority)).map_err(blame(&files.ca))?;
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(blame(&files.key))?;
    let builder = ClientConfig::builder_with_provider(provider());
    let builder =
        builder.with_safe_default_protocol_versions().map_err(io::Error::other)?.with_root_certificates(roots);
    Ok(Arc::new(builder.with_client_auth_cert(chain, key).map_err(blame(&files.key))?).into())
}

/// TLS 1.3 in which both ends show the same raw public key (RFC 7250). It has no dates, so no clock matters.
#[derive(Clone)]
pub(super) struct SharedKey {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

impl SharedKey {
    pub(super) fn derive(secret: &str) -> Result<Self, Error> {
        let (provider, mut seed) = (provider(), [0; 32]);
        let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, b"sluice cluster").extract(secret.as_bytes());
        let expanded = extracted.expand(&[b"ed25519 seed"], hkdf::HKDF_SHA256);
        expanded.and_then(|bytes| bytes.fill(&mut seed)).expect("the seed is as long as the hash");
        let key =
            provider.key_provider.load_private_key(PrivateKeyDer::Pkcs8([PKCS8_PREFIX, &seed].concat().into()))?;
        let public = CertificateDer::from(key.public_key().expect("an Ed25519 key has one").to_vec());
        let pinned =
            Arc::new(Pinned { public: public.clone(), algorithms: provider.signature_verification_algorithms });
        let key = Arc::new(CertifiedKey::new(vec![public], key));

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(pinned.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key.clone())));
        client.resumption = Resumption::disabled();
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(pinned)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        server.send_tls13_tickets = 0;
        Ok(Self { connector: Arc::new(client).into(), acceptor: Arc::new(server).into() })
    }

    pub(super) async fn connect(&self, stream: Stream) -> io::Result<Stream> {
        self.connector.connect(ServerName::from(Ipv4Addr::UNSPECIFIED), stream).await.map(Stream::over)
    }

    pub(super) async fn accept(&self, stream: Stream) -> io::Result<Stream> {
        self.acceptor.accept(stream).await.map(Stream::over)
    }
}

/// Accepts one public key, from whoever can sign with it.
#[derive(Debug)]
struct Pinned {
    public: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Pinned {
    fn check(&self, shown: &CertificateDer<'_>) -> Result<(), Error> {
        (*shown == self.public).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// What the two traits have alike.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &self.public.as_ref().into(), signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(shown).map(|()| ServerCertVerified::assertion())
    }

    signatures!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(shown).map(|()| ClientCertVerified::assertion())
    }

    signatures!();
}

#[cfg(test)]
mod tests {
    use super::SharedKey;
    use sluice_net::Stream;

    #[tokio::test]
    async fn members_exchange_keys_with_x25519() {
        let ((near, far), key) = (tokio::io::duplex(4096), SharedKey::derive("one").unwrap());
        let (_, far) = tokio::join!(key.connect(Stream::over(near)), key.acceptor.accept(far));
        let group = far.unwrap().get_ref().1.negotiated_key_exchange_group().map(|group| group.name());
        assert_eq!(group, Some(rustls::NamedGroup::X25519));
    }

    #[tokio::test]
    async fn tls_by_itself_needs_the_same_secret_at_both_ends() {
        for (listener, agrees) in [("one", true), ("other", false)] {
            let (near, far) = tokio::io::duplex(4096);
            let [dialler, listener] = ["one", listener].map(|secret| SharedKey::derive(secret).unwrap());
            let (near, far) = tokio::join!(dialler.connect(Stream::over(near)), listener.accept(Stream::over(far)));
            assert_eq!([near.is_ok(), far.is_ok()], [agrees; 2]);
        }
    }
}
