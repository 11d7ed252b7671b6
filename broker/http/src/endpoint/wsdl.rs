//! `?wsdl`.

use crate::problem::{Problem, Result};
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};
use sluice_net::Peer;
use sluice_runtime::Endpoint;

pub fn serve(endpoint: &Endpoint, headers: &HeaderMap, peer: &Peer) -> Result {
    let missing = || Problem::not_found(format!("endpoint '{}' has no WSDL", endpoint.name));
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let host = host.map_or_else(|| peer.local.to_string(), String::from);
    let url = format!("{}://{host}/in/{}", if peer.tls.is_some() { "https" } else { "http" }, endpoint.name);
    let document = with_address(endpoint.wsdl.as_deref().ok_or_else(missing)?, &url)?;
    Ok(([(header::CONTENT_TYPE, "text/xml; charset=utf-8")], document).into_response())
}

/// Puts `url` where a port's address is only a placeholder. A URL in the file stays, as it may be a proxy's.
fn with_address(document: &str, url: &str) -> Result<Vec<u8>> {
    let (mut reader, mut writer) = (Reader::from_str(document), Writer::new(Vec::new()));
    loop {
        let event = match reader.read_event().map_err(Problem::internal)? {
            Event::Eof => return Ok(writer.into_inner()),
            Event::Start(tag) => Event::Start(filled(tag, url)),
            Event::Empty(tag) => Event::Empty(filled(tag, url)),
            other => other,
        };
        writer.write_event(event).map_err(Problem::internal)?;
    }
}

fn filled<'a>(tag: BytesStart<'a>, url: &str) -> BytesStart<'a> {
    let is_placeholder = tag.local_name().into_inner() == "address"
        && matches!(tag.try_get_attribute("location"), Ok(Some(location)) if !location.value.contains("://"));
    if !is_placeholder {
        return tag;
    }
    let mut filled = tag.to_owned();
    filled.clear_attributes().extend_attributes(tag.attributes().flatten().filter(|it| it.key.0 != "location"));
    filled.with_attributes([("location", url)])
}
