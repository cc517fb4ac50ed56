//! `eval`.

use qlambda::{Config, Result, Trial};
use serde_json::json;

use crate::{
    Context,
    arguments::Eval,
    host::choose,
    output::{Report, figure, note},
};

pub fn eval(arguments: Eval, context: &Context) -> Result<Report> {
    let (policy, run) = (arguments.policy.load()?, &arguments.policy.run);
    let config = if run.is_dir() { Config::of_run(run)? } else { Config::default() };
    let environment = choose(context.host, arguments.env.as_deref(), &arguments.env_args, &config)?;
    // The run's cap was chosen for its own environment's time limit.
    let is_own = environment
        .name()
        .is_some_and(|(id, args)| Some(id) == config.env.as_deref() && *args == config.env_args);
    let max_steps = arguments.max_steps.or(config.settings.eval_max_steps.filter(|_| is_own));
    let trial = Trial { episodes: arguments.episodes as usize, seed: arguments.seed, max_steps };
    let evaluation = policy.evaluate(environment, trial, &mut &context.signals)?;

    let (mean, returns, capped) =
        (evaluation.mean_return(), &evaluation.returns, evaluation.capped);
    let [least, most] =
        [f64::min, f64::max].map(|pick| figure(returns.iter().copied().fold(mean, pick)));
    let (error, episodes) = (figure(evaluation.standard_error()), returns.len());
    let mut text = format!(
        "Mean return {} ± {error} (standard error) over {episodes} episodes, from {least} to {most}.\n",
        figure(mean)
    );
    if capped > 0 {
        text += &format!(
            "{capped} of them hit the cap on steps, and count with what they had earned by then.\n"
        );
        note("warning: episodes were stopped before they ended; --max-steps raises the cap");
    }
    let json = json!({
        "mean_return": mean,
        "standard_error": evaluation.standard_error(),
        "capped": capped,
        "policy_steps": policy.steps(),
        "returns": returns,
    });
    Ok(Report { text, json })
}
