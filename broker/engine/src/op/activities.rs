//! The activities that wait for the driver.

use crate::api::Activity;

/// Beyond these, activities are only counted. The temporary ones cannot take the room of the others.
const MAX_ACTIVITIES: usize = 100_000;
const MAX_TEMPORARY: usize = 10_000;

#[derive(Default)]
pub struct Activities {
    waiting: Vec<Activity>,
    omitted: u64,
}

impl Activities {
    pub fn add(&mut self, is_temporary: bool, describe: impl FnOnce() -> Activity) {
        match self.waiting.len() < if is_temporary { MAX_TEMPORARY } else { MAX_ACTIVITIES } {
            true => self.waiting.push(describe()),
            false => self.omitted += 1,
        }
    }

    #[inline]
    pub fn take(&mut self) -> (Vec<Activity>, u64) {
        (std::mem::take(&mut self.waiting), std::mem::take(&mut self.omitted))
    }
}
