//! Depths and rates over the last minutes.

use super::answer;
use crate::call::{Call, Query};
use crate::history::{LEVELS, MEASURES, Moment, SPAN_MS, STEP_MS};
use crate::management::queues;
use crate::now_ms;
use crate::problem::Result;
use serde::Serialize;
use serde_json::Number;
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

#[derive(IntoParams)]
pub struct HistoryQuery {
    /// How far back
    #[param(required = false, minimum = 1, maximum = 600, default = 600)]
    seconds: usize,
}

impl HistoryQuery {
    fn read(query: &Query) -> Result<Self> {
        let most = SPAN_MS as usize / 1000;
        Ok(Self { seconds: query.size("seconds", most, most)? })
    }

    fn steps(&self) -> usize {
        (self.seconds * 1000).div_ceil(STEP_MS as usize) + 1
    }
}

#[derive(Serialize, ToSchema)]
pub struct History {
    /// Milliseconds since 1970
    end: u64,
    step_ms: u64,
    /// Oldest first: the depths ready, unacked and held, and per second publish, deliver, ack, redeliver and drop
    #[schema(value_type = BTreeMap<String, Vec<Option<f64>>>)]
    series: BTreeMap<&'static str, Vec<Option<Number>>>,
}

impl History {
    fn new(moments: &[Moment]) -> Self {
        let series = |(index, name): (usize, &'static str)| {
            let value = |moment: &Moment| match moment.as_ref()? {
                (point, _) if index < LEVELS => Some(point.0[index].into()),
                (_, rates) => Number::from_f64(rates.0[index]),
            };
            (name, moments.iter().map(value).collect())
        };
        Self { end: now_ms(), step_ms: STEP_MS, series: MEASURES.into_iter().enumerate().map(series).collect() }
    }
}

/// One vhost, or the sum of those that the user sees.
pub async fn of_vhosts(call: Call) -> Result {
    let mut sums: Vec<Moment> = vec![None; HistoryQuery::read(&call.query)?.steps()];
    for vhost in call.vhosts() {
        let moments = call.api.history.of_vhost(&vhost, sums.len());
        for (sum, moment) in sums.iter_mut().zip(moments) {
            *sum = sum.iter().copied().chain(moment).reduce(|one, other| (one.0.plus(other.0), one.1.plus(other.1)));
        }
    }
    answer(History::new(&sums))
}

pub async fn of_queue(call: Call) -> Result {
    let name = queues::find(&call, call.path("queue")).await?.spec.name;
    answer(History::new(&call.api.history.of_queue(call.vhost(), &name, HistoryQuery::read(&call.query)?.steps())))
}
