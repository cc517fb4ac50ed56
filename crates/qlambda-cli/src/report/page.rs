//! A comparison as one HTML page.

use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::{
    comparison::{Comparison, FEATURED, FEW_RUNS, Ranking, Row, Task, differing_keys},
    curves::Against,
    diagnostics,
    runs::Status,
};
use crate::{
    output::{counted, figure},
    page::page,
    plot::{Axis, colour},
};

impl Comparison {
    pub fn to_html(&self) -> String {
        let runs = self.runs().count();
        let title = match &self.tasks[..] {
            tasks if tasks.len() <= 3 => tasks.iter().map(|task| &task.name).join(", "),
            tasks => counted(tasks.len(), "environment"),
        };
        let body = html! {
            (self.header(&title, runs))
            (self.failure_list())
            @if let Some(overall) = &self.overall {
                section #overall {
                    h2 { "All environments" }
                    (scores(overall, None, "In each environment, the worst run counts as 0 and the best as 1."))
                    (chances(overall))
                }
            }
            @for (index, task) in self.tasks.iter().enumerate() {
                section id={ "env-" (index) } {
                    @if self.tasks.len() > 1 { h2 { (task.name) } }
                    (task_section(task, self.target_return, runs))
                }
            }
            (method())
        };
        page(&title, body)
    }

    fn header(&self, title: &str, runs: usize) -> Markup {
        let rows = || self.tasks.iter().flat_map(|task| &task.ranking.rows);
        let variants = rows().map(|row| &row.variant).unique().count();
        let unfinished = self.runs().filter(|run| run.status == Status::Unfinished).count();
        html! {
            header {
                p.brand { "qlambda report" }
                h1 { (title) }
                p.aside {
                    (counted(variants, "variant")) ", " (counted(runs, "run")) "."
                    @if unfinished > 0 {
                        " " (unfinished) " unfinished, each scored by its latest evaluation."
                    }
                    @if rows().any(|row| row.runs < FEW_RUNS) {
                        " With fewer than " (FEW_RUNS) " runs of a variant, its intervals are too narrow to trust."
                    }
                }
                @if self.tasks.len() > 1 {
                    nav {
                        @if self.overall.is_some() { a href="#overall" { "All environments" } }
                        @for (index, task) in self.tasks.iter().enumerate() {
                            a href={ "#env-" (index) } { (task.name) }
                        }
                    }
                }
            }
        }
    }

    fn failure_list(&self) -> Markup {
        let failures = self.failures().collect_vec();
        html! {
            @if !failures.is_empty() {
                details.failures open[failures.len() <= 5] {
                    summary { (counted(failures.len(), "run")) " failed" }
                    @for (run, cause) in failures {
                        p { code { (run.folder.display()) } br; (cause.chars().take(1000).collect::<String>()) }
                    }
                }
            }
        }
    }
}

fn task_section(task: &Task, target: Option<f64>, runs_on_page: usize) -> Markup {
    let plots = Against::BOTH.into_iter().filter_map(|against| task.curves(against)).collect_vec();
    let groups = task.ranking.rows.iter().zip(&task.groups);
    html! {
        (scores(&task.ranking, target, "Each dot is one run."))
        @for (row, _) in &task.confirmations { p.verdict { (task.verdict(row)) } }
        @if !plots.is_empty() {
            h3 { "Learning curves" }
            p.legend { @for row in task.ranking.featured() { (name(row)) } }
            .plots { @for plot in plots { figure { (PreEscaped(plot.to_bare_svg())) } } }
        }
        (chances(&task.ranking))
        (settings(task))
        h3 { "Runs" }
        @for (row, runs) in groups {
            details {
                summary { (name(row)) " " span.aside { (counted(runs.len(), "run")) } }
                .scroll { (diagnostics::table(runs, runs_on_page)) }
            }
        }
        @for (row, runs) in &task.confirmations {
            details {
                summary { (name(row)) " " span.aside { (counted(runs.len(), "fresh seed")) } }
                .scroll { (diagnostics::table(runs, runs_on_page)) }
            }
        }
    }
}

fn ink(row: &Row) -> Option<String> {
    let RGBColor(red, green, blue) = colour(row.colour?);
    Some(format!("--own:#{red:02x}{green:02x}{blue:02x}"))
}

fn name(row: &Row) -> Markup {
    html! { span.variant style=[ink(row)] { (row.variant) } }
}

fn scores(ranking: &Ranking, target: Option<f64>, remark: &str) -> Markup {
    let all = || ranking.rows.iter().flat_map(|row| row.scores.iter().flatten()).copied();
    let axis = Axis::around("", all(), 0.0);
    let at = |score: f64| format!("{:.1}%", 100.0 * axis.share(score));
    html! {
        h3 { "Final scores" }
        p.aside { "The interquartile mean (IQM), with its 95% interval. " (remark) }
        table.scores {
            thead { tr {
                th.number {} th { "Variant" } th.number { "IQM" } th.number { "95% interval" } th.number { "Runs" }
                th.strip { @if all().next().is_some() {
                    span { (figure(axis.range().start)) } span { (figure(axis.range().end)) }
                } }
            } }
            tbody { @for (rank, row) in ranking.rows.iter().enumerate() { tr style=[ink(row)] {
                td.number.aside { (rank + 1) }
                td { (name(row)) @for remark in row.remarks(target) {
                    " " span.tag.bad[remark.ends_with("failed")] { (remark) }
                } }
                td.number { strong { (row.iqm_text()) } }
                td.number { (row.interval_text()) }
                td.number { (row.runs) }
                td.strip { @if let Some(iqm) = row.iqm { svg {
                    line.range x1=(at(iqm.low)) x2=(at(iqm.high)) y1="11" y2="11" {}
                    @for &score in row.scores.iter().flatten() { circle cx=(at(score)) cy="11" r="2.5" {} }
                    line x1=(at(iqm.value)) x2=(at(iqm.value)) y1="1" y2="21" {}
                } } }
            } } }
        }
    }
}

fn chances(ranking: &Ranking) -> Markup {
    let rows = ranking.featured();
    html! {
        @if rows.len() > 1 {
            h3 { "Probability of improvement" }
            p.aside { "The chance that a run of the row's variant beats one of the column's. Bold: its 95% interval leaves out 50%." }
            .scroll { table.chances {
                thead { tr { th {} @for (rank, row) in rows.iter().enumerate() {
                    th title=(row.variant) { span.variant style=[ink(row)] { (rank + 1) } }
                } } }
                tbody { @for (rank, row) in rows.iter().enumerate() { tr {
                    th { span.aside { (rank + 1) " " } (name(row)) }
                    @for other in 0..rows.len() {
                        @if let Some(chance) = ranking.chance(rank, other) {
                            td.wins[chance.value > 0.5].sure[chance.low > 0.5 || chance.high < 0.5]
                                style=(format!("--lean:{:.0}%", 70.0 * (chance.value - 0.5).abs())) {
                                (format!("{:.0}%", 100.0 * chance.value))
                                small { (format!("{:.0}–{:.0}", 100.0 * chance.low, 100.0 * chance.high)) }
                            }
                        } @else { td {} }
                    }
                } } }
            } }
        }
    }
}

fn settings(task: &Task) -> Markup {
    let variants = task.groups.iter().map(|runs| &runs[0].description).collect_vec();
    let differing = differing_keys(&variants);
    let shared =
        variants.first().into_iter().copied().flatten().filter(|(key, _)| !differing.contains(key));
    html! {
        h3 { "Settings" }
        @if !differing.is_empty() {
            details open[differing.len() <= 10] {
                summary { "Those that differ " span.aside { (differing.len()) } }
                .scroll { table.settings {
                    thead { tr { th {} @for row in &task.ranking.rows {
                        th { (name(row)) }
                    } } }
                    tbody { @for key in &differing { tr {
                        th { code { (key) } }
                        @for variant in &variants { td { (variant.get(*key).map_or("–", String::as_str)) } }
                    } } }
                } }
            }
        }
        details {
            summary { "Those that all share " span.aside { (shared.clone().count()) } }
            p.shared { @for (key, value) in shared { code { (key) " = " (value) } } }
        }
    }
}

fn method() -> Markup {
    html! {
        footer {
            h3 { "Method" }
            p {
                "A run's score is the mean return of its final weights, played greedily on episodes that it never trained on. "
                "The IQM is the mean of the middle half of the scores. Intervals are percentile bootstraps over runs, drawn within each environment (Agarwal et al., 2021). "
                "A failed run has no score: it loses every comparison, and variants are ranked by their share of failures before their IQM. "
                "A capped score counts episodes that were stopped before their end: it ranks below whole scores, and is not compared with them. "
                "Curves show the IQM and its interval at each point, for the best " (FEATURED) " variants. "
                "Made with qlambda " (env!("CARGO_PKG_VERSION")) "."
            }
        }
    }
}
