//! Puts a log's rows in order, and finds which follows which.

use super::FitOptions;
use crate::{
    Cells, DataTable, Ending, Labels, Result,
    error::{ensure, invalid},
};

/// A row of the table that is a transition.
pub(super) struct Link {
    pub row: usize,
    /// The row that holds the next observation in its features, unless it has twins of its own.
    pub next_row: Option<usize>,
    pub ending: Ending,
}

/// The transitions, episode after episode and each in its order.
pub(super) fn links(
    table: &DataTable,
    options: &FitOptions,
    has_twins: bool,
    gamma: f64,
) -> Result<Vec<Link>> {
    let (terminated, truncated, source) =
        (table.flags("terminated")?, table.flags("truncated")?, table.source());
    let shows_endings = terminated.is_some() || truncated.is_some() || table.has("episode");
    let hint = if table.has("done") { " (`done` could mean either of the first two)" } else { "" };
    ensure!(
        shows_endings || gamma == 0.0,
        "{source} does not show where episodes end; add a column `terminated`, `truncated` or `episode`{hint}, or set gamma = 0 if each row stands alone"
    );
    let mut episodes = vec![0; table.rows()];
    if table.has("episode") {
        [episodes] = Labels::of([table.column("episode")?.clone()])
            .map_err(|problem| invalid!("{source}, column `episode`: {problem}"))?
            .1;
    }
    if let Some(row) = episodes.iter().position(|&episode| episode == Labels::MISSING) {
        return Err(table.error(row, "episode", "the value is missing"));
    }
    let times = options.order_by.as_deref().map(|name| times(table, name)).transpose()?;
    let mut order: Vec<usize> = (0..table.rows()).collect();
    order.sort_by(|&a, &b| {
        episodes[a]
            .cmp(&episodes[b])
            .then_with(|| times.as_ref().map_or(a.cmp(&b), |times| times[a].total_cmp(&times[b])))
    });

    let is_set =
        |flags: &Option<Vec<bool>>, row: usize| flags.as_ref().is_some_and(|flags| flags[row]);
    let mut links: Vec<Link> = Vec::new();
    for (place, &row) in order.iter().enumerate() {
        let following =
            order.get(place + 1).copied().filter(|&next| episodes[next] == episodes[row]);
        let ending = Ending::from_flags(
            is_set(&terminated, row) || gamma == 0.0 && !has_twins && !table.has("episode"),
            is_set(&truncated, row) || following.is_none(),
        );
        match (ending, has_twins) {
            (Ending::Terminated, _) | (_, true) => links.push(Link { row, next_row: None, ending }),
            (Ending::Continuing, false) => links.push(Link { row, next_row: following, ending }),
            (Ending::Truncated, false) => {
                // With no discount, a row needs no next state to be learned from.
                if gamma == 0.0 && !table.column("action")?.text(row).is_empty() {
                    links.push(Link { row, next_row: None, ending: Ending::Terminated });
                } else if let Some(before) =
                    links.last_mut().filter(|before| before.next_row == Some(row))
                {
                    before.ending = Ending::Truncated;
                }
            }
        }
    }
    Ok(links)
}

/// Numbers that order the rows as the column does.
fn times(table: &DataTable, name: &str) -> Result<Vec<f64>> {
    let cells = table.column(name)?;
    let times = match cells {
        Cells::Text(indices, words)
            if cells.clone().into_numbers().is_err()
                || words.iter().all(|word| word.bytes().all(|byte| byte.is_ascii_digit())) =>
        {
            // Only these sort in time as they sort as text. 01/02/2024 could be either of two days.
            let is_iso = |word: &str| {
                word.len() >= 7
                    && word.bytes().take(7).enumerate().all(|(at, byte)| {
                        if at == 4 { byte == b'-' } else { byte.is_ascii_digit() }
                    })
            };
            let is_count =
                |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
            if let Some(row) = indices.iter().position(|&word| {
                !is_iso(&words[word as usize]) && !is_count(&words[word as usize])
            }) {
                return Err(table.error(
                    row,
                    name,
                    format_args!(
                        "`{}` is neither a number nor a time such as 2024-01-31 08:00",
                        cells.text(row)
                    ),
                ));
            }
            let key =
                |word: &str| (if is_count(word) { word.len() } else { 0 }, word.replace('T', " "));
            let mut sorted: Vec<_> = words.iter().map(|word| key(word)).collect();
            sorted.sort_unstable();
            indices
                .iter()
                .map(|&word| {
                    sorted.partition_point(|other| *other < key(&words[word as usize])) as f64
                })
                .collect()
        }
        _ => cells
            .clone()
            .into_numbers()
            .map_err(|(row, problem)| table.error(row, name, problem))?,
    };
    times
        .iter()
        .enumerate()
        .try_for_each(|(row, &time)| table.require_finite(row, name, time).map(drop))?;
    Ok(times)
}
