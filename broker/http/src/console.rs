//! The console's files, which are part of the binary. They hold no data, so they need no login.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "api.js" "dom.js" "format.js" "icon.svg" "index.html" "json.js" "main.js" "rights.js" "shell.js" "types.js"
    "sign-on.js" "pages/audit.js"
    "pages/bridges.js" "pages/connections.js" "pages/endpoints.js" "pages/exchanges.js" "pages/limits.js"
    "pages/login.js" "pages/topics.js"
    "pages/overview.js" "pages/plugin.js" "pages/plugins.js" "pages/policies.js" "pages/queue.js" "pages/queues.js"
    "pages/trace.js" "pages/transactions.js" "pages/users.js"
    "parts/bindings.js" "parts/blocks.js" "parts/browse.js" "parts/bulk.js" "parts/chart.js" "parts/cluster.js"
    "parts/definitions.js" "parts/deploy.js" "parts/ends.js" "parts/files.js" "parts/forms.js" "parts/icons.js"
    "parts/keys.js" "parts/log.js" "parts/message.js" "parts/messages.js" "parts/pager.js" "parts/pipeline.js"
    "parts/publish.js" "parts/shadow.js" "parts/state.js" "parts/table.js" "parts/tables.js" "parts/traces.js"
    "parts/versions.js"
    "style/base.css" "style/figures.css" "style/layout.css" "style/parts.css"
};

pub fn router() -> Router {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let path = if name == "index.html" { "/".into() } else { format!("/console/{name}") };
        router.route(&path, get(async move |headers: HeaderMap| file(name, text, &headers)))
    })
}

fn file(name: &str, text: &'static str, headers: &HeaderMap) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let tag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..12]));
    let is_cached = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag);
    let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache"), (header::ETAG, &tag)];
    if is_cached { (StatusCode::NOT_MODIFIED, headers).into_response() } else { (headers, text).into_response() }
}

#[cfg(test)]
mod tests {
    use super::FILES;
    use std::path::Path;

    fn count_files(folder: &Path) -> usize {
        let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        entries.map(|path| if path.is_dir() { count_files(&path) } else { 1 }).sum()
    }

    #[test]
    fn every_file_of_the_console_is_served() {
        assert_eq!(FILES.len(), count_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("console")));
    }
}
