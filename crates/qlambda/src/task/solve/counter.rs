//! Counts iterations, and lets a monitor watch and stop them.

use super::{Problem, backup, tolerance};
use crate::{
    Mdp, Monitor, Progress, Result,
    base::{machine, monitor::Poller},
};

pub struct Counter<'a> {
    poller: Poller<'a>,
    pub iterations: u64,
    limit: u64,
    pub pool: rayon::ThreadPool,
    periods: Option<usize>,
    target: f64,
    /// The largest error that was reported, and the latest.
    errors: Option<[f64; 2]>,
}

impl<'a> Counter<'a> {
    pub fn new(mdp: &Mdp, problem: &Problem, monitor: &'a mut dyn Monitor) -> Result<Self> {
        Ok(Self {
            poller: Poller::new(monitor),
            iterations: 0,
            limit: problem.max_iterations,
            pool: machine::pool(problem.threads, backup::blocks(mdp))?,
            periods: problem.horizon,
            target: tolerance::Tolerance::new(problem.tolerance).target,
            errors: None,
        })
    }

    /// Counts one, and says whether another is allowed.
    pub fn tick(&mut self) -> Result<bool> {
        self.iterations += 1;
        self.poll()?;
        Ok(!self.is_spent())
    }

    pub fn is_spent(&self) -> bool {
        self.iterations >= self.limit
    }

    /// Notes how far off the values are, in the units of the tolerance.
    pub fn report(&mut self, error: f64) {
        self.errors = Some([self.errors.map_or(error, |[largest, _]| largest.max(error)), error]);
    }

    pub fn poll(&mut self) -> Result<()> {
        if !self.poller.is_due() {
            return Ok(());
        }
        let digits = |[largest, latest]: [f64; 2]| {
            libm::log(largest / latest) / libm::log(largest / self.target)
        };
        let done = match self.periods {
            Some(periods) => self.iterations as f64 / periods as f64,
            None => self.errors.map(digits).filter(|share| *share > 0.0).unwrap_or(0.0),
        };
        let done = Some(done.min(1.0));
        self.poller.poll(&Progress { steps: self.iterations, done, ..Progress::default() })
    }
}
