//! Threads for work that can be shared.

use crate::{Result, error::invalid};

/// As many threads as there are cores, but no more than the user's `limit` or the `jobs`.
pub(crate) fn pool(limit: Option<usize>, jobs: usize) -> Result<rayon::ThreadPool> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    rayon::ThreadPoolBuilder::new()
        .num_threads(limit.unwrap_or(cores).min(cores).min(jobs))
        .build()
        .map_err(|error| invalid!("cannot start threads: {error}"))
}
