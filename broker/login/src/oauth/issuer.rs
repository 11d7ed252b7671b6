//! What the issuer publishes: its metadata, and the keys that it signs with.

use super::settings::OAuthSettings;
use super::signature;
use super::web::{Web, unavailable};
use jsonwebtoken::{DecodingKey, Header, jwk::Jwk};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use sluice_runtime::LoginError;
use std::{sync::Arc, time::Duration};
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::{Instant, sleep_until};

/// Anybody can send a token with an unknown key, and so have the issuer asked this often.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
/// Of those that suit a token which names none.
const MAX_KEYS_TRIED: usize = 8;

#[derive(Deserialize)]
pub(super) struct Metadata {
    issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

#[derive(Default)]
pub(super) struct Published {
    metadata: Cache<Metadata>,
    keys: Cache<Vec<Jwk>>,
}

impl Published {
    pub(super) async fn metadata(&self, settings: &OAuthSettings, web: &Web) -> Result<Arc<Metadata>, LoginError> {
        let fetch = async {
            let url = format!("{}/.well-known/openid-configuration", settings.issuer.trim_end_matches('/'));
            let metadata: Metadata = web.get(&url).await?;
            match metadata.issuer == settings.issuer {
                true => Ok(metadata),
                false => Err(unavailable(&url, format!("it is that of the issuer {:?}", metadata.issuer))),
            }
        };
        self.metadata.get(settings.key_lifetime, |_| true, fetch).await
    }

    /// Those that may have signed the token. If none is known, the issuer may have a new one, and is asked.
    pub(super) async fn keys_for(
        &self,
        header: &Header,
        settings: &OAuthSettings,
        web: &Web,
    ) -> Result<Vec<DecodingKey>, LoginError> {
        let fits =
            |key: &&Jwk| (header.kid.is_none() || key.common.key_id == header.kid) && signature::suits(key, header.alg);
        let fetch = async {
            let url = match &settings.jwks_url {
                Some(url) => url.to_string(),
                None => self.metadata(settings, web).await?.jwks_uri.clone(),
            };
            // A key of a kind that is not known here spoils no other.
            Ok(web.get::<KeySet>(&url).await?.keys.iter().filter_map(|key| Jwk::deserialize(key).ok()).collect())
        };
        let keys = self.keys.get(settings.key_lifetime, |keys| keys.iter().any(|key| fits(&key)), fetch).await?;
        Ok(keys.iter().filter(fits).filter_map(|key| DecodingKey::from_jwk(key).ok()).take(MAX_KEYS_TRIED).collect())
    }
}

/// A value that is fetched by one caller at a time, for all who wait.
struct Cache<T> {
    /// With the time at which it was asked for.
    value: Mutex<Option<(Instant, Arc<T>)>>,
    last_try: AsyncMutex<Option<Try<T>>>,
}

struct Try<T> {
    began: Instant,
    ended: Instant,
    outcome: Option<Result<Arc<T>, LoginError>>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { value: Mutex::default(), last_try: AsyncMutex::default() }
    }
}

impl<T> Cache<T> {
    /// A caller whom the known value will do never waits. Any other gets one that was asked for after it came.
    async fn get(
        &self,
        lifetime: Duration,
        will_do: impl Fn(&T) -> bool,
        fetch: impl Future<Output = Result<T, LoginError>>,
    ) -> Result<Arc<T>, LoginError> {
        let known = || self.value.lock().clone().filter(|(at, value)| at.elapsed() < lifetime && will_do(value));
        if let Some((_, value)) = known() {
            return Ok(value);
        }
        let came = Instant::now();
        let mut last_try = self.last_try.lock().await;
        match (known(), &*last_try) {
            (Some((_, value)), _) => return Ok(value),
            (_, Some(Try { began, ended, outcome: Some(outcome) }))
                if *began >= came || (outcome.is_err() && *ended >= came) =>
            {
                return outcome.clone();
            }
            (_, Some(last)) => sleep_until(last.began + FETCH_PAUSE).await,
            (_, None) => {}
        }
        let began = Instant::now();
        // If this caller hangs up, the pause holds all the same.
        *last_try = Some(Try { began, ended: began, outcome: None });
        let outcome = fetch.await.map(Arc::new);
        if let Ok(value) = &outcome {
            *self.value.lock() = Some((began, value.clone()));
        }
        *last_try = Some(Try { began, ended: Instant::now(), outcome: Some(outcome.clone()) });
        outcome
    }
}
