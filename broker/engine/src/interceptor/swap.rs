//! Replaces the vhost's interceptors. One that has not changed keeps its instance, and its shadow's trial goes on.

use super::instance::{Interceptor, InterceptorId};
use super::migration::migrator;
use super::table::{Interceptors, Pool};
use super::trial::Trial;
use crate::api::InterceptorSpec;
use std::mem;

impl Interceptors {
    /// Every destination must then be attached again.
    pub fn swap(&mut self, specs: Vec<InterceptorSpec>) {
        let pool = &mut self.pool;
        let mut old: Vec<_> = mem::take(&mut pool.all).into_iter().map(Some).collect();
        let (mut trials, mut going_on) = (mem::take(&mut pool.trials), Vec::new());
        for spec in specs {
            let index = old[..pool.serving].iter().position(|it| it.as_ref().is_some_and(|it| *it.name == spec.name));
            let (interceptor, trial) = match index.and_then(|index| old[index].take()) {
                Some(mut same) if same.spec.runs_as(&spec) => {
                    same.spec = spec;
                    (same, trials.extract_if(.., |trial| Some(trial.current.0) == index).next())
                }
                other => (Interceptor::new(spec, other.map(|it| it.history).unwrap_or_default()), None),
            };
            going_on.push(trial.and_then(|trial| Some((old[trial.shadow.0].take()?, trial))));
            pool.all.push(interceptor);
        }
        pool.serving = pool.all.len();
        going_on.into_iter().enumerate().for_each(|(index, before)| pool.add_trial(InterceptorId(index), before));
        pool.indebted.clear();
        pool.has_misfits = false;
    }
}

impl Pool {
    /// Does nothing for an interceptor that has no shadow.
    fn add_trial(&mut self, current: InterceptorId, before: Option<(Interceptor, Trial)>) {
        let serving = self.all[current.0].spec.clone();
        let Some(spec) = &serving.shadow else { return };
        let fresh = Interceptor::aside(&serving.name, spec, "shadow");
        let (shadow, mut trial) = match before.filter(|(shadow, _)| shadow.spec.runs_as(&fresh.spec)) {
            Some((mut shadow, trial)) => {
                shadow.spec = fresh.spec;
                (shadow, trial)
            }
            None => {
                self.trials_begun += 1;
                (fresh, Trial::new(self.trials_begun))
            }
        };
        let mut add = |interceptor| {
            self.all.push(interceptor);
            InterceptorId(self.all.len() - 1)
        };
        (trial.current, trial.shadow) = (current, add(shadow));
        let from = serving.state_version();
        let migrator = (from != spec.state_version()).then(|| migrator(from, spec, [&serving])).transpose();
        trial.migrator = migrator.map(|it| it.map(|it| add(Interceptor::aside(&serving.name, it, "shadow"))));
        self.trials.push(trial);
    }
}
