//! `fit` and `predict`.

use std::path::Path;

use indicatif::HumanCount;
use qlambda::{DataTable, FitOptions, FitReport, LOG_COLUMNS, Result, TableWriter};
use serde_json::json;

use crate::{
    Context,
    arguments::{Fit, Predict},
    gain,
    output::{Report, counted, grid, note, quoted_path},
    progress::TrainingDisplay,
    train::{folder_name, unused_folder},
};

pub fn fit(arguments: Fit, context: &Context) -> Result<Report> {
    let mut config = arguments.settings.read()?;
    config.steps = arguments.steps.or(config.steps);
    let source = &arguments.data;
    let data = read_log(source, context)?.with_categorical(&arguments.categorical)?;
    let default = || {
        unused_folder(&folder_name(&format!(
            "{}-fit",
            source.file_stem().unwrap_or_default().to_string_lossy()
        )))
    };
    let folder = arguments.out.clone().map_or_else(default, Ok)?;

    let options = FitOptions {
        features: arguments.features,
        order_by: arguments.order_by,
        out: Some(folder.clone()),
    };
    let fitted =
        qlambda::fit(data, &options, &config, &mut TrainingDisplay::new(&context.signals, 0, 0));
    if fitted.is_err() && arguments.out.is_none() {
        // Removes the folder only if nothing was put in it.
        folder.ancestors().for_each(|folder| _ = std::fs::remove_dir(folder));
    }
    let qlambda::Fit { agent, report } = fitted?;
    let mut json = json!(report);
    (json["run"], json["updates"]) = (folder.to_string_lossy().into(), agent.updates().into());
    Ok(Report { text: summary(&report, &folder), json })
}

pub fn read_log(source: &Path, context: &Context) -> Result<DataTable> {
    let known = if source.is_file() { None } else { context.host.dataset(source)? };
    known.map_or_else(|| DataTable::read(source, LOG_COLUMNS), Ok)
}

fn summary(report: &FitReport, folder: &Path) -> String {
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let feature = |name: &String| {
        if report.categorical.contains(name) {
            format!("{name} (categories)")
        } else if report.outliers.contains(name) {
            format!("{name} (has outliers)")
        } else {
            name.clone()
        }
    };
    let run = quoted_path(folder);
    let features = report.features.iter().map(feature).collect::<Vec<_>>().join(", ");
    let (steps, episodes) =
        (HumanCount(report.transitions as u64), HumanCount(report.episodes as u64));
    let rows = report.coverage.iter().map(|entry| {
        vec![
            entry.action.clone(),
            percent(entry.logged),
            percent(entry.supported),
            percent(entry.chosen),
        ]
    });
    let gain = report.gain.zip(report.estimate).map_or(
        "No episodes were held out, so no gain was estimated.".into(),
        |(gain, estimate)| gain::describe(gain, estimate, "held-out", report.gamma, report.costs),
    );
    let counts = [
        ("Last rows that are not `terminated`, and show no next state", report.closing_rows),
        (
            "Steps to a state with no logged action, valued as the nearest",
            report.unseen_next_states,
        ),
    ];
    let line = |&(what, count): &(&str, usize)| format!("{what}: {}.\n", HumanCount(count as u64));
    let closing: String = counts.iter().filter(|(_, count)| *count > 0).map(line).collect();
    format!(
        "{gain}\n\nFitted on {steps} steps in {episodes} episodes, with approximator = {}.\n{closing}Features: {features}\n\n{}\nThe policy takes the logged action in {} of the steps.\n\nNext:\n  qlambda explain {run} --out rules.html\n  qlambda predict {run} STATES.csv",
        report.approximator,
        grid(&["action", "logged", "has enough data", "chosen"], rows),
        percent(report.agreement),
    )
}

/// With no `--out`, the table itself is the result.
pub fn predict(arguments: Predict, as_json: bool) -> Result<Option<Report>> {
    let policy = arguments.policy.load()?;
    let (schema, columns) = (policy.table_schema(), policy.spaces().columns());
    let expected: Vec<&str> = match &columns {
        Some(columns) => columns.names().iter().map(String::as_str).collect(),
        None => schema.features().map(|(name, _)| name).collect(),
    };
    let states = DataTable::read_verbatim(&arguments.states, &expected)?;
    let mut table = match &arguments.out {
        Some(out) => TableWriter::create(out)?,
        None if as_json => {
            return Err(qlambda::Error::Invalid(
                "--json needs --out, since the table is otherwise the output".into(),
            ));
        }
        None => TableWriter::to_stream(std::io::stdout(), "standard output"),
    };
    let unseen = match policy
        .predict(&states, &mut table)
        .and_then(|unseen| table.finish().map(|()| unseen))
    {
        Err(qlambda::Error::Io { source, .. })
            if source.kind() == std::io::ErrorKind::BrokenPipe =>
        {
            0
        }
        written => written?,
    };
    schema.warnings(&states).iter().for_each(|warning| note(format_args!("warning: {warning}")));
    if unseen > 0 {
        note(format_args!(
            "warning: the log never showed the state of {}; each took the nearest one that it did",
            counted(unseen, "row")
        ));
    }
    Ok(arguments.out.map(|out| Report {
        text: format!("Wrote actions for {} to {}.", counted(states.rows(), "row"), out.display()),
        json: json!({ "out": out.to_string_lossy(), "rows": states.rows(), "unseen": unseen }),
    }))
}
