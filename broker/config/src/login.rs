//! `[oauth]` and `[ldap]`.

use crate::document::{Data, Section, SpannedValue};
use crate::{Error, access::TAGS, secret::Secrets};
use sluice_login::{ConsoleClient, Ldap, LdapSettings, OAuth, OAuthSettings, Scope, UserLookup};
use sluice_login::{check_filter, check_url};
use sluice_runtime::Providers;
use std::{sync::Arc, time::Duration};
use url::Url;

const OAUTH_KEYS: &[&str] = &[
    "issuer",
    "audience",
    "jwks_url",
    "ca_file",
    "allow_plaintext",
    "scope_prefix",
    "scope_claims",
    "scope_aliases",
    "username_claims",
    "key_lifetime",
    "timeout",
    "console",
];
const CONSOLE_KEYS: &[&str] = &["client_id", "client_secret", "client_secret_file", "scopes", "parameters", "label"];
const LDAP_KEYS: &[&str] = &[
    "url",
    "ca_file",
    "allow_plaintext",
    "bind_dn",
    "bind_password",
    "bind_password_file",
    "user_base",
    "user_filter",
    "user_dn",
    "name_attribute",
    "group_base",
    "group_filter",
    "nested_groups",
    "groups",
    "timeout",
    "recheck",
];
const TIMEOUT: Duration = Duration::from_secs(4);
const FIVE_MINUTES: Duration = Duration::from_secs(300);
const GROUP_FILTER: &str = "(|(member={dn})(uniqueMember={dn})(memberUid={username}))";

pub(crate) fn read(root: &Section, secrets: &Secrets) -> Result<Providers, Error> {
    let mut providers = Providers::default();
    if root.get("oauth").is_some() {
        let section = root.section("oauth", OAUTH_KEYS)?;
        let oauth = OAuth::new(oauth(&section, secrets)?).map_err(|cause| section.node.error(cause))?;
        providers.oauth = Some(Arc::new(oauth));
    }
    if root.get("ldap").is_some() {
        let section = root.section("ldap", LDAP_KEYS)?;
        let ldap = Ldap::new(ldap(&section, secrets)?).map_err(|cause| section.node.error(cause))?;
        providers.ldap = Some(Arc::new(ldap));
    }
    Ok(providers)
}

fn invalid(value: &SpannedValue, cause: impl std::fmt::Display) -> Error {
    value.error(format!("`{}` is not valid: {cause}", value.key))
}

fn oauth(section: &Section, secrets: &Secrets) -> Result<OAuthSettings, Error> {
    let allow_plaintext = section.or("allow_plaintext", SpannedValue::flag, false)?;
    let url = |value: &SpannedValue| check_url(&value.text()?, allow_plaintext).map_err(|cause| invalid(value, cause));
    let (issuer, audience) = (section.required("issuer")?, section.required("audience")?.name()?);
    let scope_prefix = section.or("scope_prefix", SpannedValue::text, format!("{audience}."))?;
    let mut username_claims = section.or("username_claims", SpannedValue::texts, Vec::new())?;
    username_claims.extend(["sub", "client_id"].map(String::from));
    let aliases = section.optional("scope_aliases", |table| scope_table(table, &scope_prefix, |_| true))?;
    let console = section.optional("console", |_| console(&section.section("console", CONSOLE_KEYS)?, secrets))?;
    Ok(OAuthSettings {
        issuer: url(issuer).and(issuer.text())?,
        audience,
        jwks_url: section.optional("jwks_url", url)?,
        ca_file: section.optional("ca_file", |value| crate::path(value, secrets.folder))?,
        allow_plaintext,
        scope_prefix,
        scope_claims: section.or("scope_claims", SpannedValue::texts, Vec::new())?,
        scope_aliases: aliases.into_iter().flatten().collect(),
        username_claims,
        key_lifetime: section.or("key_lifetime", SpannedValue::duration, FIVE_MINUTES)?,
        timeout: section.or("timeout", SpannedValue::duration, TIMEOUT)?,
        console,
    })
}

fn console(section: &Section, secrets: &Secrets) -> Result<ConsoleClient, Error> {
    let secret = section.at_most_one(&["client_secret", "client_secret_file"])?;
    let parameters = |table: &SpannedValue| entries(table)?.iter().map(|it| Ok((it.key.clone(), it.text()?))).collect();
    Ok(ConsoleClient {
        id: section.required("client_id")?.name()?,
        secret: secret.map(|value| secrets.read(value)).transpose()?,
        scopes: section.or("scopes", SpannedValue::texts, vec!["openid".into(), "profile".into()])?,
        parameters: section.or("parameters", parameters, Vec::new())?,
        label: section.or("label", SpannedValue::name, "Log in with single sign-on".into())?,
    })
}

fn ldap(section: &Section, secrets: &Secrets) -> Result<LdapSettings, Error> {
    let urls = section.required("url")?;
    if urls.items().is_empty() {
        return Err(urls.mismatch("at least one URL"));
    }
    let account = match (section.get("bind_dn"), section.at_most_one(&["bind_password", "bind_password_file"])?) {
        (Some(dn), Some(password)) => Some((dn.text()?, secrets.read(password)?)),
        (Some(one), None) | (None, Some(one)) => return Err(one.error("`bind_dn` and `bind_password` go together")),
        (None, None) => None,
    };
    section.at_most_one(&["user_dn", "user_filter"])?;
    let name_attribute = section.or("name_attribute", SpannedValue::name, "uid".into())?;
    let users = match section.exactly_one(&["user_base", "user_dn"])? {
        value if value.key == "user_dn" => UserLookup::Dn(template(value, &["{username}"])?),
        value => {
            let by_name = format!("({name_attribute}={{username}})");
            let filter = section.or("user_filter", |value| filter(value, &["{username}"]), by_name)?;
            UserLookup::Search { base: value.text()?, filter }
        }
    };
    let group_filter = section.or("group_filter", |it| filter(it, &["{dn}", "{username}"]), GROUP_FILTER.into())?;
    if let (Some(value), None) = (section.get("group_filter"), section.get("group_base")) {
        return Err(value.error("`group_filter` needs `group_base`"));
    }
    let groups = section.required("groups")?;
    if let Some(group) = entries(groups)?.iter().find(|group| !group.key.contains('=')) {
        return Err(group
            .error(format!("{:?} is no DN", group.key))
            .hint("write \"cn=ops,ou=groups,dc=example,dc=org\""));
    }
    Ok(LdapSettings {
        urls: urls.items().iter().map(ldap_url).collect::<Result<_, _>>()?,
        ca_file: section.optional("ca_file", |value| crate::path(value, secrets.folder))?,
        allow_plaintext: section.or("allow_plaintext", SpannedValue::flag, false)?,
        account,
        users,
        name_attribute,
        group_search: section.optional("group_base", |base| Ok((base.text()?, group_filter)))?,
        nested_groups: section.or("nested_groups", SpannedValue::flag, false)?,
        groups: scope_table(groups, "", |variable| variable == "username")?,
        timeout: section.or("timeout", SpannedValue::duration, TIMEOUT)?,
        recheck: section.or("recheck", SpannedValue::duration, FIVE_MINUTES)?,
    })
}

fn ldap_url(value: &SpannedValue) -> Result<Url, Error> {
    let is_server = |url: &Url| {
        ["ldap", "ldaps"].contains(&url.scheme())
            && url.host_str().is_some_and(|host| !host.is_empty())
            && (url.username(), url.password(), url.path().trim_start_matches('/')) == ("", None, "")
    };
    let url = Url::parse(&value.text()?).ok().filter(is_server);
    url.ok_or_else(|| invalid(value, "it takes ldaps://HOST or ldap://HOST, and perhaps a port"))
}

/// Text with one of these variables. Without, every user would be the same entry, or in every group.
fn template(value: &SpannedValue, variables: &[&str]) -> Result<String, Error> {
    let text = Some(value.text()?).filter(|text| variables.iter().any(|variable| text.contains(variable)));
    text.ok_or_else(|| invalid(value, format!("it must have {}", variables.join(" or "))))
}

fn filter(value: &SpannedValue, variables: &[&str]) -> Result<String, Error> {
    let text = template(value, variables)?;
    check_filter(&text).map(|()| text).map_err(|cause| invalid(value, cause))
}

fn entries(table: &SpannedValue) -> Result<&[SpannedValue], Error> {
    if let Data::Table(entries) = &table.data { Ok(entries) } else { Err(table.mismatch("a table")) }
}

/// Each key with its scopes, which may have the `prefix` and come back without it.
fn scope_table(
    table: &SpannedValue,
    prefix: &str,
    is_variable: impl Fn(&str) -> bool,
) -> Result<Vec<(String, Vec<String>)>, Error> {
    let scopes = |entry: &SpannedValue| {
        let texts = entry.texts()?;
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        let check = |word: &str| {
            let scope = word.strip_prefix(prefix).unwrap_or(word);
            let wrong = |cause| entry.error(format!("{word:?} is no scope: {cause}"));
            Scope::parse(scope, &|name| is_variable(name).then(|| name.into())).map_err(wrong)?;
            match scope.strip_prefix("tag:").filter(|tag| !TAGS.contains(tag)) {
                Some(tag) => Err(entry.error(format!("unknown tag {tag:?}")).suggest(tag, TAGS)),
                None => Ok(scope.to_owned()),
            }
        };
        Ok((entry.key.clone(), words.map(check).collect::<Result<_, Error>>()?))
    };
    entries(table)?.iter().map(scopes).collect()
}
