//! `eval`.

use indicatif::HumanCount;
use qlambda::{Config, Evaluation, Result, Trial};
use serde_json::json;

use crate::{
    Context,
    arguments::Eval,
    host::choose,
    output::{Report, counted, figure, note},
    transition_log::TransitionLog,
};

pub fn eval(arguments: Eval, context: &Context) -> Result<Report> {
    let (policy, run, mut signals) =
        (arguments.policy.load()?, &arguments.policy.run, &context.signals);
    let config = if run.is_dir() { Config::of_run(run)? } else { Config::default() };
    let mut environment =
        choose(context.host, arguments.env.as_deref(), &arguments.env_args, &config)?;
    let max_steps = arguments.max_steps.or(config.settings.eval_max_steps);
    let trial = Trial {
        episodes: arguments.episodes as usize,
        seed: arguments.seed,
        max_steps,
        epsilon: arguments.epsilon,
    };
    environment.adapt_to_policy(&policy);
    let spec = environment.make(1)?.spec();
    let has_costs = spec.schema.as_ref().is_some_and(|schema| schema.has_costs());
    let evaluation = match &arguments.log {
        None => policy.evaluate(&mut environment, trial, &mut signals)?,
        Some(path) => {
            let mut log = TransitionLog::create(
                path,
                spec,
                policy.duration_key().filter(|_| policy.schema().is_none()),
                signals,
            )?;
            policy
                .evaluate(&mut environment, trial, &mut log)
                .and_then(|evaluation| log.finish().map(|()| evaluation))?
        }
    };
    // Over the million steps of an endless episode, a large model would take hours.
    let exact = match evaluation.capped > 0 && max_steps.is_none() {
        true => None,
        false => policy.exact_returns(&mut environment, trial, &mut signals)?,
    };

    let (word, sign) = if has_costs { ("cost", -1.0) } else { ("return", 1.0) };
    let mut text = summary(&evaluation, word, sign, policy.steps());
    let mut json = json!({
        "mean_return": evaluation.mean_return(),
        "standard_error": evaluation.standard_error(),
        "reward_rate": evaluation.reward_rate(),
        "capped": evaluation.capped,
        "policy_steps": policy.steps(),
        "exact_return": exact.map(|exact| exact.policy),
        "optimal_return": exact.map(|exact| exact.optimal),
        "gap": exact.map(|exact| (exact.optimal - exact.policy).max(0.0)),
        "returns": evaluation.returns,
    });
    if has_costs {
        json["mean_cost"] = (0.0 - evaluation.mean_return()).into();
    }
    if let Some(exact) = exact {
        let [exact, best, gap] =
            [sign * exact.policy, sign * exact.optimal, (exact.optimal - exact.policy).max(0.0)]
                .map(|value| figure(value + 0.0));
        text += &format!(
            "By the model, its exact mean {word} is {exact} and the best possible is {best}: a gap of {gap}.\n"
        );
    }
    if evaluation.capped > 0 {
        note("warning: episodes were stopped before they ended; --max-steps raises the cap");
    }
    Ok(Report { text, json })
}

fn summary(evaluation: &Evaluation, word: &str, sign: f64, steps: u64) -> String {
    let (mean, error, episodes) = (
        sign * evaluation.mean_return() + 0.0,
        figure(evaluation.standard_error()),
        counted(evaluation.returns.len(), "episode"),
    );
    let [least, most] = [f64::min, f64::max].map(|pick| {
        figure(evaluation.returns.iter().map(|total| sign * total + 0.0).fold(mean, pick))
    });
    let mut text = format!(
        "Mean {word} {} ± {error} (standard error) over {episodes}, from {least} to {most}, for the policy of step {}.\n",
        figure(mean),
        HumanCount(steps)
    );
    if let Some(rate) = evaluation.reward_rate() {
        text += &format!("That is {} for each unit of time.\n", figure(sign * rate));
    }
    if evaluation.capped > 0 {
        text += &format!(
            "{} of them hit the cap on steps, and count with what they had earned by then.\n",
            evaluation.capped
        );
    }
    text
}
