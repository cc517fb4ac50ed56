//! `train` and `resume`.

use std::path::{Path, PathBuf};

use indicatif::HumanCount;
use qlambda::{
    Agent, Config, Environment, Error, Finding, Goal, Isa, Result, Space, Stop, is_run,
    settings::{ActionHead, Preset, Source},
};
use serde_json::json;

use crate::{
    Context,
    arguments::{EnvArgs, Resume, Train},
    host::{choose, imported_module},
    output::{Report, columns, figure, note, quoted, quoted_path},
    progress::{TrainingDisplay, score},
};

pub fn train(arguments: Train, context: &Context) -> Result<Report> {
    let mut config = arguments.settings.read()?;
    if let Some(name) = arguments.agent {
        config.set_agent(&name)?;
    }
    config.steps = arguments.goal.steps.or(config.steps);
    config.target_return = arguments.goal.target_return.or(config.target_return);
    let environment = choose(context.host, arguments.env.as_deref(), &arguments.env_args, &config)?;
    let mut agent = Agent::new(environment, &config)?;
    let goal = agent.goal(config.steps, config.target_return);
    agent.set_goal(goal)?;

    let folder = arguments.out.clone().unwrap_or_else(|| default_folder(agent.config()));
    if arguments.resume && is_run(&folder) {
        let is_older = Config::of_run(&folder).is_ok_and(|run| run.settings.action_head.is_none());
        if is_older && agent.spaces().is_factored() && config.settings.action_head.is_none() {
            // A run from before `action_head` is joint, and has the defaults that go with that.
            config.settings.action_head = Some(ActionHead::Joint);
            drop(agent);
            let environment =
                choose(context.host, arguments.env.as_deref(), &arguments.env_args, &config)?;
            agent = Agent::new(environment, &config)?;
            agent.set_goal(goal)?;
        }
        // With every default filled in, a setting that was left out cannot pass for the run's own.
        let config = agent.config().clone();
        drop(agent);
        let mut agent = Agent::resume(&folder, &config)?;
        agent.connect(choose(
            context.host,
            config.env.as_deref(),
            &EnvArgs::default(),
            &config,
        )?)?;
        let goal = Goal { steps: goal.steps.max(agent.goal_after(0).steps), ..goal };
        return work(agent, goal, &folder, context);
    }
    let folder =
        if arguments.out.is_some() || arguments.resume { folder } else { unused_folder(&folder)? };
    work(agent.in_folder(&folder)?, goal, &folder, context)
}

pub fn resume(arguments: Resume, context: &Context) -> Result<Report> {
    let mut config = Config::default();
    arguments.set.iter().try_for_each(|(key, value)| config.settings.set(key, value))?;
    let mut agent = Agent::resume(&arguments.run, &config)?;
    if agent.settings().source != Some(Source::Dataset) {
        agent.connect(choose(
            context.host,
            arguments.env.as_deref(),
            &EnvArgs::default(),
            agent.config(),
        )?)?;
    } else if arguments.env.is_some() {
        return Err(Error::Invalid(
            "--env would have no effect: a fitted run goes on with its log; `eval --env` plays it"
                .into(),
        ));
    } else if agent.config().steps.is_none() {
        return Err(Error::Invalid(
            "a fitted table is exact, and trees stop by themselves, so there is nothing to go on with".into(),
        ));
    }
    let (saved, asked) = (agent.config(), arguments.goal);
    let goal = match asked.steps {
        Some(steps) if steps < agent.goal_after(0).steps => {
            let done = agent.steps();
            return Err(Error::Invalid(format!(
                "--steps is the run's total, and it has already taken {done}"
            )));
        }
        Some(_) => agent.goal(asked.steps, asked.target_return),
        None => agent.goal(saved.steps, asked.target_return.or(saved.target_return)),
    };
    work(agent, goal, &arguments.run, context)
}

/// The same for the same command, so that `train --resume` finds it again.
fn default_folder(config: &Config) -> PathBuf {
    let agent = config.agent.as_deref().unwrap_or(Preset::DEFAULT);
    let env = config.env.as_deref().unwrap_or("run");
    let task = if Environment::is_file(env) {
        Path::new(env).file_stem().unwrap_or_default().to_string_lossy()
    } else {
        env.into()
    };
    folder_name(&format!("{task}-{agent}-seed{}", config.seed.unwrap_or(0)))
}

pub fn folder_name(name: &str) -> PathBuf {
    Path::new("runs")
        .join(name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-").trim_start_matches('-'))
}

/// Creates `wanted`, or the first of `wanted-2`, `wanted-3`, ... that does not exist.
pub fn unused_folder(wanted: &Path) -> Result<PathBuf> {
    std::fs::create_dir_all(wanted.parent().unwrap_or(wanted)).map_err(Error::io(wanted))?;
    let mut path = wanted.to_owned();
    let mut number = 1;
    loop {
        number += 1;
        match std::fs::create_dir(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
                path = format!("{}-{number}", wanted.display()).into()
            }
            created => return created.map_err(Error::io(&path)).map(|()| path),
        }
    }
}

fn work(mut agent: Agent, goal: Goal, folder: &Path, context: &Context) -> Result<Report> {
    agent.set_goal(goal)?;
    let Config { env, agent: name, seed, .. } = agent.config();
    let (env, name) = (env.as_deref().unwrap_or("its log"), name.as_deref().unwrap_or_default());
    let aim =
        goal.target_return.map(|target| format!(" until a return of {target}")).unwrap_or_default();
    let from = if agent.steps() > 0 {
        format!(" from step {}", HumanCount(agent.steps()))
    } else {
        String::new()
    };
    let seed = seed.unwrap_or(0);
    let device = agent
        .gpu()
        .map_or_else(|| format!("CPU: {}", Isa::default().name()), |name| format!("GPU: {name}"));
    note(format_args!(
        "Training {name} on {env}{from}{aim} (seed {seed}, {device}) in {}",
        folder.display()
    ));

    let mut display = TrainingDisplay::new(&context.signals, agent.steps(), goal.steps);
    let stop = agent.train(goal, &mut display)?;
    let findings = match stop {
        Stop::Budget => agent.diagnose(&mut display).or_else(|error| {
            if let Error::Interrupted = error { Ok(Vec::new()) } else { Err(error) }
        })?,
        _ => Vec::new(),
    };
    let progress = agent.progress();
    display.finish(&progress);
    let json = json!({
        "run": folder.to_string_lossy(),
        "steps": progress.steps,
        "updates": progress.updates,
        "seconds": progress.seconds,
        "solved": agent.is_solved(),
        "best_return": progress.best_return,
        "capped": progress.best_capped,
        "gamma": agent.saved_policy().gamma(),
        "is_led": agent.is_led(),
        "diagnosis": findings,
    });
    Ok(Report { text: summary(&mut agent, goal, stop, &findings, folder), json })
}

fn summary(
    agent: &mut Agent,
    goal: Goal,
    stop: Stop,
    findings: &[Finding],
    folder: &Path,
) -> String {
    let progress = agent.progress();
    let effort = format!("{} steps and {:.1} s", HumanCount(progress.steps), progress.seconds);
    let mut text = match (stop, goal.target_return) {
        (Stop::Solved, Some(target)) => {
            format!("Solved after {effort}: evaluation confirms a return of at least {target}.\n")
        }
        (Stop::Budget, Some(target)) => {
            format!("The target return of {target} was not confirmed within {effort}.\n")
        }
        (Stop::Budget, None) => format!("Done after {effort}.\n"),
        _ => format!("Stopped and saved after {effort}.\n"),
    };
    let saved = agent.saved_policy().steps();
    text += &match (agent.best_policy(), progress.best_return, progress.recent_return) {
        (Some(policy), Some(best), _) if policy.steps() == saved => format!(
            "The saved policy, from step {}, has a mean return of {}.\n",
            HumanCount(saved),
            score(best, progress.best_capped)
        ),
        (.., Some(recent)) => {
            format!("Recent training episodes have a mean return of {}.\n", figure(recent))
        }
        _ => String::new(),
    };

    if agent.is_led() {
        text += "The policy still follows its warm start, which the agent's own has yet to beat.\n";
    }
    text += &estimated_values(agent).unwrap_or_default();
    text.extend(
        findings.iter().map(|finding| format!("\n{}\n{}\n", finding.evidence, finding.advice)),
    );

    let run = quoted_path(folder);
    let named = agent.config().env.as_deref().filter(|id| imported_module(id).is_some());
    let env = named.map(|id| format!(" --env {}", quoted(id))).unwrap_or_default();
    let (longer, target) = (
        goal.steps.max(1).saturating_mul(2),
        goal.target_return.map(|x| format!(" --target-return {x}")),
    );
    let mut next = Vec::new();
    if agent.settings().policy.is_none() && agent.config().env.is_some() {
        next.push((format!("  qlambda eval {run}{env}"), "# play 100 fresh episodes"));
    }
    match stop {
        Stop::Solved => {}
        Stop::Budget => next.push((
            format!("  qlambda resume {run}{env} --steps {longer}{}", target.unwrap_or_default()),
            "# train longer",
        )),
        Stop::Callback | Stop::Interrupted => {
            next.insert(0, (format!("  qlambda resume {run}{env}"), "# go on"))
        }
    }
    if agent.config().env.is_some() && agent.settings().backup.is_some() {
        next.push((format!("  qlambda watch {run}{env}"), "# see what it has learned"));
    }
    next.push((format!("  tensorboard --logdir {run}"), "# see the curves"));
    text + "\nNext:\n" + &columns(next.iter().map(|(command, why)| (command.as_str(), *why)))
}

/// What a run that evaluates a given policy found, for the first few discrete states.
fn estimated_values(agent: &mut Agent) -> Option<String> {
    const SHOWN: usize = 20;
    let (Space::Discrete(states), Some(_)) =
        (agent.spaces().observations.clone(), &agent.settings().policy)
    else {
        return None;
    };
    let value = |state| agent.state_value(&[state as f32], None).map_or("?".into(), figure);
    let values: Vec<String> = (states.start..).take(states.n.min(SHOWN)).map(value).collect();
    Some(format!(
        "The given policy's values, by state: {}{}\n",
        values.join(", "),
        if states.n > SHOWN { ", ..." } else { "" }
    ))
}
