//! One connection to a directory, and the questions that a login puts to it.

use super::names;
use super::settings::{LdapSettings, UserLookup};
use ldap3::{LdapError, Scope, SearchEntry, SearchResult};
use serde::{Deserialize, Serialize};
use sluice_runtime::LoginError;
use std::collections::BTreeSet;

/// Of one user, those of its groups included.
const MAX_GROUPS: usize = 2_048;
const MAX_NESTING: usize = 8;
const MEMBER_OF: &str = "memberOf";
/// Asks for no attributes.
const NOTHING: &str = "1.1";
const NO_SUCH_OBJECT: u32 = 32;
const INVALID_DN: u32 = 34;
const INVALID_CREDENTIALS: u32 = 49;
/// `busy` and `unavailable`.
const PASSING: [u32; 2] = [51, 52];

/// What the directory says of a user.
#[derive(Serialize, Deserialize)]
pub(super) struct Member {
    /// What led to its entry.
    pub typed: String,
    pub name: String,
    pub groups: BTreeSet<String>,
}

pub(super) struct Session<'a> {
    pub ldap: ldap3::Ldap,
    pub settings: &'a LdapSettings,
}

fn unavailable(error: LdapError) -> LoginError {
    LoginError::Unavailable(error.to_string())
}

impl Session<'_> {
    /// With no password, it only reads the user's entry and groups again.
    pub(super) async fn find(&mut self, typed: &str, password: Option<&str>) -> Result<Member, LoginError> {
        let settings = self.settings;
        let (base, scope, filter) = match &settings.users {
            UserLookup::Search { base, filter } => (base.clone(), Scope::Subtree, names::filter(filter, typed, "")),
            UserLookup::Dn(template) => (names::dn(template, typed), Scope::Base, "(objectClass=*)".into()),
        };
        // With a DN and no account, the user reads its own entry and groups.
        let as_user = password.filter(|_| scope == Scope::Base && settings.account.is_none());
        match as_user {
            Some(password) => self.check_password(&base, password).await?,
            None => self.bind_account().await?,
        }
        let found = self.search(&base, scope, &filter, &[&settings.name_attribute, MEMBER_OF]).await?;
        let entry = match <[_; 1]>::try_from(found) {
            Ok([entry]) => entry,
            Err(none) if none.is_empty() => return Err(LoginError::Credentials),
            Err(_) => return Err(LoginError::Refused("several entries of the directory have this name".into())),
        };
        let name = name_of(&entry, &settings.name_attribute)?;
        let groups = self.groups(&entry, &name).await?;
        // Last, since the connection is the user's from here on.
        if let Some(password) = password.filter(|_| as_user.is_none()) {
            self.check_password(&entry.dn, password).await?;
        }
        Ok(Member { typed: typed.into(), name, groups })
    }

    async fn bind_account(&mut self) -> Result<(), LoginError> {
        let Some((dn, password)) = &self.settings.account else { return Ok(()) };
        let outcome = self.ldap.simple_bind(dn, password).await.map_err(unavailable)?.success();
        outcome.map(drop).map_err(|error| LoginError::Unavailable(format!("`bind_dn` cannot log in: {error}")))
    }

    async fn check_password(&mut self, dn: &str, password: &str) -> Result<(), LoginError> {
        match self.ldap.simple_bind(dn, password).await.map_err(unavailable)? {
            result if result.rc == 0 => Ok(()),
            result if PASSING.contains(&result.rc) => Err(unavailable(result.into())),
            result if result.rc == INVALID_CREDENTIALS => Err(LoginError::Credentials),
            result => Err(LoginError::Refused(format!("the directory refused the login with code {}", result.rc))),
        }
    }

    async fn search(
        &mut self,
        base: &str,
        scope: Scope,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Vec<SearchEntry>, LoginError> {
        let SearchResult(found, result) =
            self.ldap.search(base, scope, filter, attributes).await.map_err(unavailable)?;
        // A missing base of a wider search is a fault of the settings or the server, and no word on the user.
        if !(scope == Scope::Base && [NO_SUCH_OBJECT, INVALID_DN].contains(&result.rc)) {
            result.success().map_err(|error| LoginError::Unavailable(format!("cannot search {base:?}: {error}")))?;
        }
        Ok(found.into_iter().filter(|it| !it.is_ref() && !it.is_intermediate()).map(SearchEntry::construct).collect())
    }

    async fn groups(&mut self, user: &SearchEntry, name: &str) -> Result<BTreeSet<String>, LoginError> {
        let mut newest = match &self.settings.group_search {
            Some(_) => self.groups_of(&user.dn, name).await?,
            None => values(user, MEMBER_OF).to_vec(),
        };
        let mut all = BTreeSet::new();
        for depth in 1.. {
            newest.retain(|group| all.insert(group.clone()));
            if all.len() > MAX_GROUPS {
                return Err(LoginError::Refused(format!("the user is in more than {MAX_GROUPS} groups")));
            }
            if newest.is_empty() || !self.settings.nested_groups || depth == MAX_NESTING {
                break;
            }
            for group in std::mem::take(&mut newest) {
                // No user's name is a group's DN.
                newest.extend(self.groups_of(&group, &group).await?);
            }
        }
        Ok(all)
    }

    async fn groups_of(&mut self, dn: &str, name: &str) -> Result<Vec<String>, LoginError> {
        let Some((base, filter)) = &self.settings.group_search else {
            let own = self.search(dn, Scope::Base, "(objectClass=*)", &[MEMBER_OF]).await?;
            return Ok(own.iter().flat_map(|entry| values(entry, MEMBER_OF)).cloned().collect());
        };
        let found = self.search(base, Scope::Subtree, &names::filter(filter, name, dn), &[NOTHING]).await?;
        Ok(found.into_iter().map(|group| group.dn).collect())
    }
}

fn values<'a>(entry: &'a SearchEntry, attribute: &str) -> &'a [String] {
    entry.attrs.iter().find(|(name, _)| name.eq_ignore_ascii_case(attribute)).map_or(&[], |(_, values)| values)
}

/// Of several values the least, so that one entry is always one user.
fn name_of(entry: &SearchEntry, attribute: &str) -> Result<String, LoginError> {
    let missing = || LoginError::Refused(format!("the user's entry has no `{attribute}`: see `name_attribute`"));
    values(entry, attribute).iter().min().cloned().ok_or_else(missing)
}
