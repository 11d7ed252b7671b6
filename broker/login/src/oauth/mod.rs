//! Logins by OAuth 2 access tokens, which must be JSON Web Tokens that the issuer has signed with a key it publishes.

mod claims;
mod issuer;
mod settings;
mod sign_on;
mod signature;
mod web;

pub use settings::{ConsoleClient, OAuthSettings};
pub use web::check_url;

use issuer::Published;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Validation, decode, decode_header};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluice_runtime::member::now;
use sluice_runtime::{Identity, Issuer, LoginError, Provider, SignOn, Verdict};
use web::Web;

const MAX_TOKEN_BYTES: usize = 64 << 10;
/// How far the issuer's clock may be ahead.
const CLOCK_SKEW_SECONDS: u64 = 60;
/// A console's token is refreshed this long before its end.
const REFRESH_AHEAD_MS: u64 = 30_000;

pub struct OAuth {
    settings: OAuthSettings,
    web: Web,
    published: Published,
}

/// What a login rests on.
#[derive(Serialize, Deserialize)]
struct Proof {
    /// Of a token whose signature was good.
    claims: Value,
    refresh_token: Option<String>,
}

fn refused(text: impl Into<String>) -> LoginError {
    LoginError::Refused(text.into())
}

impl OAuth {
    /// It asks the issuer nothing until a token comes.
    pub fn new(settings: OAuthSettings) -> Result<Self, String> {
        signature::install();
        Ok(Self { web: Web::new(&settings)?, published: Published::default(), settings })
    }

    async fn verify(&self, token: &[u8], refresh_token: Option<String>) -> Result<Identity, LoginError> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(refused(format!("the token is longer than {MAX_TOKEN_BYTES} bytes")));
        }
        // A token from a file or a shell often ends with a line break.
        let token = token.trim_ascii();
        let header = decode_header(token).ok().filter(|header| signature::is_supported(header.alg));
        let header = header.ok_or_else(|| refused("the token is malformed, or not signed with a public key"))?;
        if header.crit.is_some() {
            return Err(refused("the token has an extension that it marks as critical"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW_SECONDS);
        // These are checked with the other claims, and again after a reload.
        (validation.validate_exp, validation.validate_aud) = (false, false);

        let mut cause = "the issuer publishes no key for the token".to_owned();
        for key in self.published.keys_for(&header, &self.settings, &self.web).await? {
            cause = match decode::<Value>(token, &key, &validation).map_err(|error| error.into_kind()) {
                Ok(data) => return self.identify(Proof { claims: data.claims, refresh_token }),
                Err(ErrorKind::InvalidSignature) => "the token's signature is wrong".into(),
                Err(ErrorKind::ImmatureSignature) => return Err(refused("the token is not valid yet")),
                Err(ErrorKind::MissingRequiredClaim(name)) => {
                    return Err(refused(format!("the token has no `{name}`")));
                }
                Err(_) => "the token is malformed".into(),
            };
        }
        Err(refused(cause))
    }

    fn identify(&self, proof: Proof) -> Result<Identity, LoginError> {
        let (name, expires_at) = claims::check(&proof.claims, &self.settings, now()).map_err(refused)?;
        let (tags, grants) = crate::scope::grant(claims::scopes(&proof.claims, &self.settings))?;
        let review_at = expires_at - REFRESH_AHEAD_MS.min(expires_at.saturating_sub(now()) / 2);
        let review_at = proof.refresh_token.as_ref().map(|_| review_at);
        let proof = serde_json::to_string(&proof).map_err(|error| refused(error.to_string()))?.into();
        Ok(Identity { name, tags, grants, expires_at: Some(expires_at), review_at, proof })
    }

    /// Trades a code or a refresh token for an access token.
    async fn redeem(&self, grant: &[(&str, &str)], refresh_token: Option<&str>) -> Result<Identity, LoginError> {
        let metadata = self.published.metadata(&self.settings, &self.web).await?;
        let tokens = sign_on::redeem(&self.web, self.client()?, &metadata, grant).await?;
        // An issuer that gives no new refresh token means the old one to be used again.
        self.verify(tokens.access_token.as_bytes(), tokens.refresh_token.or(refresh_token.map(Into::into))).await
    }

    fn client(&self) -> Result<&ConsoleClient, LoginError> {
        self.settings.console.as_ref().ok_or_else(|| refused("single sign-on is not set up"))
    }
}

impl Provider for OAuth {
    fn log_in<'a>(&'a self, _: &'a str, token: &'a [u8]) -> Verdict<'a> {
        Box::pin(self.verify(token, None))
    }

    fn review<'a>(&'a self, proof: &'a str) -> Verdict<'a> {
        Box::pin(async move {
            let proof: Proof = serde_json::from_str(proof).map_err(|error| refused(error.to_string()))?;
            match proof.refresh_token.as_deref() {
                // Another issuer must not be shown it.
                Some(token) if proof.claims["iss"] == self.settings.issuer => {
                    self.redeem(&[("grant_type", "refresh_token"), ("refresh_token", token)], Some(token)).await
                }
                _ => self.identify(proof),
            }
        })
    }

    fn describe(&self) -> String {
        let OAuthSettings { issuer, audience, console, .. } = &self.settings;
        let sign_on = if console.is_some() { ", and signs on to the console there" } else { "" };
        format!("takes tokens from {issuer} for the audience {audience:?}{sign_on}")
    }
}

impl Issuer for OAuth {
    fn sign_on_label(&self) -> Option<&str> {
        self.settings.console.as_ref().map(|client| &*client.label)
    }

    fn begin_sign_on<'a>(&'a self, redirect_uri: &'a str) -> Verdict<'a, SignOn> {
        Box::pin(async move {
            let (client, metadata) = (self.client()?, self.published.metadata(&self.settings, &self.web).await?);
            sign_on::begin(client, &metadata, redirect_uri)
        })
    }

    fn finish_sign_on<'a>(&'a self, redirect_uri: &'a str, code: &'a str, verifier: &'a str) -> Verdict<'a> {
        Box::pin(async move {
            let grant = [
                ("grant_type", "authorization_code"),
                ("code", code),
                ("redirect_uri", redirect_uri),
                ("code_verifier", verifier),
            ];
            self.redeem(&grant, None).await
        })
    }
}
