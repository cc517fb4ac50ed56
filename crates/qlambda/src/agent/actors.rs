//! Asynchronous learning (Mnih et al., 2016): several ordinary agents, each on a thread.
//!
//! After each rollout an actor adds what it has learned to the shared weights, and takes those.
//! A lock is held only for that exchange, so there is no data race; but who comes first depends
//! on timing, so this is the one mode that does not repeat to the bit.

use std::{
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use qlambda_nn::ParameterBuffer;
use rayon::prelude::*;

use super::{Agent, Goal, episodes::Episode, no_environment};
use crate::{
    Config, Environment, Result, Settings,
    base::{machine, random::Seeds},
};

/// Actors report back at least this often, so that Ctrl-C is heard.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Actors {
    actors: Vec<ActorLearner>,
    pool: rayon::ThreadPool,
    /// The process that has the pool's threads. A forked child has none of them.
    process: u32,
    /// Steps between an actor's exchanges.
    rollout: u64,
}

struct ActorLearner {
    agent: Agent,
    /// The shared weights as it last took them.
    taken: ParameterBuffer,
    /// Episodes not yet logged, each with the steps that were left when it ended.
    ended: Vec<(u64, Episode)>,
}

impl ActorLearner {
    /// Takes rollouts out of `left` until it is used up, or it is time to report.
    fn work(
        &mut self,
        shared: &Mutex<&mut ParameterBuffer>,
        left: &AtomicU64,
        rollout: u64,
    ) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < REPORT_INTERVAL
            && let Ok(before) = left.fetch_update(Relaxed, Relaxed, |left| {
                (left > 0).then(|| left.saturating_sub(rollout))
            })
        {
            let goal = Goal::steps(self.agent.steps() + before.min(rollout));
            self.agent.advance(goal, &mut ()).inspect_err(|_| left.store(0, Relaxed))?;
            let episodes =
                self.agent.reported_episodes.iter_mut().flat_map(|ended| ended.drain(..));
            self.ended.extend(episodes.map(|episode| (left.load(Relaxed), episode)));
            let local = self.agent.run.learner.shared_weights();
            self.taken.mix(-1.0, local, 1.0);
            {
                let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
                shared.mix(1.0, &self.taken, 1.0);
                local.clone_from(&shared);
            }
            self.taken.clone_from(local);
        }
        Ok(())
    }
}

impl Agent {
    /// Lets the actors take up to this many steps between them, and enters their results as its own.
    pub(super) fn run_actors(&mut self, steps: u64) -> Result<()> {
        // Dropping the pool would wait on locks that those threads may have held at the fork.
        std::mem::forget(self.actors.take_if(|group| group.process != std::process::id()));
        let mut group = self.actors.take().map_or_else(|| self.start_actors(), Ok)?;
        let (shared, left) = (Mutex::new(self.run.learner.shared_weights()), AtomicU64::new(steps));
        let counts = |actors: &[ActorLearner]| {
            actors.iter().fold((0, 0), |(steps, updates), actor| {
                (steps + actor.agent.steps(), updates + actor.agent.updates())
            })
        };
        let before = counts(&group.actors);
        let outcome = group.pool.install(|| {
            group
                .actors
                .par_iter_mut()
                .try_for_each(|actor| actor.work(&shared, &left, group.rollout))
        });

        let (after, run) = (counts(&group.actors), &mut self.run);
        let last_step = run.learner.steps() + steps;
        run.learner.metadata.steps += after.0 - before.0;
        run.learner.updates += after.1 - before.1;
        let mut episodes = Vec::new();
        for actor in &mut group.actors {
            run.learner.absorb(&mut actor.agent.run.learner);
            episodes.append(&mut actor.ended);
        }
        episodes.sort_by_key(|&(left, _)| std::cmp::Reverse(left));
        for (left, episode) in episodes {
            let step = run.learner.steps().min(last_step - left);
            run.stats.close(episode, step);
            self.store.logs.episode(step, episode.total_reward, episode.length);
        }
        // Taking turns at going first gives each its share where there are fewer threads than actors.
        group.actors.rotate_left(1);
        // After a failure, new actors begin new episodes.
        self.actors = outcome.is_ok().then_some(group);
        outcome
    }

    /// Actors are not saved: after a resume, new ones begin new episodes from the shared weights.
    fn start_actors(&mut self) -> Result<Actors> {
        let (settings, steps) = (self.settings().clone(), self.steps());
        let (count, lanes) = (settings.actors.unwrap_or(1) as u64, settings.n_envs.unwrap_or(1));
        // Each actor's clocks count only its own share of the steps.
        let share = |steps: Option<u64>| steps.map(|steps| steps.div_ceil(count));
        let inherited = Settings {
            actors: None,
            threads: Some(1),
            eval_every: Some(0),
            exploration_steps: share(settings.exploration_steps),
            learning_rate_steps: share(settings.learning_rate_steps),
            target_update_interval: share(settings.target_update_interval),
            ..settings.clone()
        };
        let seeds = Seeds::new(self.config().seed.unwrap_or(0), "actors").branch(steps);
        let mut actors = Vec::new();
        for index in 0..count {
            let mut batch =
                Some(self.envs.as_mut().ok_or_else(no_environment)?.source.make(lanes)?);
            let environment =
                Environment::from_batches(move |_| batch.take().ok_or_else(no_environment))
                    .single_use();
            let config = Config {
                inherited: inherited.clone(),
                seed: Some(seeds.get(index)),
                agent: Some("q-learning".into()),
                ..Config::default()
            };
            let mut agent = Self::new(environment, &config)?;
            let taken = self.run.learner.shared_weights().clone();
            agent.run.learner.start_from(&taken, steps / count);
            agent.reported_episodes = Some(Vec::new());
            actors.push(ActorLearner { agent, taken, ended: Vec::new() });
        }
        let pool = machine::pool(settings.threads, actors.len())?;
        Ok(Actors {
            actors,
            pool,
            process: std::process::id(),
            rollout: (settings.train_freq.unwrap_or(1) * lanes) as u64,
        })
    }
}
