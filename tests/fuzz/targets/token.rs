//! An OAuth 2 token: its header, which is read before any signature is checked; and its claims, down to the rights that
//! their scopes give.
#![no_main]

#[path = "../../../broker/login/src/oauth/claims.rs"]
mod claims;
#[path = "../../../broker/login/src/scope.rs"]
mod scope;
#[allow(dead_code)]
#[path = "../../../broker/login/src/oauth/settings.rs"]
mod settings;

use scope::Scope;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let settings = settings::OAuthSettings {
        issuer: "i".into(),
        audience: "a".into(),
        jwks_url: None,
        ca_file: None,
        allow_plaintext: false,
        scope_prefix: String::new(),
        scope_claims: vec!["a.b".into()],
        scope_aliases: [("x".into(), vec!["read:*/{sub}".into()])].into(),
        username_claims: vec!["sub".into()],
        key_lifetime: Default::default(),
        timeout: Default::default(),
        console: None,
    };
    let _ = jsonwebtoken::decode_header(text);
    let claims = serde_json::from_str(text).unwrap_or_else(|_| json!({ "scope": text, "sub": text.lines().last() }));
    let _ = claims::check(&claims, &settings, 1);
    let Ok((_, grants)) = scope::grant(claims::scopes(&claims, &settings)) else { return };
    for access in ["/", "a.b"].into_iter().filter_map(&*grants) {
        access.allows_read(text);
    }
});
