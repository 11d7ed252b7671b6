//! A table's reader, which has a task of its own, as a source.

use super::{database::Database, mysql::Mysql, postgres::Postgres, reader::Reader};
use crate::address::{Address, Protocol};
use crate::source::{News, Source};
use crate::{fault::Fault, parcel::Id, spec::End};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

pub struct TableSource {
    acks: UnboundedSender<u64>,
    news: UnboundedReceiver<Result<Vec<News>, Fault>>,
    /// The last tag that was acked, and how many rows have been removed, which counts from the same start.
    acked: u64,
    removed: u64,
    /// The ids of an earlier connection, whose rows are gone now.
    caught_up: Vec<Id>,
    _reader: AbortOnDropHandle<()>,
}

impl TableSource {
    pub async fn open(end: &End, address: &Address, window: u16, remembered: Vec<Id>) -> Result<Self, Fault> {
        match address.protocol {
            Protocol::Postgres => Self::start(Reader::<Postgres>::open(end, address, window).await?, remembered).await,
            _ => Self::start(Reader::<Mysql>::open(end, address, window).await?, remembered).await,
        }
    }

    async fn start(mut reader: Reader<impl Database>, remembered: Vec<Id>) -> Result<Self, Fault> {
        let caught_up = reader.catch_up(remembered).await?;
        let ((acks, acked), (tell, news)) = (unbounded_channel(), unbounded_channel());
        let reading = tokio::spawn(async move {
            let Err(fault) = reader.run(acked, &tell).await;
            tell.send(Err(fault)).ok();
        });
        Ok(Self { acks, news, acked: 0, removed: 0, caught_up, _reader: AbortOnDropHandle::new(reading) })
    }
}

impl Source for TableSource {
    fn has_ids(&self) -> bool {
        true
    }

    /// The reader keeps to the room by itself.
    fn next(&mut self, _: bool) -> BoxFuture<'_, Result<Vec<News>, Fault>> {
        Box::pin(async move {
            if !self.caught_up.is_empty() {
                return Ok(vec![News::Settled(std::mem::take(&mut self.caught_up))]);
            }
            let news = self.news.recv().await.ok_or_else(|| Fault::new("internal error in the table's reader"))??;
            if let [News::Settled(ids)] = &news[..] {
                self.removed += ids.len() as u64;
            }
            Ok(news)
        })
    }

    fn ack_through(&mut self, tag: u64, _: Vec<Id>) {
        self.acked = tag;
        self.acks.send(tag).ok();
    }

    fn is_at_rest(&self) -> bool {
        self.removed == self.acked
    }
}
