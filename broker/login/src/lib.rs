//! Logs in users whom the broker does not know: by OAuth 2 tokens, and by LDAP.
//!
//! Each is a [`Provider`](sluice_runtime::Provider), and each gives rights as RabbitMQ's [scopes](Scope).

mod ldap;
mod oauth;
mod scope;

pub use ldap::{Ldap, LdapSettings, UserLookup, check_filter};
pub use oauth::{ConsoleClient, OAuth, OAuthSettings, check_url};
pub use scope::Scope;
