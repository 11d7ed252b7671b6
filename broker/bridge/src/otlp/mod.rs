//! Sends the spans of hooks to an OpenTelemetry collector, over OTLP/HTTP.
//!
//! A thread of its own takes them from the vhosts, where only so many may wait. So a collector that is slow or gone
//! costs spans, and nothing else.

mod json;

use crate::address::{Address, Protocol};
use crate::{fault::Fault, http::Service, spec::End, spec::Span};
use sluice_runtime::Broker;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const PATH: &str = "/v1/traces";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);
/// After a failure.
const LONG_PAUSE: Duration = Duration::from_secs(5);
const REQUEST_SPANS: usize = 1_024;

#[derive(Clone, Debug)]
pub struct Collector {
    end: End,
    service_name: String,
}

impl Collector {
    /// A URL with no path gets the usual one.
    pub fn new(mut end: End, service_name: String) -> Result<Self, String> {
        let address = end.url.as_ref().filter(|url| url.protocol == Protocol::Http);
        let mut url = address.ok_or("a collector needs a url that begins with http:// or https://")?.reveal().clone();
        if url.path() == "/" {
            url.set_path(PATH);
        }
        end.url = Some(Address::try_from(String::from(url))?);
        end.timeout.get_or_insert(Span(DEFAULT_TIMEOUT));
        Service::new(&end).map_err(|fault| fault.0)?;
        Ok(Self { end, service_name })
    }

    /// Exports until the result is dropped.
    pub fn start(self, broker: Broker) -> std::io::Result<impl Sized + Send> {
        let (running, stopped) = mpsc::channel::<()>();
        std::thread::Builder::new().name("otlp".into()).spawn(move || {
            let (node, mut service, mut has_failed) = (broker.node_name(), None, false);
            while stopped.recv_timeout(if has_failed { LONG_PAUSE } else { PAUSE }) == Err(RecvTimeoutError::Timeout) {
                match self.export(&mut service, &broker, &node) {
                    Ok(true) if std::mem::take(&mut has_failed) => tracing::info!("the collector takes spans again"),
                    Err(Fault(why)) if !std::mem::replace(&mut has_failed, true) => {
                        tracing::warn!("dropping spans until the collector at {} takes them: {why}", self.end)
                    }
                    _ => {}
                }
            }
        })?;
        Ok(running)
    }

    /// False if there was nothing to send. After a failure, the rest of what it has taken is dropped.
    fn export(&self, service: &mut Option<Service>, broker: &Broker, node: &str) -> Result<bool, Fault> {
        let (waiting, mut outcome) = (broker.take_spans(), Ok(()));
        let spans: Vec<_> =
            waiting.iter().flat_map(|(vhost, spans)| spans.iter().map(move |it| (&**vhost, it))).collect();
        for spans in spans.chunks(REQUEST_SPANS) {
            outcome = outcome.and_then(|()| {
                // One that has failed is made anew, and so reads renewed certificates.
                let sound = service.take().map_or_else(|| Service::new(&self.end), Ok)?;
                sound.post_json(&serde_json::to_vec(&json::request(&self.service_name, node, spans))?)?;
                *service = Some(sound);
                Ok(())
            });
            if outcome.is_err() {
                spans.chunk_by(|one, next| one.0 == next.0).for_each(|lost| broker.drop_spans(lost[0].0, lost.len()));
            }
        }
        outcome.map(|()| !spans.is_empty())
    }
}
