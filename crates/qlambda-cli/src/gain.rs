//! A policy's gain over a log in words, and `eval --data`.

use indicatif::HumanCount;
use qlambda::{Assessment, Estimate, Gain, Result};
use serde_json::json;

use crate::{
    Context,
    arguments::Eval,
    fit::read_log,
    output::{Report, figure},
    progress::TrainingDisplay,
};

pub fn eval(arguments: &Eval, context: &Context) -> Result<Report> {
    let policy = arguments.policy.load()?;
    let data = read_log(arguments.data.as_deref().expect("the command has a log"), context)?;
    let display = &mut TrainingDisplay::new(&context.signals, 0, 0);
    let assessment = qlambda::assess(&policy, data, arguments.order_by.as_deref(), display)?;
    let Assessment { gain, estimate, gamma, costs, .. } = assessment;
    Ok(Report { text: describe(gain, estimate, "logged", gamma, costs), json: json!(assessment) })
}

/// `which` says which episodes it is of.
pub fn describe(gain: Gain, estimate: Estimate, which: &str, gamma: f64, costs: bool) -> String {
    let [amount, low, high] = [gain.estimate, gain.low, gain.high].map(figure);
    let interval = format!("{amount}, with a 95% interval from {low} to {high}");
    let verdict = match () {
        () if !gain.has_overlap => "No gain is shown: the log took the policy's actions too seldom to tell. Log more episodes, with some random actions.".into(),
        () if gain.low > 0.0 => format!("The policy {} than the log did, by {interval}.", if costs { "costs less" } else { "earns more" }),
        () if gain.high < 0.0 => format!("No gain is shown: the policy does worse than the log did. Its gain is {interval}."),
        () => format!("No gain is shown: the estimate is {interval}, which holds 0."),
    };
    let assumption = match gain.has_propensities {
        true => "The log's own `propensity` gave the chance of each action.",
        false => {
            "The chance of each logged action was estimated. That assumes that the features hold all that\nthose decisions went by; if they do not, add a column `propensity`."
        }
    };
    let episodes = format!("{} {which} episodes", HumanCount(estimate.episodes as u64));
    let scope = match gamma > 0.0 {
        true => format!("from the starts of {episodes}, discounted by {gamma}"),
        false => format!("of a step in {episodes}"),
    };
    let values = format!(
        "Mean {} {scope}:\n  the policy  {} (an estimate)\n  the log     {}\n",
        if costs { "cost" } else { "return" },
        figure(estimate.policy_value),
        figure(estimate.log_value),
    );
    format!("{verdict}\n{}{assumption}", if gain.has_overlap { &values } else { "" })
}
