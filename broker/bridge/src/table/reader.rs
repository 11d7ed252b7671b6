//! Selects the next rows while earlier ones are on their way, and removes those that have been taken.

use super::database::{self, Database, Statement, text};
use super::statements::Statements;
use crate::fault::{Fault, in_time};
use crate::limits::{IN_FLIGHT_BYTES, MAX_ROW_ID_BYTES};
use crate::{address::Address, parcel::Id, source::News, spec::End};
use std::{collections::VecDeque, convert::Infallible, time::Duration};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until};
use xxhash_rust::xxh3::xxh3_64;

const BATCH_ROWS: usize = 1_000;
/// In one statement.
const REMOVED_ROWS: usize = 4_096;
/// A batch ends with the row that takes it past this size.
const BATCH_BYTES: usize = IN_FLIGHT_BYTES / 4;
/// Until the size of rows is known.
const FIRST_BATCH_ROWS: usize = 8;
const POLL: Duration = Duration::from_millis(100);
/// A backlog is counted once it has lasted so long, and again no sooner than 50 times what the count took.
const COUNT_AFTER: Duration = Duration::from_secs(2);
const ORIGIN_BYTES: usize = 8;

pub struct Reader<D> {
    database: D,
    statements: Statements<D>,
    marks: bool,
    poll: Duration,
    window: usize,
    /// How each id begins, so that what was taken from another table never removes a row of this one.
    origin: [u8; ORIGIN_BYTES],
    /// The ids and sizes of the rows that are on their way, up to the tag `given`.
    taken: VecDeque<(Id, usize)>,
    taken_bytes: usize,
    given: u64,
    batch_rows: usize,
}

impl<D: Database> Reader<D> {
    pub async fn open(end: &End, address: &Address, window: u16) -> Result<Self, Fault> {
        let mut database: D = database::connect(end, address).await?;
        let name = end.table.as_deref().unwrap_or_default();
        let (schema, name) = name.split_once('.').map_or((None, name), |(schema, name)| (Some(schema), name));
        let table = database.describe(schema, name).await?;
        if table.columns.is_empty() {
            return Err(Fault::new("there is no such table, or the user may not see it"));
        }
        let place = format!(
            "{:?}",
            (address.host(), address.port, address.path(), &table.name, &table.incarnation, end.columns.get("id"))
        );
        Ok(Self {
            database,
            statements: Statements::new(&table, end)?,
            marks: end.set.is_some(),
            poll: end.poll.map_or(POLL, |span| span.0),
            window: window.into(),
            origin: xxh3_64(place.as_bytes()).to_be_bytes(),
            taken: VecDeque::new(),
            taken_bytes: 0,
            given: 0,
            batch_rows: FIRST_BATCH_ROWS.min(window.into()),
        })
    }

    /// Removes the rows that the target took before, and returns their ids.
    pub async fn catch_up(&mut self, mut remembered: Vec<Id>) -> Result<Vec<Id>, Fault> {
        remembered.retain(|id| id.0.starts_with(&self.origin));
        self.remove(&remembered).await.map(|()| remembered)
    }

    /// `acks` brings the tag up to which all is taken.
    pub async fn run(
        mut self,
        mut acks: UnboundedReceiver<u64>,
        news: &UnboundedSender<Result<Vec<News>, Fault>>,
    ) -> Result<Infallible, Fault> {
        let tell = |items: Vec<News>| drop(news.send(Ok(items)));
        let (mut look_at, mut count_at, mut acked) = (Instant::now(), Instant::now() + COUNT_AFTER, None);
        // There may be more rows above those that are on their way.
        let mut may_go_on = true;
        loop {
            acked = std::iter::from_fn(|| acks.try_recv().ok()).last().or(acked);
            // The database syncs for each removal, so with a backlog they wait until the window is full.
            if let Some(tag) = acked.take_if(|_| !(may_go_on && self.has_room())) {
                let ids = self.release(tag);
                self.remove(&ids).await?;
                tell(vec![News::Settled(ids)]);
            }
            let is_due = if self.taken.is_empty() { Instant::now() >= look_at } else { may_go_on && self.has_room() };
            if is_due {
                let (mut items, is_whole) = self.select().await?;
                may_go_on = is_whole;
                if self.taken.is_empty() {
                    (look_at, count_at) = (Instant::now() + self.poll, Instant::now() + self.poll + COUNT_AFTER);
                    items.push(News::Backlog(0));
                }
                tell(items);
            }
            if !self.taken.is_empty() && Instant::now() >= count_at {
                let began = Instant::now();
                tell(vec![News::Backlog(self.number(self.statements.count()).await?)]);
                count_at = Instant::now() + COUNT_AFTER.max(began.elapsed() * 50);
            }
            if !is_due {
                tokio::select! {
                    Some(tag) = acks.recv() => acked = Some(tag),
                    () = sleep_until(if self.taken.is_empty() { look_at } else { count_at }) => {}
                }
            }
        }
    }

    fn has_room(&self) -> bool {
        self.taken.len() + self.batch_rows <= self.window && self.taken_bytes < IN_FLIGHT_BYTES / 2
    }

    fn release(&mut self, tag: u64) -> Vec<Id> {
        let released = self.taken.drain(..self.taken.len() - (self.given - tag) as usize);
        released.inspect(|(_, bytes)| self.taken_bytes -= bytes).map(|(id, _)| id).collect()
    }

    /// Also says whether the batch is as large as it may be.
    async fn select(&mut self) -> Result<(Vec<News>, bool), Fault> {
        let last = self.taken.back().map(|(id, _)| (&id.0[ORIGIN_BYTES..], self.taken.len()));
        let statement = self.statements.select(last, self.batch_rows)?;
        let (mut items, mut bytes, mut has_long_id) = (Vec::new(), 0, false);
        let Self { database, statements: Statements { layout, .. }, origin, taken, given, .. } = self;
        let selecting = database.query(statement, |fields| {
            let (key, body, rest) = (fields[0].unwrap_or_default(), fields[1].unwrap_or_default(), &fields[2..]);
            has_long_id = key.len() > MAX_ROW_ID_BYTES;
            if has_long_id {
                return false;
            }
            let (id, size) =
                (Id(origin.iter().chain(key).copied().collect()), fields.iter().flatten().map(|it| it.len()).sum());
            (*given, bytes) = (*given + 1, bytes + size);
            taken.push_back((id.clone(), size));
            let mut item = News::of(*given, Some(id), layout.message(body, rest), body);
            if let News::Unreadable { message, .. } = &mut item {
                layout.salvage(key, rest, message);
            }
            items.push(item);
            bytes < BATCH_BYTES
        });
        in_time(selecting).await?;
        if has_long_id && self.taken.is_empty() {
            return Err(Fault(format!("a row's id is longer than {MAX_ROW_ID_BYTES} bytes")));
        }
        self.taken_bytes += bytes;
        let is_whole = items.len() == self.batch_rows || bytes >= BATCH_BYTES;
        if let Some(fitting) = (items.len() * BATCH_BYTES).checked_div(bytes) {
            self.batch_rows = fitting.clamp(1, BATCH_ROWS.min(self.window));
        }
        Ok((items, is_whole))
    }

    /// A row that is still chosen afterwards would be taken again and again, so that is a fault.
    async fn remove(&mut self, ids: &[Id]) -> Result<(), Fault> {
        for ids in ids.chunks(REMOVED_ROWS) {
            let keys: Vec<_> = ids.iter().map(|id| &id.0[ORIGIN_BYTES..]).collect();
            if self.marks {
                // So that nobody can make a row due again between the mark and the look at it.
                in_time(self.database.execute("BEGIN".into())).await?;
            }
            let changed = in_time(self.database.execute(self.statements.remove(&keys)?)).await?;
            if (self.marks || changed < keys.len() as u64)
                && self.number(self.statements.count_among(&keys)?).await? > 0
            {
                return Err(Fault::new(match self.marks {
                    true => "after `set`, a row that was taken is still chosen by `where`",
                    false => "a row that was taken is still there after its deletion: check policies and triggers",
                }));
            }
            if self.marks {
                in_time(self.database.execute("COMMIT".into())).await?;
            }
        }
        Ok(())
    }

    async fn number(&mut self, statement: Statement) -> Result<u64, Fault> {
        let mut answer = String::new();
        let asking = self.database.query(statement, |fields| {
            answer = text(fields[0]);
            true
        });
        in_time(asking).await?;
        Ok(answer.parse()?)
    }
}
