//! How much disk and memory there is, and the alarms that follow.

use crate::{Alarm, Watermarks};
use sluice_store::ReserveFile;
use std::{fs, path::Path, sync::LazyLock};

/// An alarm ends this fraction of its limit past where it began, so that it does not flap.
const MARGIN: u64 = 32;
/// Large bodies on their way in share this fraction of the memory watermark.
const BODY_BUDGET: u64 = 8;
/// The disk's reserve has a fixed part and one for each vhost, up to a size and to a fraction of the disk.
const RESERVE_BYTES: u64 = 32 << 20;
const RESERVE_VHOST_BYTES: u64 = 16 << 20;
const MAX_RESERVE_BYTES: u64 = 1 << 30;
const RESERVE_OF_DISK: u64 = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Gauges {
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
    /// Of that memory, what only publishing can free. It is measured only near the limit.
    pub incoming_bytes: u64,
    pub is_reserve_short: bool,
    pub disk_free_bytes: u64,
    pub disk_free_limit_bytes: u64,
    pub alarms: Vec<Alarm>,
    /// Another member of the cluster is, and it stores all that this one does.
    pub peer_low_on_disk: bool,
}

impl Gauges {
    /// Why publishers are blocked, if they are.
    pub(crate) fn blocking(&self) -> Option<Alarm> {
        self.alarms.first().copied().or(self.peer_low_on_disk.then_some(Alarm::Disk))
    }

    pub(crate) fn is_memory_tight(&self) -> bool {
        self.memory_bytes > self.memory_limit_bytes - self.memory_limit_bytes / MARGIN
    }

    pub(crate) fn body_budget_bytes(&self) -> usize {
        usize::try_from(self.memory_limit_bytes / BODY_BUDGET).unwrap_or(usize::MAX)
    }

    /// The reading that follows this one. The disk's reserve is topped up first.
    pub(crate) fn read(
        &self,
        data_dir: &Path,
        watermarks: Watermarks,
        vhosts: usize,
        incoming_bytes: impl FnOnce() -> u64,
    ) -> Self {
        static DEFAULT_LIMIT: LazyLock<u64> = LazyLock::new(|| available_memory().map_or(u64::MAX, |all| all / 5 * 3));
        let is_reserve_short = !fill_reserve(data_dir, vhosts).unwrap_or(true);
        let disk = rustix::fs::statvfs(data_dir).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let mut next = Self {
            is_reserve_short,
            memory_bytes: own_memory().unwrap_or(0),
            memory_limit_bytes: watermarks.memory_bytes.unwrap_or_else(|| *DEFAULT_LIMIT),
            disk_free_bytes: disk.unwrap_or(self.disk_free_bytes),
            disk_free_limit_bytes: watermarks.disk_free_bytes,
            ..Self::default()
        };
        if next.is_memory_tight() {
            next.incoming_bytes = incoming_bytes();
        }
        Self { alarms: next.alarms_after(&self.alarms), ..next }
    }

    fn alarms_after(&self, before: &[Alarm]) -> Vec<Alarm> {
        let margin = |alarm, limit: u64| if before.contains(&alarm) { limit / MARGIN } else { 0 };
        let (disk, memory) = (self.disk_free_limit_bytes, self.memory_limit_bytes);
        let low_on_disk =
            self.is_reserve_short || self.disk_free_bytes < disk.saturating_add(margin(Alarm::Disk, disk));
        // Blocked publishers keep what they have sent in memory, so an alarm that counted it might never end.
        let low_on_memory =
            self.memory_bytes.saturating_sub(self.incoming_bytes) > memory - margin(Alarm::Memory, memory);
        [low_on_disk.then_some(Alarm::Disk), low_on_memory.then_some(Alarm::Memory)].into_iter().flatten().collect()
    }
}

/// False if the disk has no room for all of it.
fn fill_reserve(data_dir: &Path, vhosts: usize) -> std::io::Result<bool> {
    let disk = rustix::fs::statvfs(data_dir)?;
    let [all_bytes, free_bytes] = [disk.f_blocks, disk.f_bavail].map(|blocks| blocks.saturating_mul(disk.f_frsize));
    // In whole mebibytes, as the size of some disks varies.
    let most_bytes = MAX_RESERVE_BYTES.min(all_bytes / RESERVE_OF_DISK) >> 20 << 20;
    let wanted_bytes = RESERVE_BYTES + RESERVE_VHOST_BYTES * vhosts.max(1) as u64;
    ReserveFile::in_folder(data_dir).fill(wanted_bytes.min(most_bytes), free_bytes)
}

fn own_memory() -> Option<u64> {
    let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// The machine's memory, or the tightest limit of the control groups that the process is in.
fn available_memory() -> Option<u64> {
    let machine = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = machine.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let own = root.join(groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default());
    let files = own.ancestors().take_while(|group| group.starts_with(root)).map(|group| group.join("memory.max"));
    let files = files.chain([root.join("memory/memory.limit_in_bytes")]);
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    Some(limits.fold(kibibytes << 10, u64::min))
}

#[cfg(test)]
mod tests {
    use super::{Alarm, Gauges};

    #[test]
    fn an_alarm_ends_only_clear_of_its_limit() {
        let at = |disk_free_bytes, memory_bytes| Gauges {
            disk_free_bytes,
            memory_bytes,
            disk_free_limit_bytes: 3200,
            memory_limit_bytes: 3200,
            ..Gauges::default()
        };
        let both = [Alarm::Disk, Alarm::Memory];
        assert_eq!(at(3200, 3200).alarms_after(&[]), []);
        assert_eq!(at(3199, 3201).alarms_after(&[]), both);
        assert_eq!(at(3250, 3150).alarms_after(&both), both);
        assert_eq!(at(3300, 3100).alarms_after(&both), []);
    }

    #[test]
    fn what_publishers_are_still_sending_does_not_block_them() {
        let with =
            |incoming_bytes| Gauges { memory_bytes: 500, memory_limit_bytes: 320, incoming_bytes, ..Gauges::default() };
        assert_eq!(with(200).alarms_after(&[Alarm::Memory]), []);
        assert_eq!(with(100).alarms_after(&[]), [Alarm::Memory]);
    }

    #[test]
    fn publishers_wait_until_the_reserve_is_whole_whatever_the_watermark() {
        assert_eq!(Gauges { is_reserve_short: true, ..Gauges::default() }.alarms_after(&[]), [Alarm::Disk]);
    }
}
