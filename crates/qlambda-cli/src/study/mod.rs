//! `study`: experiments that are short descriptions of runs of the ordinary learner.

mod deep;
mod experiment;
mod textbook;

use std::fs;

use experiment::{Curve, Point};
use qlambda::{Error, Result, suggestion};
use serde_json::json;

use crate::{
    Context, arguments,
    output::{Report, columns, figure},
    overwriting::{MARKUP, STUDY_HEADER, replace_own, require_own, sealed},
    plot::{Axis, Line, Plot, colour},
};

pub struct Study {
    pub name: &'static str,
    pub title: &'static str,
    x: Axis,
    y: Axis,
    /// Seeds for each curve.
    runs: u64,
    curves: fn() -> Vec<Curve>,
}

pub fn studies() -> impl Iterator<Item = &'static Study> + Clone {
    textbook::STUDIES.iter().chain(deep::STUDIES)
}

pub fn study(arguments: arguments::Study, context: &Context) -> Result<Report> {
    let names = studies().map(|study| study.name);
    let study = studies().find(|study| study.name == arguments.name).ok_or_else(|| {
        let (name, hint) = (&arguments.name, suggestion(&arguments.name, names));
        Error::Invalid(format!("unknown study `{name}` (`qlambda list studies` shows them){hint}"))
    })?;
    let [plot_path, table_path] =
        ["svg", "csv"].map(|ending| arguments.out.join(format!("{}.{ending}", study.name)));
    require_own(&plot_path).and(require_own(&table_path))?;
    fs::create_dir_all(&arguments.out).map_err(Error::io(&arguments.out))?;
    let (curves, runs) = ((study.curves)(), arguments.runs.unwrap_or(study.runs));
    let results = experiment::measure(&curves, runs, &context.signals)?;
    let labelled = || curves.iter().map(|curve| curve.label.as_str()).zip(&results);

    let lines = labelled().enumerate().map(|(index, (label, points))| Line {
        label,
        colour: colour(index),
        points: points.iter().map(|point| (point.x, point.mean)).collect(),
        band: Vec::new(),
    });
    let plot = Plot { title: study.title, x: study.x, y: study.y, lines: lines.collect() };
    replace_own(&plot_path, sealed(&plot.to_svg(), MARKUP))?;
    replace_own(&table_path, table(labelled()).expect("writing to memory cannot fail"))?;

    let outcomes: Vec<String> =
        curves.iter().zip(&results).map(|(curve, points)| outcome(curve, points, study)).collect();
    let rows = columns(
        curves
            .iter()
            .zip(&outcomes)
            .map(|(curve, outcome)| (curve.label.as_str(), outcome.as_str())),
    );
    let (title, measure, plot, table) =
        (study.title, study.y.label, plot_path.to_string_lossy(), table_path.to_string_lossy());
    let text = format!(
        "{title}\n{measure}; runs for each curve: {runs}\n\n{rows}\nWrote {plot} and {table}."
    );
    Ok(Report { text, json: json!({ "plot": plot, "table": table, "runs": runs }) })
}

fn table<'a>(curves: impl Iterator<Item = (&'a str, &'a Vec<Point>)>) -> csv::Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(STUDY_HEADER.split(','))?;
    for (label, points) in curves {
        points.iter().try_for_each(|point| {
            table.serialize((label, point.x, point.mean, point.standard_error, point.diverged))
        })?;
    }
    Ok(table.into_inner().map_err(|failure| failure.into_error())?)
}

/// A sweep's least value, or a history's last.
fn outcome(curve: &Curve, points: &[Point], study: &Study) -> String {
    let mut measured = points.iter().filter_map(|point| Some((point.x, point.mean?)));
    let (word, point) = match curve.is_sweep() {
        true => ("least", measured.min_by(|a, b| a.1.total_cmp(&b.1))),
        false => ("last", measured.next_back()),
    };
    let found =
        point.map(|(x, y)| format!("{word} {} at {} {x}", figure(y), study.x.label.to_lowercase()));
    let diverged = points
        .iter()
        .find(|point| point.mean.is_none())
        .map(|point| format!("diverges at {}", point.x));
    found.into_iter().chain(diverged).collect::<Vec<_>>().join("; ")
}
