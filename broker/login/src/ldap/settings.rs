//! What `[ldap]` says.

use std::{path::PathBuf, time::Duration};
use url::Url;

pub struct LdapSettings {
    /// Tried in turn.
    pub urls: Vec<Url>,
    pub ca_file: Option<PathBuf>,
    /// Whether `ldap://` goes without StartTLS.
    pub allow_plaintext: bool,
    /// The DN and the password with which to search.
    pub account: Option<(String, String)>,
    pub users: UserLookup,
    /// It has the name that the broker knows the user by, however that was typed.
    pub name_attribute: String,
    /// The base and the filter of a search for a member's groups. Without them, its `memberOf` has its groups.
    pub group_search: Option<(String, String)>,
    /// Whether the groups of a user's groups count.
    pub nested_groups: bool,
    /// Each group's DN, with the scopes of its members.
    pub groups: Vec<(String, Vec<String>)>,
    /// For all that one login asks of one server.
    pub timeout: Duration,
    /// How often the groups of those who are logged in are read again.
    pub recheck: Duration,
}

/// How a name leads to an entry. Each text has `{username}` in it.
pub enum UserLookup {
    Search { base: String, filter: String },
    Dn(String),
}
