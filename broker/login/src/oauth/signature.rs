//! Checks tokens' signatures with ring, which TLS uses already. Only public keys sign, so no key that the issuer
//! publishes can be taken for a shared secret.

use jsonwebtoken::crypto::{CryptoProvider, JwkUtils, JwtVerifier};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse};
use jsonwebtoken::signature::{Error, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::signature::{self as schemes, RsaParameters, RsaPublicKeyComponents, VerificationAlgorithm};

static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::InvalidAlgorithm.into()),
    verifier_factory: |algorithm, key| Ok(Box::new(Check(*algorithm, key.clone()))),
    jwk_utils: JwkUtils::new_unimplemented(),
};

enum Scheme {
    Rsa(&'static RsaParameters),
    Curve(EllipticCurve, &'static dyn VerificationAlgorithm),
}

fn scheme(algorithm: Algorithm) -> Option<Scheme> {
    Some(match algorithm {
        Algorithm::RS256 => Scheme::Rsa(&schemes::RSA_PKCS1_2048_8192_SHA256),
        Algorithm::RS384 => Scheme::Rsa(&schemes::RSA_PKCS1_2048_8192_SHA384),
        Algorithm::RS512 => Scheme::Rsa(&schemes::RSA_PKCS1_2048_8192_SHA512),
        Algorithm::PS256 => Scheme::Rsa(&schemes::RSA_PSS_2048_8192_SHA256),
        Algorithm::PS384 => Scheme::Rsa(&schemes::RSA_PSS_2048_8192_SHA384),
        Algorithm::PS512 => Scheme::Rsa(&schemes::RSA_PSS_2048_8192_SHA512),
        Algorithm::ES256 => Scheme::Curve(EllipticCurve::P256, &schemes::ECDSA_P256_SHA256_FIXED),
        Algorithm::ES384 => Scheme::Curve(EllipticCurve::P384, &schemes::ECDSA_P384_SHA384_FIXED),
        Algorithm::EdDSA => Scheme::Curve(EllipticCurve::Ed25519, &schemes::ED25519),
        _ => return None,
    })
}

pub(super) fn install() {
    // It fails only after the first time.
    PROVIDER.install_default().ok();
}

pub(super) fn is_supported(algorithm: Algorithm) -> bool {
    scheme(algorithm).is_some()
}

/// Whether the key is of the algorithm's kind, and the issuer has not set it aside for something else.
pub(super) fn suits(key: &Jwk, algorithm: Algorithm) -> bool {
    let is_of_kind = match (scheme(algorithm), &key.algorithm) {
        (Some(Scheme::Rsa(_)), AlgorithmParameters::RSA(_)) => true,
        (Some(Scheme::Curve(curve, _)), AlgorithmParameters::EllipticCurve(own)) => own.curve == curve,
        (Some(Scheme::Curve(curve, _)), AlgorithmParameters::OctetKeyPair(own)) => own.curve == curve,
        _ => false,
    };
    is_of_kind
        && key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        && key.common.key_algorithm.is_none_or(|own| own.to_string().parse().ok() == Some(algorithm))
}

struct Check(Algorithm, DecodingKey);

impl Verifier<Vec<u8>> for Check {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), Error> {
        let outcome = match (scheme(self.0), self.1.kind()) {
            (Some(Scheme::Rsa(parameters)), DecodingKeyKind::RsaModulusExponent { n, e }) => {
                // Some issuers write the modulus with a sign byte.
                RsaPublicKeyComponents { n: n.strip_prefix(&[0]).unwrap_or(n), e }
                    .verify(parameters, message, signature)
            }
            (Some(Scheme::Curve(_, algorithm)), DecodingKeyKind::SecretOrDer(key)) => {
                schemes::UnparsedPublicKey::new(algorithm, key).verify(message, signature)
            }
            _ => return Err(Error::new()),
        };
        outcome.map_err(|_| Error::new())
    }
}

impl JwtVerifier for Check {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}
