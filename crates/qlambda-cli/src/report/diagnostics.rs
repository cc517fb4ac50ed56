//! The page's table of single runs, with a small curve for each of their figures.

use indicatif::HumanCount;
use itertools::Itertools;
use maud::{Markup, html};
use qlambda::Series;

use super::runs::{Run, Status};
use crate::{output::figure, plot::Axis};

/// The points of all small curves together, which bounds the page's size.
const POINTS_ON_PAGE: usize = 400_000;

const COLUMNS: [(&str, &[&str]); 5] = [
    ("Value", &["value"]),
    ("Predicted, earned", &["predicted_return", "earned_return"]),
    ("TD error", &["td_error"]),
    ("Loss", &["loss"]),
    ("Gradient norm", &["gradient_norm"]),
];

pub fn table(runs: &[Run], runs_on_page: usize) -> Markup {
    let points = (POINTS_ON_PAGE / 7 / runs_on_page).clamp(4, 60);
    html! {
        table.runs {
            thead { tr {
                th.number { "Seed" } th.number { "Score" } th.number { "Steps" } th.number { "Seconds" }
                th { "Training return" }
                @for (title, _) in COLUMNS { th { (title) } }
            } }
            tbody { @for run in runs { (row(run, points)) } }
        }
    }
}

fn row(run: &Run, points: usize) -> Markup {
    let history = &run.history;
    html! {
        tr title=(run.folder.display()) {
            td.number { (run.seed) }
            td.number {
                (run.score.map(figure).unwrap_or_default())
                @if run.capped { " " span.tag { "capped" } }
                @match run.status {
                    Status::Finished => {},
                    Status::Unfinished => { " " span.tag { "unfinished" } },
                    Status::Failed(_) => span.tag.bad { "failed" },
                }
            }
            td.number { (HumanCount(run.steps)) }
            td.number { (history.seconds.last().map_or("–".into(), |last| format!("{:.1}", last.1))) }
            (cell(&[&history.episodes], points))
            @for (_, names) in COLUMNS {
                (cell(&names.iter().filter_map(|&name| history.diagnostics.get(name)).collect_vec(), points))
            }
        }
    }
}

/// The curves on one scale, and the value at which each ends.
fn cell(series: &[&Series], most_points: usize) -> Markup {
    let thinned = |series: &&Series| {
        let points = series.points();
        let mean = |part: &[(f64, f64)]| {
            let (x, y) =
                part.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
            (x / part.len() as f64, y / part.len() as f64)
        };
        points.chunks(points.len().div_ceil(most_points).max(1)).map(mean).collect_vec()
    };
    let lines = series.iter().map(thinned).filter(|line| !line.is_empty()).collect_vec();
    let x = Axis::around("", lines.iter().flatten().map(|point| point.0), 0.0);
    let y = Axis::around("", lines.iter().flatten().map(|point| point.1), 0.05);
    let place = |&(step, value): &(f64, f64)| {
        format!("{:.0},{:.0}", 288.0 * x.share(step), 72.0 * (1.0 - y.share(value)))
    };
    html! {
        td {
            @if !lines.is_empty() {
                svg viewBox="0 0 288 72" {
                    @for line in &lines { polyline points=(line.iter().map(place).join(" ")) {} }
                }
                (lines.iter().map(|line| figure(line[line.len() - 1].1)).join(", "))
            }
        }
    }
}
