//! What a signed token says.

use super::settings::OAuthSettings;
use crate::Scope;
use serde_json::Value;
use std::collections::BTreeSet;

/// Where every token may have scopes. The second is where Keycloak's authorization services put them.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "authorization.permissions.scopes"];

/// The user's name and the token's end in milliseconds, if the token is meant for this broker and has not ended.
pub(super) fn check(claims: &Value, settings: &OAuthSettings, now: u64) -> Result<(String, u64), String> {
    let OAuthSettings { issuer, audience, username_claims, .. } = settings;
    if claims["iss"] != *issuer {
        return Err(format!("the token's issuer is {}, not {issuer:?}", claims["iss"]));
    }
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    if !audiences.iter().any(|given| given == audience) {
        return Err(format!("the token's audience is {}, not {audience:?}", claims["aud"]));
    }
    let end = claims["exp"].as_f64().map(|seconds| (seconds * 1000.0) as u64).filter(|end| *end > now);
    let name = username_claims.iter().find_map(|claim| claims[claim].as_str());
    let name = name.ok_or_else(|| format!("the token names no user in {username_claims:?}"))?;
    Ok((name.into(), end.ok_or("the token has expired")?))
}

/// As in RabbitMQ, a word that is no scope of the broker's is passed over.
pub(super) fn scopes(claims: &Value, settings: &OAuthSettings) -> Vec<Scope> {
    let mut words = BTreeSet::new();
    for path in SCOPE_CLAIMS.into_iter().chain(settings.scope_claims.iter().map(String::as_str)) {
        collect(claims, Some(path), &settings.audience, &mut words);
    }
    let aliased = words.iter().filter_map(|word| settings.scope_aliases.get(word)).flatten().map(String::as_str);
    let own = words.iter().filter_map(|word| word.strip_prefix(&settings.scope_prefix));
    let variable = |name: &str| claims[name].as_str().map(String::from);
    own.chain(aliased).filter_map(|text| Scope::parse(text, &variable).ok()).collect()
}

fn collect(value: &Value, path: Option<&str>, audience: &str, words: &mut BTreeSet<String>) {
    match (value, path) {
        (Value::Array(items), _) => {
            for item in items {
                match (item, path) {
                    // An item is one word, even if it has spaces, as a group's name may.
                    (Value::String(word), None) => drop(words.insert(word.clone())),
                    _ => collect(item, path, audience, words),
                }
            }
        }
        // A claim's name may itself have dots, as one that is a URL does.
        (Value::Object(fields), Some(path)) => match (fields.get(path), path.split_once('.')) {
            (Some(found), _) => collect(found, None, audience, words),
            (None, Some((name, rest))) => collect(&value[name], Some(rest), audience, words),
            (None, None) => {}
        },
        // Scopes by audience, which lack the prefix.
        (Value::Object(_), None) => {
            let mut own = BTreeSet::new();
            collect(&value[audience], None, audience, &mut own);
            words.extend(own.iter().map(|word| format!("{audience}.{word}")));
        }
        (Value::String(text), None) => words.extend(text.split_whitespace().map(String::from)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn scopes_are_found_in_texts_lists_objects_and_claims_with_dots() {
        let claims = json!({
            "scope": "a  b", "realm": { "roles": ["c d"] }, "https://x.example/roles": ["e"], "odd": 7,
            "list": [{ "scopes": ["f"] }, "not a word", { "scopes": "g" }], "by": { "mq": ["h"], "other": ["i"] },
        });
        let mut words = BTreeSet::new();
        for path in ["scope", "realm.roles", "https://x.example/roles", "odd", "odd.more", "list.scopes", "by", "none"]
        {
            collect(&claims, Some(path), "mq", &mut words);
        }
        assert_eq!(Vec::from_iter(words), ["a", "b", "c d", "e", "f", "g", "mq.h"]);
    }
}
