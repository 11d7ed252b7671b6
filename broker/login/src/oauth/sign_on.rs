//! The console's single sign-on: the authorization code flow, with PKCE.

use super::issuer::Metadata;
use super::settings::ConsoleClient;
use super::web::{Web, check_url, unavailable};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::Value;
use sluice_runtime::{LoginError, SignOn};
use url::form_urlencoded::{Serializer, byte_serialize};

#[derive(Deserialize)]
pub(super) struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
}

fn endpoint<'a>(url: &'a Option<String>, name: &str) -> Result<&'a str, LoginError> {
    url.as_deref().ok_or_else(|| LoginError::Unavailable(format!("the issuer's metadata has no `{name}`")))
}

fn secret() -> Result<String, LoginError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| LoginError::Unavailable(error.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// The broker makes the secrets, since a browser gives a page without TLS no SHA-256. It keeps nothing.
pub(super) fn begin(client: &ConsoleClient, metadata: &Metadata, redirect_uri: &str) -> Result<SignOn, LoginError> {
    let address = endpoint(&metadata.authorization_endpoint, "authorization_endpoint")?;
    let mut url = check_url(address, true).map_err(|cause| unavailable(address, cause))?;
    let (state, verifier) = (secret()?, secret()?);
    url.query_pairs_mut()
        .append_pair("response_type", "code")
        .append_pair("client_id", &client.id)
        .append_pair("redirect_uri", redirect_uri)
        .append_pair("scope", &client.scopes.join(" "))
        .append_pair("state", &state)
        .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())))
        .append_pair("code_challenge_method", "S256")
        .extend_pairs(&client.parameters);
    Ok(SignOn { url: url.into(), state, verifier })
}

pub(super) async fn redeem(
    web: &Web,
    client: &ConsoleClient,
    metadata: &Metadata,
    grant: &[(&str, &str)],
) -> Result<Tokens, LoginError> {
    let url = endpoint(&metadata.token_endpoint, "token_endpoint")?;
    // Of the further parameters, this one belongs in both requests (RFC 8707).
    let resources = client.parameters.iter().filter(|(name, _)| name == "resource");
    let id = client.secret.is_none().then_some(("client_id", &client.id));
    let form = Serializer::new(String::new()).extend_pairs(grant).extend_pairs(resources).extend_pairs(id).finish();
    let login = client.secret.as_ref().map(|secret| {
        let pair = [&client.id, secret].map(|text| String::from_iter(byte_serialize(text.as_bytes()))).join(":");
        format!("Basic {}", BASE64_STANDARD.encode(pair))
    });
    match web.post(url, login, form).await? {
        // The parser's own words might quote a token.
        (200, body) => serde_json::from_slice(&body).map_err(|_| unavailable(url, "its answer has no access token")),
        (400 | 401, body) => {
            let code = serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"].to_string();
            Err(LoginError::Refused(format!("the issuer gave no token: {code:.100}")))
        }
        (status, _) => Err(unavailable(url, format!("it answered {status}"))),
    }
}
