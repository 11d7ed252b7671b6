//! Finds a SOAP 1.1 or 1.2 fault in a response.

use quick_xml::NsReader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use quick_xml::name::{Namespace, ResolveResult};
use ureq::http::{HeaderMap, header};

const NAMESPACES: [&str; 2] = ["http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"];
/// From the root.
const PATH: [&str; 3] = ["Envelope", "Body", "Fault"];

/// The fault's text, if the body is one. `start` may be cut short.
pub fn fault(headers: &HeaderMap, start: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(start);
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    // With attachments, the envelope is the first part.
    let is_multipart = kind.to_ascii_lowercase().starts_with("multipart/");
    let xml = if is_multipart { text.trim_start().split_once("\r\n\r\n")?.1 } else { &text };

    let mut reader = NsReader::from_str(xml);
    for wanted in PATH {
        loop {
            let (namespace, event) = reader.read_resolved_event().ok()?;
            let is_soap = matches!(namespace, ResolveResult::Bound(Namespace(name)) if NAMESPACES.contains(&name));
            match event {
                Event::Start(tag) if is_soap && tag.local_name().into_inner() == wanted => break,
                Event::Start(tag) if wanted == "Body" => _ = reader.read_to_end(tag.name()).ok()?,
                Event::Start(_) | Event::End(_) | Event::Eof => return None,
                _ => {}
            }
        }
    }
    Some(fault_text(&mut reader).unwrap_or_default())
}

fn fault_text(reader: &mut NsReader<&[u8]>) -> Option<String> {
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) if ["faultstring", "Text"].contains(&tag.local_name().into_inner()) => {
                let raw = reader.read_text(tag.name()).ok()?.into_inner();
                return Some(unescape(&raw).map_or_else(|_| raw.to_string(), String::from));
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(kind: &str, body: &str) -> Option<String> {
        fault(&HeaderMap::from_iter([(header::CONTENT_TYPE, kind.parse().unwrap())]), body.as_bytes())
    }

    fn envelope(version: usize, inside: &str) -> String {
        format!("\u{feff}<?xml version='1.0'?>\n<s:Envelope xmlns:s='{}'>{inside}</s:Envelope>", NAMESPACES[version])
    }

    #[test]
    fn a_fault_is_found_behind_a_header_and_among_attachments() {
        let old =
            "<s:Header><s:Body/></s:Header><s:Body> <s:Fault><faultstring>a &lt; b</faultstring></s:Fault></s:Body>";
        assert_eq!(found("text/xml", &envelope(0, old)).unwrap(), "a < b");
        let new =
            envelope(1, "<s:Header/><s:Body><s:Fault><s:Reason><s:Text>no</s:Text></s:Reason></s:Fault></s:Body>");
        assert_eq!(found("multipart/related", &format!("\r\n--x\r\nContent-ID: <a>\r\n\r\n{new}")).unwrap(), "no");
        assert_eq!(found("text/xml", &envelope(0, "<s:Body><s:Fault><faultstring>cut")).unwrap(), "");
    }

    #[test]
    fn what_only_mentions_a_fault_is_none() {
        for body in [
            &*envelope(0, "<s:Body><answer><s:Fault>x</s:Fault></answer></s:Body>"),
            &envelope(0, "<s:Body><Fault>x</Fault></s:Body>"),
            "<Envelope><Body><Fault>x</Fault></Body></Envelope>",
            "<html>Fault</html>",
            "",
        ] {
            assert_eq!(found("text/xml", body), None, "{body}");
        }
    }
}
