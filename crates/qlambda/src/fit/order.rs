//! Puts a log's rows in order, and finds which follows which.

use chrono::{DateTime, NaiveDateTime};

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
    if gamma > 0.0 {
        table.refuse_other_endings(&options.features)?;
    }
    ensure!(
        shows_endings || gamma == 0.0,
        "{source} does not show where episodes end; add a column `terminated`, `truncated` or `episode`, or set gamma = 0 if each row stands alone"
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
            (Ending::Continuing | Ending::LifeLost, false) => {
                links.push(Link { row, next_row: following, ending })
            }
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
    let numbers = cells.clone().into_numbers();
    let times = match cells {
        // Ranks, since long counts and nanoseconds would run together as floats.
        Cells::Text(indices, words)
            if numbers.is_err() || words.iter().all(|word| word.parse::<i128>().is_ok()) =>
        {
            let instants: Vec<_> = words.iter().map(|word| instant(word)).collect();
            let mut sorted = instants.clone();
            sorted.sort_unstable();
            let rank = |(row, &word): (usize, &u32)| match instants[word as usize] {
                None => Err(table.error(
                    row,
                    name,
                    format_args!(
                        "`{}` is neither a number nor a time such as 2024-01-31 08:00",
                        cells.text(row)
                    ),
                )),
                own => Ok(sorted.partition_point(|&other| other < own) as f64),
            };
            indices.iter().enumerate().map(rank).collect::<Result<_>>()?
        }
        _ => numbers.map_err(|(row, problem)| table.error(row, name, problem))?,
    };
    times
        .iter()
        .enumerate()
        .try_for_each(|(row, &time)| table.require_finite(row, name, time).map(drop))?;
    Ok(times)
}

/// A count, or a time in nanoseconds. The year must lead, since 01/02/2024 could be either of two days.
fn instant(word: &str) -> Option<i128> {
    const FORMATS: [&str; 4] =
        ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d %I:%M:%S%.f %p", "%Y-%m-%d %I:%M %p"];
    if let Ok(count) = word.parse() {
        return Some(count);
    }
    let word = Some(word.replace('T', " ")).filter(|word| word.find('-') == Some(4))?;
    let with_offset = |format| DateTime::parse_from_str(&word, &format!("{format} %#z")).ok();
    // A day or a month stands for its first minute.
    let as_utc = |format| {
        let read = |rest| NaiveDateTime::parse_from_str(&format!("{word}{rest}"), format).ok();
        ["", " 0:00", "-1 0:00"]
            .into_iter()
            .find_map(read)
            .map(|time| time.and_utc().fixed_offset())
    };
    let time =
        FORMATS.into_iter().find_map(|format| with_offset(format).or_else(|| as_utc(format)))?;
    Some(i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()))
}

#[cfg(test)]
mod tests {
    use super::instant;

    #[test]
    fn times_are_ordered_as_they_happened() {
        let times = [
            "2024-01",
            "2024-01-5",
            "2024-01-31 8:00",
            "2024-01-31T12:00:00+03:00",
            "2024-01-31 10:00:00.25",
            "2024-01-31T10:00:00.5Z",
            "2024-01-31 1:00 PM",
        ]
        .map(|time| instant(time).expect(time));
        assert!(times.is_sorted_by(|a, b| a < b));
        assert_eq!(["01-02-2024", "01/02/2024", ""].map(instant), [None; 3]);
    }
}
