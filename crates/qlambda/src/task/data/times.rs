//! Dates and times as text, and the column that orders a log's rows.

use std::collections::BTreeSet;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};

use crate::{Cells, DataTable, Result};

/// Numbers that order the rows as the column does.
pub(crate) fn times(table: &DataTable, name: &str) -> Result<Vec<f64>> {
    let cells = table.column(name)?;
    let numbers = table.numbers(name);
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
                time => Ok(sorted.partition_point(|&other| other < time) as f64),
            };
            indices.iter().enumerate().map(rank).collect::<Result<_>>()?
        }
        _ => {
            let numbers = numbers?;
            if let Some(row) = cells.find_version().or(may_be_dates(&numbers).then_some(0)) {
                let problem = format_args!(
                    "`{}` may be a decimal number, a date or a version, which are ordered differently; write whole numbers, or times such as 2024-01",
                    cells.text(row)
                );
                return Err(table.error(row, name, problem));
            }
            numbers
        }
    };
    times
        .iter()
        .enumerate()
        .try_for_each(|(row, &time)| table.require_finite(row, name, time).map(drop))?;
    Ok(times)
}

/// Whether all numbers look like 03.2024, 31.01 or 2024.9, in a way that would misorder them.
fn may_be_dates(numbers: &[f64]) -> bool {
    // The distinct whole parts, and the distinct decimals as whole numbers of `unit`ths.
    let parts = |unit: f64| -> Option<(BTreeSet<i64>, BTreeSet<i64>)> {
        let split = |number: &f64| {
            let decimals = number.fract() * unit;
            ((decimals - decimals.round()).abs() < 0.02 && decimals > 0.5)
                .then_some((*number as i64, decimals.round() as i64))
        };
        numbers.iter().map(split).collect()
    };
    let within =
        |set: &BTreeSet<i64>, low, high| set.iter().all(|number| (low..=high).contains(number));
    let is_small_first = |(wholes, decimals): &(BTreeSet<i64>, BTreeSet<i64>)| {
        let is_run = decimals.iter().zip(decimals.iter().skip(1)).all(|(a, b)| a + 1 == *b);
        within(wholes, 1, 53) && wholes.len() > 1 && (2..=50).contains(&decimals.len()) && is_run
    };
    let is_unpadded = |(years, decimals): &(BTreeSet<i64>, BTreeSet<i64>)| {
        within(years, 1900, 2100)
            && decimals.iter().all(|number| number % 10 == 0 || (11..=53).contains(number))
            && decimals.contains(&11)
            && decimals.contains(&90)
    };
    parts(1e4).is_some_and(|split| is_small_first(&split) && within(&split.1, 1900, 2100))
        || parts(1e2).is_some_and(|split| is_small_first(&split) || is_unpadded(&split))
}

/// A date alone for a midnight.
pub(super) fn time_text(time: NaiveDateTime) -> String {
    if time.time() == NaiveTime::MIN { time.date().to_string() } else { time.to_string() }
}

/// The days since 1970 of a date or a time.
pub(super) fn days(word: &str) -> Option<f64> {
    instant(word)
        .filter(|_| word.parse::<f64>().is_err())
        .map(|nanoseconds| nanoseconds as f64 / 864e11)
}

/// Whether a word begins with a date that ends in its year, such as 01/02/2024 or 1 Feb 2024.
pub(super) fn is_year_last(word: &str) -> bool {
    let word = word.replace(['/', '.', '-', ','], " ");
    ["%d %m %Y", "%m %d %Y", "%d %B %Y", "%B %d %Y"].into_iter().any(|format| {
        NaiveDate::parse_and_remainder(&word, format)
            .is_ok_and(|(date, _)| (1900..=2100).contains(&date.year()))
    }) && word.split_whitespace().count() >= 3
}

/// A count, or a time in nanoseconds. The year must lead, since 01/02/2024 could be either of two days.
fn instant(word: &str) -> Option<i128> {
    const FORMATS: [&str; 4] =
        ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d %I:%M:%S%.f %p", "%Y-%m-%d %I:%M %p"];
    if let Ok(count) = word.parse() {
        return Some(count);
    }
    let mark = word.chars().nth(4).filter(|_| word.find(['-', '/', '.']) == Some(4))?;
    let word = word.replace('T', " ").replacen(mark, "-", 2);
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
            "2024/01/20",
            "2024.1.21",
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
