//! The cores and the memory at hand.

use std::sync::LazyLock;

use crate::{
    Result,
    error::{ensure, invalid},
};

/// The machine's memory, or its container's.
static MEMORY: LazyLock<f64> = LazyLock::new(|| {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    match system.total_memory() {
        0 => f64::INFINITY,
        total => system.cgroup_limits().map_or(total, |limits| limits.total_memory) as f64,
    }
});

/// As many threads as there are cores, but no more than the user's `limit`.
pub(crate) fn threads(limit: Option<usize>) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    limit.unwrap_or(cores).min(cores)
}

/// That many [`threads`], but no more than the `jobs`.
pub(crate) fn pool(limit: Option<usize>, jobs: usize) -> Result<rayon::ThreadPool> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads(limit).min(jobs))
        .build()
        .map_err(|error| invalid!("cannot start threads: {error}"))
}

pub(crate) fn gibibytes(bytes: f64) -> f64 {
    bytes / f64::from(1 << 30)
}

/// Refuses a part that is too large, before any memory is spent on it.
pub(crate) fn require_memory(bytes: f64, part: &str, advice: &str) -> Result<()> {
    ensure!(
        bytes <= *MEMORY,
        "{part} would take {:.1} GiB, and this machine has {:.1} GiB; {advice}",
        gibibytes(bytes),
        gibibytes(*MEMORY)
    );
    Ok(())
}
