//! `solve`.

use std::{path::Path, sync::Arc};

use qlambda::{
    DataTable, Environment, Error, Mdp, Policy, Problem, Result, Solution, StatePolicy,
    TableWriter, settings::Table,
};
use serde_json::json;

use crate::{
    Context,
    arguments::Solve,
    output::{Report, counted, figure, grid},
    progress::SolvingDisplay,
};

/// A larger solution is only shown in part.
const SHOWN_STATES: usize = 30;

pub fn solve(arguments: Solve, context: &Context) -> Result<Report> {
    arguments.out.as_deref().map(TableWriter::check_name).transpose()?;
    let mdp = read_model(&arguments, context)?;
    let problem = Problem {
        tolerance: arguments.tolerance.unwrap_or(f64::INFINITY),
        horizon: arguments.horizon.map(|periods| periods as usize),
        policy: arguments.policy.as_deref().map(|policy| read_policy(policy, &mdp)).transpose()?,
        method: arguments.method,
        max_iterations: arguments.max_iterations,
        threads: arguments.threads,
        average: arguments.average,
        ..Problem::new(arguments.gamma.unwrap_or(1.0))
    };
    let solution = qlambda::solve(&mdp, &problem, &mut SolvingDisplay::new(&context.signals))?;
    let mut columns = Vec::from_iter(solution.gain.clone().map(|gain| ("gain", gain)));
    if arguments.details {
        columns.extend(solution.details(&mut &context.signals)?);
    }
    let mut text = summary(&solution, &problem, &columns);
    match &arguments.out {
        Some(out) => {
            solution.write_with(out, &columns[usize::from(problem.average)..])?;
            text += &format!("\nWrote {}.", out.display());
        }
        None if solution.values.len() > SHOWN_STATES.min(mdp.states()) => {
            text += "\n--out values.csv writes them all."
        }
        None => {}
    }
    let mut json = json!({
        "error_bound": solution.error_bound,
        "gain": solution.start_gain(),
        "iterations": solution.iterations,
        "states": mdp.states(),
        "actions": mdp.actions(),
    });
    if arguments.explain {
        let explanation = solution.explain(qlambda::Explanation::DEFAULT_RULES)?;
        text = format!("{}\n\n{explanation}", text.trim_end());
        json["explanation"] = json!(explanation);
    }
    Ok(Report { text, json })
}

fn read_model(arguments: &Solve, context: &Context) -> Result<Arc<Mdp>> {
    let (name, args) = (&arguments.mdp, arguments.env_args.over(Table::new()));
    let is_file = Environment::is_file(name) || Path::new(name).exists();
    match (is_file, args.is_empty(), arguments.terminal.is_empty() && arguments.duration.is_none())
    {
        (true, true, _) => {
            Ok(Arc::new(Mdp::read_timed(name, &arguments.terminal, arguments.duration.as_deref())?))
        }
        (false, _, true) => context.host.environment(name, &args)?.model()?.ok_or_else(|| {
            Error::Invalid(format!("{name} has no model to solve; use `qlambda train`"))
        }),
        _ => Err(Error::Invalid(
            "--terminal and --duration are for a file, and --env-arg for an environment".into(),
        )),
    }
}

fn read_policy(path: &Path, mdp: &Mdp) -> Result<StatePolicy> {
    if path == Path::new("uniform") {
        Ok(StatePolicy::Uniform)
    } else if path.is_dir() || path.extension().is_some_and(|ending| ending == "safetensors") {
        Policy::load(path)?.in_model(mdp)
    } else {
        StatePolicy::from_table(DataTable::read(path, &["state", "action"])?, mdp)
    }
}

fn summary(solution: &Solution, problem: &Problem, columns: &[(&str, Vec<f64>)]) -> String {
    let mdp = solution.mdp();
    let task = if problem.policy.is_some() { "Evaluated the policy in" } else { "Solved" };
    let kind = if mdp.has_costs() { "cost" } else { "value" };
    let (bounded, gain) = match solution.start_gain() {
        Some(gain) => {
            let earned = if mdp.has_costs() { "cost" } else { "reward" };
            let unit = if mdp.has_durations() { "unit of time" } else { "step" };
            (
                "gain",
                format!(" From the start, the long-run {earned} per {unit} is {}.", figure(gain)),
            )
        }
        None => ("value", String::new()),
    };
    let accuracy = match solution.error_bound {
        Some(bound) => format!("Every {bounded} is within {bound:.1e} of the true one."),
        None => "No bound on the error could be proved.".into(),
    };
    let period = if problem.horizon.is_some() { " The first period:" } else { "" };
    let rows = solution
        .values
        .iter()
        .zip(solution.policy())
        .take(SHOWN_STATES.min(mdp.states()))
        .enumerate()
        .map(|(state, (&value, action))| {
            let action = action.map(|action| mdp.action_labels().text(action)).unwrap_or_default();
            let number = |x: f64| if x.is_finite() { figure(x) } else { String::new() };
            let more = columns.iter().map(|column| number(column.1[state]));
            [mdp.state_name(state).into(), figure(value), action.into()]
                .into_iter()
                .chain(more)
                .collect()
        });
    let kind = if problem.average { format!("relative {kind}") } else { kind.into() };
    let names = ["state", &kind, "action"].into_iter().chain(columns.iter().map(|column| column.0));
    let table = grid(&Vec::from_iter(names), rows);
    format!(
        "{task} {} and {} in {}.{gain} {accuracy}{period}\n\n{table}",
        counted(mdp.states(), "state"),
        counted(mdp.actions(), "action"),
        counted(solution.iterations as usize, "iteration")
    )
}
