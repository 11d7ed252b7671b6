//! An interceptor's latest log lines, and its shadow's, for a reader who keeps asking.

use super::answer;
use super::interceptors::{self, LogEntry};
use crate::call::Call;
use crate::problem::{Problem, Result};
use serde::Serialize;
use sluice_engine::{LogLine, Millis, limits::LOG_LINES};
use utoipa::{IntoParams, ToSchema};

#[derive(IntoParams)]
pub struct LogQuery<'a> {
    /// The `last` of the answer before
    after: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
pub struct LogPage {
    /// Oldest first
    items: Vec<LoggedLine>,
    /// Pass it as `after`
    last: String,
    /// More lines may have been written since `after` than the broker keeps
    missed: bool,
}

#[derive(Serialize, ToSchema)]
struct LoggedLine {
    #[serde(flatten)]
    entry: LogEntry,
    /// The shadow wrote it
    shadow: bool,
}

/// The time of the last line that was read, and how many had that time. Unlike a number, it outlasts a failover.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Cursor(Millis, u64);

impl Cursor {
    /// The lines that follow it, and whether some before those may be gone. It moves past them.
    fn read<'a>(&mut self, lines: &'a [LogLine]) -> (&'a [LogLine], bool) {
        let Self(at, count) = *self;
        let earlier = lines.iter().position(|line| line.at >= at).unwrap_or(lines.len());
        let seen = earlier + lines[earlier..].iter().take(count as usize).take_while(|line| line.at == at).count();
        if let Some(last) = lines[seen..].last() {
            *self = Self(last.at, lines.iter().filter(|line| line.at == last.at).count() as u64);
        }
        (&lines[seen..], seen == 0 && lines.len() >= LOG_LINES)
    }
}

fn parse(after: &str) -> Option<[Cursor; 2]> {
    let numbers: Vec<u64> = after.split('-').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [at, count, shadow_at, shadow_count] = numbers.try_into().ok()?;
    Some([Cursor(at, count), Cursor(shadow_at, shadow_count)])
}

pub async fn page(call: Call) -> Result {
    let query = LogQuery { after: call.query.text("after") };
    let cursors = query.after.map_or(Some(Default::default()), parse);
    let [mut own, mut shadows] =
        cursors.ok_or_else(|| Problem::bad("`after` must be the `last` of an earlier answer"))?;
    let info = interceptors::find(&call).await?;
    let has_shadow = call.broker().directory().deployments(call.vhost()).all().any(|it| it.shadow.is_some());
    let diff = if has_shadow { call.view().diff(info.name).await? } else { None };
    let shadow_log = diff.map(|diff| diff.log).unwrap_or_default();

    let ((lines, missed), (shadow_lines, shadow_missed)) = (own.read(&info.log), shadows.read(&shadow_log));
    let mut lines: Vec<_> =
        lines.iter().map(|it| (it, false)).chain(shadow_lines.iter().map(|it| (it, true))).collect();
    let readable = call.rights.readable(call.vhost());
    lines.retain(|(line, _)| line.destination.as_ref().is_none_or(|at| readable.contains(at)));
    lines.sort_by_key(|(line, _)| line.at);
    answer(LogPage {
        items: lines.into_iter().map(|(line, shadow)| LoggedLine { entry: line.into(), shadow }).collect(),
        last: format!("{}-{}-{}-{}", own.0, own.1, shadows.0, shadows.1),
        missed: query.after.is_some() && (missed || shadow_missed),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(times: impl IntoIterator<Item = Millis>) -> Vec<LogLine> {
        let line = |at| LogLine { at, level: String::new(), interceptor: None, destination: None, text: String::new() };
        times.into_iter().map(line).collect()
    }

    #[test]
    fn each_line_is_read_once_though_several_share_a_time() {
        let mut cursor = Cursor::default();
        let mut read = |log: Vec<LogLine>| {
            let (new, missed) = cursor.read(&log);
            (new.len(), missed)
        };
        assert_eq!(read(lines([1, 2, 2])), (3, false));
        assert_eq!(read(lines([1, 2, 2])), (0, false));
        assert_eq!(read(lines([2, 2, 2, 3])), (2, false));
        assert_eq!(read(lines([])), (0, false));
        assert_eq!(read(lines(10..10 + LOG_LINES as u64)), (LOG_LINES, true));
    }
}
