//! The secrets in an interceptor's config, and how they are kept out of what people are shown.

use sluice_message::Table;
use std::{borrow::Cow, sync::Arc};

const MASK: &[u8] = b"[secret]";
/// A shorter line of a secret could be anybody's text.
const TELLING_BYTES: usize = 12;

/// By default there are none. It has no `Debug`, so that nothing prints it.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Known>>);

struct Known {
    /// Each way in which a secret may be written.
    spellings: Vec<Vec<u8>>,
    /// The config as the operator wrote it, which only names them.
    written: Table,
}

impl Secrets {
    pub fn new(secrets: &[String], written: Table) -> Self {
        let mut spellings = Vec::new();
        for secret in secrets {
            let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
            let json = serde_json::Value::from(secret.as_str()).to_string();
            spellings.push(secret.clone());
            spellings.extend([format!("{secret:?}"), json, format!("{:?}", secret.as_bytes())].map(unquoted));
            // A log has a line for each of its lines.
            spellings.extend(secret.lines().filter(|line| line.len() >= TELLING_BYTES).map(String::from));
        }
        spellings.retain(|spelling| !spelling.is_empty());
        spellings.sort();
        spellings.dedup();
        let spellings: Vec<_> = spellings.into_iter().map(String::into_bytes).collect();
        Self((!spellings.is_empty()).then(|| Arc::new(Known { spellings, written })))
    }

    /// The config with the secrets' names in place of their text.
    pub fn shown(&self, config: &Option<Table>) -> Option<Table> {
        self.0.as_ref().map(|known| known.written.clone()).or_else(|| config.clone())
    }

    /// With `[secret]` in place of each.
    pub fn hide(&self, text: String) -> String {
        match self.hide_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text,
            Cow::Owned(hidden) => String::from_utf8_lossy(&hidden).into_owned(),
        }
    }

    pub fn hide_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.hide_start(bytes, bytes.len())
    }

    /// The first `limit` bytes. A secret that goes on beyond them is hidden too.
    pub fn hide_start<'a>(&self, bytes: &'a [u8], limit: usize) -> Cow<'a, [u8]> {
        self.replace(bytes, limit, |out, _| out.extend_from_slice(MASK))
    }

    /// With a `*` for each byte of a secret, so that an encoded value can still be decoded.
    pub fn blot_out<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.replace(bytes, bytes.len(), |out, length| out.resize(out.len() + length, b'*'))
    }

    /// Only a whole spelling counts. If a part did, a client whose text is quoted could guess the rest byte by byte.
    fn replace<'a>(&self, bytes: &'a [u8], limit: usize, mask: impl Fn(&mut Vec<u8>, usize)) -> Cow<'a, [u8]> {
        let end = limit.min(bytes.len());
        let Some(known) = &self.0 else { return bytes[..end].into() };
        let (mut out, mut copied, mut at) = (Vec::new(), 0, 0);
        while at < end {
            let found = known.spellings.iter().filter(|spelling| bytes[at..].starts_with(spelling));
            let Some(length) = found.map(Vec::len).max() else {
                at += 1;
                continue;
            };
            out.extend_from_slice(&bytes[copied..at]);
            mask(&mut out, length);
            at += length;
            copied = at;
        }
        if copied == 0 { bytes[..end].into() } else { [&out, &bytes[copied.min(end)..end]].concat().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(secret: &str, text: String) -> String {
        Secrets::new(&[secret.into()], Table::new()).hide(text)
    }

    #[test]
    fn a_secret_is_hidden_however_a_plugin_quotes_it() {
        let secret = "open \"sesame\"\u{1}\nand a second line";
        assert_eq!(hidden(secret, format!("{secret}, {secret:?}")), "[secret], \"[secret]\"");
        assert_eq!(hidden(secret, serde_json::json!([secret]).to_string()), "[\"[secret]\"]");
        assert_eq!(hidden(secret, format!("{:?}", secret.as_bytes())), "[[secret]]");
        assert_eq!(hidden(secret, "> and a second line <".into()), "> [secret] <");
        assert_eq!(hidden(secret, "open the door".into()), "open the door");
    }

    #[test]
    fn a_cut_leaves_no_part_of_a_secret() {
        let secrets = Secrets::new(&["sesame".into()], Table::new());
        assert_eq!(&*secrets.hide_start(b"open sesame now", 8), b"open [secret]");
    }

    #[test]
    fn a_blotted_value_keeps_its_length() {
        let secrets = Secrets::new(&["pin".into()], Table::new());
        assert_eq!(&*secrets.blot_out(b"\x03pin\x00"), b"\x03***\x00");
    }
}
