//! `work`: one run of a sweep, in a process of its own, so that nothing it does can harm another.

use std::{fs::File, path::Path};

use qlambda::{Agent, Error, Goal, Result, Stop, Trial, is_run, settings::Device};

use super::job::{JOB_FILE, Job, Outcome};
use crate::{Context, arguments::Work, output::note, progress::TrainingDisplay};

pub fn work(arguments: &Work, context: &Context) -> Result<()> {
    let run = &arguments.run;
    context.signals.stop_at_end_of_input();
    let _turn = wait_for_turn(run)?;
    let mut job = Job::read(run)?
        .ok_or_else(|| Error::Invalid(format!("{} has no {JOB_FILE}", run.display())))?;
    let outcome = train_and_score(&job, arguments, context);
    job.outcome = match &outcome {
        Ok(scored) => Some(scored.clone()),
        // A signal may also have ended the environment's processes, which is no failure of the run.
        Err(_) if context.signals.exit_status().is_some() => None,
        Err(error) => Some(Outcome::Failed(error.to_string())),
    };
    job.write(run).and(outcome.map(drop))
}

/// The worker of a sweep that was killed may still be saving.
fn wait_for_turn(run: &Path) -> Result<File> {
    let lock = super::lock_file(&run.join("job.lock"))?;
    lock.lock().ok();
    Ok(lock)
}

fn train_and_score(job: &Job, arguments: &Work, context: &Context) -> Result<Outcome> {
    let (run, mut config) = (&arguments.run, job.config.clone());
    config.settings.threads = Some(arguments.threads);
    // All workers would crowd onto one card, whose memory nobody shares out.
    config.settings.device.get_or_insert(Device::Cpu);
    let mut environment = context.host.environment(&arguments.env, &config.env_args)?;
    if let Some(file) = &job.file {
        environment = environment.named(&file.path, &config.env_args);
    }
    let mut agent = if is_run(run) {
        let mut agent = Agent::resume(run, &config)?;
        agent.connect(environment)?;
        agent
    } else {
        Agent::new(environment, &config)?.in_folder(run)?
    };
    let goal = Goal::steps(config.steps.unwrap_or_default());
    note(format_args!("Training from step {}.", agent.steps()));
    let mut display = TrainingDisplay::new(&context.signals, agent.steps(), goal.steps);
    if agent.train(goal, &mut display)? != Stop::Budget {
        return Err(Error::Interrupted);
    }
    let trial = Trial { seed: config.seed.unwrap_or(0), ..Trial::of(job.episodes as usize) };
    let evaluation = agent.evaluate_with(trial, &mut &context.signals)?;
    let (score, capped) = (evaluation.mean_return(), evaluation.capped > 0);
    Ok(Outcome::Scored { steps: agent.steps(), score, capped })
}
