//! Puts a log's rows in order, and finds which follows which.

use crate::{DataTable, Ending, Result, base::error::ensure, task::data::times};

/// A row of the table that is a transition.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub row: usize,
    pub next: Next,
    pub ending: Ending,
}

/// Where a transition's next observation is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    /// In the features of this row.
    Row(usize),
    /// In its own `next_` columns.
    Twins,
    /// Nowhere: the record ends, though the episode went on.
    Censored,
}

/// The transitions, episode after episode and each in its order.
pub(super) fn links(
    table: &DataTable,
    features: &[String],
    order_by: Option<&str>,
    has_twins: bool,
    gamma: f64,
) -> Result<Vec<Link>> {
    let (terminated, truncated, source) =
        (table.flags("terminated")?, table.flags("truncated")?, table.source());
    let episodes = table.episodes()?;
    let order = order(table, &episodes, order_by)?;
    let twins =
        features.iter().filter(|_| has_twins).map(|name| table.column(&format!("next_{name}")));
    let (twins, actions) = (twins.collect::<Result<Vec<_>>>()?, table.column("action")?);

    let is_set =
        |flags: &Option<Vec<bool>>, row: usize| flags.as_ref().is_some_and(|flags| flags[row]);
    let (mut links, stands_alone) =
        (Vec::new(), gamma == 0.0 && !has_twins && !table.has("episode"));
    for (place, &row) in order.iter().enumerate() {
        let following =
            order.get(place + 1).copied().filter(|&next| episodes[next] == episodes[row]);
        let ending = Ending::from_flags(
            is_set(&terminated, row) || stands_alone,
            is_set(&truncated, row) || following.is_none(),
        );
        let is_last = ending == Ending::Truncated && twins.iter().all(|twin| twin.is_missing(row));
        let (next, ending) = match following {
            // Nothing follows a termination, so its next state may be left empty.
            _ if ending == Ending::Terminated => (Next::Row(row), ending),
            // With no discount, a row needs no next state to be learned from.
            _ if is_last && gamma == 0.0 && !actions.is_missing(row) => {
                (Next::Row(row), Ending::Terminated)
            }
            _ if is_last => (Next::Censored, ending),
            Some(next) if !has_twins => (Next::Row(next), ending),
            _ => (Next::Twins, ending),
        };
        links.push(Link { row, next, ending });
    }
    if gamma > 0.0 {
        let shows_endings = terminated.is_some() || truncated.is_some() || table.has("episode");
        // With twins, a row holds its own next state wherever the record was cut.
        let going_on = links
            .windows(2)
            .filter(|pair| pair[0].ending == Ending::Continuing && !(has_twins && shows_endings));
        table.refuse_other_endings(features, going_on.map(|pair| (pair[0].row, pair[1].row)))?;
        ensure!(
            shows_endings,
            "{source} does not show where episodes end; add a column `terminated`, `truncated` or `episode`, or set gamma = 0 if each row stands alone"
        );
    }
    Ok(links)
}

/// The rows by episode, and within each by the column `order_by` or as they stand.
fn order(table: &DataTable, episodes: &[u32], order_by: Option<&str>) -> Result<Vec<usize>> {
    let mut order: Vec<usize> = (0..table.rows()).collect();
    order.sort_by_key(|&row| episodes[row]);
    let Some(name) = order_by else { return Ok(order) };
    let times = times(table, name)?;
    for rows in order.chunk_by_mut(|&a, &b| episodes[a] == episodes[b]) {
        // The file's order settles ties only where it agrees with the column.
        if !rows.is_sorted_by_key(|&row| times[row]) {
            rows.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
            if let Some(tie) = rows.windows(2).find(|pair| times[pair[0]] == times[pair[1]]) {
                let problem = format_args!(
                    "`{}` comes twice in one episode, so the order is unknown; give a finer time, or a column `episode` that tells the rows apart",
                    table.column(name)?.text(tie[1])
                );
                return Err(table.error(tie[1], name, problem));
            }
        }
    }
    Ok(order)
}
