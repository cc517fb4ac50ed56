//! Threads that share large pieces of work. How work is cut never depends on their number, so
//! neither does any result.

use std::{
    cell::Cell,
    process,
    sync::{Mutex, PoisonError},
};

thread_local! {
    /// The threads in this thread's pool.
    static POOL_SIZE: Cell<usize> = const { Cell::new(1) };
}

/// Threads over which large passes and optimiser steps are spread. Work that is not
/// [run](Self::run) in a pool stays on the calling thread.
#[derive(Debug, Default)]
pub struct ThreadPool {
    pool: Option<rayon::ThreadPool>,
    /// The process that has the threads. A forked child has none of them, and works alone.
    process: u32,
}

impl ThreadPool {
    /// Starts this many threads. For one, or if the system gives none, the caller works alone.
    pub fn new(threads: usize) -> Self {
        let start = || {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
            builder.start_handler(move |_| POOL_SIZE.set(threads)).build().ok()
        };
        Self { pool: (threads > 1).then(start).flatten(), process: process::id() }
    }

    /// Calls `work`, and helps with what it asks of this crate.
    #[inline]
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.pool {
            Some(pool) if self.process == process::id() => pool.install(work),
            _ => work(),
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // Ending the pool takes locks that its threads may have held at the fork.
        std::mem::forget(self.pool.take_if(|_| self.process != process::id()));
    }
}

/// Whether other threads are at hand.
pub(crate) fn is_present() -> bool {
    POOL_SIZE.get() > 1
}

/// Does each job, in any order and on any thread of the pool.
pub(crate) fn for_each<J>(jobs: impl ExactSizeIterator<Item = J> + Send, work: impl Fn(J) + Sync) {
    let threads = POOL_SIZE.get().min(jobs.len());
    if threads <= 1 {
        return jobs.for_each(work);
    }
    let jobs = Mutex::new(jobs);
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    fork(threads, &|| std::iter::from_fn(next).for_each(&work));
}

/// Unlike a parallel iterator's bridge, this allocates nothing.
fn fork(threads: usize, work: &(dyn Fn() + Sync)) {
    if threads == 1 {
        return work();
    }
    rayon::join(|| fork(threads / 2, work), || fork(threads - threads / 2, work));
}
