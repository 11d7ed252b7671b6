//! Puts names into filters and DNs, and compares DNs.

use ldap3::{dn_escape, ldap_escape};

/// Fills `{username}` and `{dn}` in one pass, so that neither value is read as a part of the template.
fn fill(template: &str, username: &str, dn: &str) -> String {
    Vec::from_iter(template.split("{username}").map(|part| part.replace("{dn}", dn))).join(username)
}

pub(super) fn filter(template: &str, username: &str, dn: &str) -> String {
    fill(template, &ldap_escape(username), &ldap_escape(dn))
}

pub(super) fn dn(template: &str, username: &str) -> String {
    fill(template, &dn_escape(username), "")
}

pub fn check_filter(template: &str) -> Result<(), String> {
    ldap3::parse_filter(filter(template, "a", "cn=a")).map(drop).map_err(|()| "it is no LDAP filter".into())
}

/// The same for two ways to write one DN: in any case, with spaces around its separators, and with any escapes.
pub(super) fn normal_form(dn: &str) -> Vec<(String, u8)> {
    let (mut parts, mut part, mut rest) = (Vec::new(), Vec::new(), dn.as_bytes());
    // How much of the part ends with something other than a bare space.
    let mut kept = 0;
    loop {
        let hex = || u8::from_str_radix(str::from_utf8(rest.get(1..3)?).ok()?, 16).ok();
        let (byte, length) = match rest {
            [b'\\', next, ..] => hex().map_or((*next, 2), |byte| (byte, 3)),
            [separator @ (b',' | b'+' | b'='), ..] if *separator != b'=' || parts.len() % 2 == 0 => {
                parts.push((String::from_utf8_lossy(&part[..kept]).to_lowercase(), *separator));
                (part, kept, rest) = (Vec::new(), 0, &rest[1..]);
                continue;
            }
            [byte, ..] => (*byte, 1),
            [] => {
                return parts.into_iter().chain([(String::from_utf8_lossy(&part[..kept]).to_lowercase(), 0)]).collect();
            }
        };
        let is_bare_space = (byte, length) == (b' ', 1);
        part.extend((!is_bare_space || kept > 0).then_some(byte));
        kept = if is_bare_space { kept } else { part.len() };
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_value() {
        assert_eq!(filter("(|(uid={username})(m={dn}))", "*)({dn}", "cn={username}\\,"), {
            r"(|(uid=\2a\29\28{dn})(m=cn={username}\5c,))"
        });
        assert_eq!(dn("uid={username},ou=people", "a,ou=b"), r"uid=a\2cou\3db,ou=people");
    }

    #[test]
    fn a_dn_is_the_same_however_it_is_written() {
        assert_eq!(normal_form(r"CN=Ops\, Köln , OU = Groups"), normal_form(r"cn=ops\2C k\C3\B6ln,ou=groups"));
        assert_ne!(normal_form(r"cn=ops\,ou=groups"), normal_form("cn=ops,ou=groups"));
        assert_ne!(normal_form(r"cn=ops\ "), normal_form("cn=ops "));
    }
}
