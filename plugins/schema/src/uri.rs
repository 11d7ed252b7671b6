//! The URIs by which schemas name each other. They are only names: nothing is ever fetched.

/// A URI without its fragment, and the fragment.
pub fn split_fragment(uri: &str) -> (&str, &str) {
    uri.split_once('#').unwrap_or((uri, ""))
}

/// The scheme, the authority, the path and the query, each with its delimiter.
fn parts(uri: &str) -> [&str; 4] {
    let (rest, query) = uri.split_at(uri.find('?').unwrap_or(uri.len()));
    let colon = rest.find([':', '/']).filter(|&at| rest[at..].starts_with(':'));
    let (scheme, rest) = rest.split_at(colon.map_or(0, |at| at + 1));
    let length = rest.strip_prefix("//").map_or(0, |host| 2 + host.find('/').unwrap_or(host.len()));
    let (authority, path) = rest.split_at(length);
    [scheme, authority, path, query]
}

/// What a reference means within `base`, by section 5.2 of RFC 3986. Neither has a fragment.
pub fn resolve(base: &str, reference: &str) -> String {
    let [base_scheme, base_authority, base_path, base_query] = parts(base);
    let (scheme, authority, path, query) = match parts(reference) {
        ["", "", "", ""] => (base_scheme, base_authority, base_path.into(), base_query),
        ["", "", "", query] => (base_scheme, base_authority, base_path.into(), query),
        ["", "", path, query] if path.starts_with('/') => (base_scheme, base_authority, path.into(), query),
        ["", "", path, query] => {
            let no_folder = if base_authority.is_empty() { "" } else { "/" };
            let folder = base_path.rfind('/').map_or(no_folder, |at| &base_path[..=at]);
            (base_scheme, base_authority, format!("{folder}{path}"), query)
        }
        ["", authority, path, query] => (base_scheme, authority, path.into(), query),
        [scheme, authority, path, query] => (scheme, authority, path.into(), query),
    };
    [&scheme.to_ascii_lowercase(), &authority.to_ascii_lowercase(), &without_dots(&path), query].concat()
}

fn without_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            ".." if kept.len() > usize::from(path.starts_with('/')) => drop(kept.pop()),
            "." | ".." => {}
            _ => kept.push(segment),
        }
    }
    kept.extend((path.ends_with("/.") || path.ends_with("/..")).then_some(""));
    kept.join("/")
}

/// Undoes percent-encoding.
pub fn decode(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        bytes.push(u8::from_str_radix(piece.get(..2)?, 16).ok()?);
        bytes.extend_from_slice(piece.get(2..)?.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
