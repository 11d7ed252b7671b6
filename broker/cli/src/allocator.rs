//! The allocator, and when it may use huge pages or must give memory back.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RELEASE_INTERVAL: Duration = Duration::from_secs(1);

/// They cost some 20 MiB, which only a cluster's member is given. The kernel closes a dead leader's connections once it
/// has freed its memory, and does that several times as fast with huge pages.
pub fn use_huge_pages(is_wanted: bool) {
    // With 2, it gives back only whole huge pages. Either lets it advise the kernel of its arenas.
    mimalloc::option_set(mimalloc::sys::mi_option_allow_thp, if is_wanted { 2 } else { 1 });
    #[cfg(target_os = "linux")]
    rustix::thread::disable_transparent_huge_pages(!is_wanted).ok();
}

/// The allocator returns freed memory only while it is being called. A broker that has gone idle, or whose publishers
/// are blocked at the memory watermark, would keep it for good.
pub async fn release_freed_memory() {
    // What the start has freed, such as the compiler's memory, will not be needed again.
    mimalloc::collect(true);
    loop {
        tokio::time::sleep(RELEASE_INTERVAL).await;
        mimalloc::collect(false);
    }
}
