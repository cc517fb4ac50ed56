//! An explanation as one HTML page.

use maud::{Markup, html};
use qlambda::{ActionMap, Explanation};

use crate::{
    page::page,
    plot::{COLOURS, colour},
};

/// In the picture's own units.
const WIDTH: f64 = 480.0;
const MARGIN: f64 = 110.0;
const MAX_LABEL: usize = 16;

/// A page with no scripts, which loads nothing.
pub fn explanation_page(explanation: &Explanation, title: &str) -> String {
    let body = html! {
        header {
            p.brand { "qlambda explain" }
            h1 { (title) }
            p.verdict { (explanation.headline()) }
        }
        h3 { "Rules" }
        div.scroll { table.shares {
            thead { tr { th { "The first that holds" } th.number { "Agrees" } th colspan="2" { "Share of the states" } } }
            @for rule in &explanation.rules {
                tr { td { (rule.text) } td.number { (Explanation::percent(rule.agreement)) } (bar(rule.share)) }
            }
        } }
        @if explanation.chief_features().next().is_some() {
            h3 { "What matters" }
            div.scroll { table.shares {
                @for (name, share) in explanation.chief_features() { tr { td { (name) } (bar(share)) } }
            } }
            h3 { "What the policy chooses" }
            p.aside { "Each cell has the commonest choice among its states. An empty one has no state." }
            div.plots { @for map in &explanation.maps { (picture(map)) } }
        }
        @if let Some(departures) = &explanation.departures {
            h3 { "Where it departs from the log" }
            @if departures.is_empty() { p { "In no large region." } }
            div.scroll { table.shares {
                @for departure in departures { tr { td { (departure.text) } (bar(departure.share)) } }
            } }
        }
    };
    page(title, body)
}

fn bar(share: f64) -> Markup {
    html! { td.number { (Explanation::percent(share)) } td.bar { div style={ "width:" (Explanation::percent(share)) } {} } }
}

fn picture(map: &ActionMap) -> Markup {
    let fill = |index: usize| {
        if map.legend.len() <= COLOURS.len() {
            let plotters::style::RGBColor(red, green, blue) = colour(index);
            format!("#{red:02x}{green:02x}{blue:02x}")
        } else {
            format!("#{:x}", colorous::VIRIDIS.eval_rational(index, map.legend.len()))
        }
    };
    let ((across, columns), up) = (&map.axes[0], map.axes.get(1));
    let rows = map.cells.len() / columns.len();
    let (width, height) = (WIDTH / columns.len() as f64, f64::min(48.0, 0.8 * WIDTH / rows as f64));
    let bottom = 20.0 + height * rows as f64;
    let (x, y) = (|column: f64| MARGIN + width * column, |row: f64| bottom - height * row);
    let short = |label: &str| match label.char_indices().nth(MAX_LABEL) {
        Some((end, _)) => format!("{}…", &label[..end]),
        None => label.into(),
    };
    html! { figure {
        svg viewBox={ "0 0 " (MARGIN + WIDTH) " " (bottom + MARGIN) } font-size="11" role="img" aria-label={ (map.action) " by " (across) } {
            @for (cell, action) in map.cells.iter().enumerate() {
                @if let Some(action) = *action {
                    rect x=(x((cell % columns.len()) as f64)) y=(y((cell / columns.len() + 1) as f64)) width=(width - 1.0) height=(height - 1.0) fill=(fill(action)) {
                        title { (map.action) " = " (map.legend[action]) }
                    }
                }
            }
            @for (column, label) in columns.iter().enumerate() {
                text text-anchor="end" transform={ "translate(" (x(column as f64 + 0.5) + 3.0) " " (bottom + 10.0) ") rotate(-50)" } { (short(label)) }
            }
            text x=(MARGIN + WIDTH / 2.0) y=(bottom + MARGIN - 22.0) text-anchor="middle" font-size="14" { (across) }
            @if let Some((name, labels)) = up {
                text x="0" y="12" font-size="14" { (name) }
                @for (row, label) in labels.iter().enumerate() {
                    text x=(MARGIN - 6.0) y=(y(row as f64 + 0.5) + 4.0) text-anchor="end" { (short(label)) }
                }
            }
        }
        figcaption.legend {
            span.aside { (map.action) }
            @for (index, name) in map.legend.iter().enumerate() { span.variant style={ "--own:" (fill(index)) } { (name) } }
        }
    } }
}
