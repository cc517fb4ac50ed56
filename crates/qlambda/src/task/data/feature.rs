//! One column of a state, and the numbers that stand for each of its cells.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::{
    Cells, DataTable, Labels,
    spelling::{is_missing, is_placeholder},
    times::{days, is_year_last},
};
use crate::Result;

/// In turns a day. Three waves tell the days of a week apart, two follow the seasons, and the last two the hours.
const FREQUENCIES: [f64; 7] =
    [1.0 / 7.0, 2.0 / 7.0, 3.0 / 7.0, 1.0 / 365.25, 2.0 / 365.25, 1.0, 2.0];
const WAVES_OF_DAYS: usize = 5;
/// A shorter log cannot tell a season from a trend.
const DAYS_WITH_SEASONS: f64 = 365.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Feature {
    pub name: String,
    /// `None` for a number or a date.
    pub categories: Option<Labels>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dates: Option<Dates>,
    /// With none, a cell that is missing or new is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gaps: Option<Gaps>,
    /// Whether a category is its [`index`](Self::index), whatever the schema does with others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_indexed: bool,
}

/// A date is its days since `first`, held to the range of the log, and then a cosine and a sine for each frequency.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dates {
    /// In days since 1970.
    pub first: f64,
    pub last: f64,
    /// In radians a day. Those below a whole turn are of the day alone, whatever the hour.
    pub frequencies: Vec<f64>,
}

/// What stands in for a cell that is missing, or for a category that is new.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gaps {
    /// The median, or the index of the commonest category.
    pub usual: f64,
    /// Each category's share of the log, which takes the place of a one-hot code.
    pub shares: Vec<f32>,
    /// Whether the log had missing cells, so that a last number is 1 for those.
    pub is_flagged: bool,
}

/// What a cell holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    /// A number, the days of a date, or the index of a category.
    Known(f64),
    Missing,
    New,
}

impl Dates {
    /// The time within the log's first cycle of this many `days` that has the waves in `slot`, if they follow such a cycle.
    pub fn within_cycle(&self, slot: &[f32], days: f64) -> Option<f64> {
        let wave =
            self.frequencies.iter().position(|frequency| (frequency * days - TAU).abs() < 1e-9)?;
        let angle = libm::atan2(slot[2 + 2 * wave].into(), slot[1 + 2 * wave].into());
        Some(self.first + (angle / TAU * days).rem_euclid(days))
    }
}

impl Feature {
    pub fn new(name: impl Into<String>, categories: Option<Labels>) -> Self {
        Self { name: name.into(), categories, ..Self::default() }
    }

    /// A feature of dates, if most of the words in `cells` are. The others are then mistakes, and so
    /// are dates that end in the year: as categories, they would silently mean something else.
    pub fn of_dates(name: &str, cells: &Cells) -> Option<Self> {
        let Cells::Text(_, words) = cells else { return None };
        let words = words.iter().filter(|word| !is_missing(word) && !is_placeholder(word));
        let all = Vec::from_iter(words.clone().filter_map(|word| days(word)));
        let misspelt = words.clone().filter(|word| is_year_last(word)).count();
        if 2 * (all.len() + misspelt) <= words.count() {
            return None;
        }
        let [first, last] =
            [f64::min, f64::max].map(|pick| all.iter().copied().reduce(pick).unwrap_or_default());
        let (first, last, has_times) =
            (first.floor(), last, all.iter().any(|day| day.fract() != 0.0));
        let frequencies =
            FREQUENCIES.iter().take(if has_times { FREQUENCIES.len() } else { WAVES_OF_DAYS });
        let frequencies =
            frequencies.filter(|&&turns| turns > 0.1 || last - first >= DAYS_WITH_SEASONS);
        let dates =
            Dates { first, last, frequencies: frequencies.map(|turns| TAU * turns).collect() };
        Some(Self { dates: Some(dates), ..Self::new(name, None) })
    }

    /// Learns from its column in a log what stands in for a gap.
    pub fn with_gaps(mut self, table: &DataTable) -> Result<Self> {
        let readings = self.read(table, &self.name)?;
        let known = readings.iter().filter_map(|reading| {
            if let Reading::Known(number) = reading { Some(*number) } else { None }
        });
        let mut known = Vec::from_iter(known);
        if known.is_empty() {
            return Err(table.error(0, &self.name, "all its values are missing"));
        }
        let (mut shares, count) =
            (vec![0.0; self.categories.as_ref().map_or(0, Labels::count)], known.len());
        known
            .iter()
            .filter(|_| self.categories.is_some())
            .for_each(|&index| shares[index as usize] += 1.0);
        let commonest = (0..shares.len()).max_by(|&a, &b| f64::total_cmp(&shares[a], &shares[b]));
        let usual = commonest.map_or_else(
            || *known.select_nth_unstable_by(count / 2, f64::total_cmp).1,
            |index| index as f64,
        );
        let shares = shares.into_iter().map(|share| (share / count as f64) as f32).collect();
        self.gaps = Some(Gaps { usual, shares, is_flagged: readings.contains(&Reading::Missing) });
        Ok(self)
    }

    pub fn is_flagged(&self) -> bool {
        self.gaps.as_ref().is_some_and(|gaps| gaps.is_flagged)
    }

    /// A category's index. Two more follow: for a gap that the log had too, and for anything new.
    pub fn index(&self, reading: Reading) -> usize {
        let count = self.categories.as_ref().map_or(0, Labels::count);
        match reading {
            Reading::Known(index) => index as usize,
            Reading::Missing if self.is_flagged() => count,
            _ => count + 1,
        }
    }

    pub fn width(&self, one_hot: bool) -> usize {
        let own = self
            .categories
            .as_ref()
            .filter(|_| one_hot && !self.is_indexed)
            .map_or(1, Labels::count);
        own + self.dates.as_ref().map_or(0, |dates| 2 * dates.frequencies.len())
            + usize::from(self.is_flagged())
    }

    pub(super) fn is_consistent(&self) -> bool {
        let count = self.categories.as_ref().map_or(0, Labels::count);
        self.gaps.as_ref().is_none_or(|gaps| {
            gaps.shares.len() == count && (count == 0 || (gaps.usual as usize) < count)
        }) && (count == 0 || self.dates.is_none())
    }

    /// Text that is no value of this feature is `New`.
    pub(super) fn read_text(&self, text: &str) -> Reading {
        let number = match (&self.categories, &self.dates) {
            (Some(categories), _) => categories.find(text).map(|index| index as f64),
            (_, Some(_)) => days(text),
            _ => text.parse().ok().filter(|number: &f64| !number.is_nan()),
        };
        let is_missing = || {
            is_missing(text)
                || (is_placeholder(text) && !matches!(self.categories, Some(Labels::Names(_))))
        };
        number.map_or_else(
            || if is_missing() { Reading::Missing } else { Reading::New },
            Reading::Known,
        )
    }

    /// Each cell of the column `name`. Only a category can be `New`.
    pub(super) fn read(&self, table: &DataTable, name: &str) -> Result<Vec<Reading>> {
        let cells = table.column(name)?;
        let readings = match cells {
            _ if self.categories.is_none() && self.dates.is_none() => {
                let reading = |number: f64| {
                    if number.is_nan() { Reading::Missing } else { Reading::Known(number) }
                };
                table.numbers_with_placeholders(name)?.into_iter().map(reading).collect()
            }
            Cells::Text(rows, words) => {
                let by_word = Vec::from_iter(words.iter().map(|word| self.read_text(word)));
                rows.iter().map(|&word| by_word[word as usize]).collect()
            }
            _ => Vec::from_iter((0..cells.len()).map(|row| self.read_text(&cells.text(row)))),
        };
        let Some(row) = readings.iter().position(|&reading| reading == Reading::New) else {
            return Ok(readings);
        };
        match (&self.dates, &self.gaps, cells.text(row)) {
            (Some(_), _, text) => Err(table.error(
                row,
                name,
                format_args!("`{text}` is no date that begins with the year, such as 2024-01-31"),
            )),
            (_, None, text) => {
                Err(table.error(row, name, format_args!("`{text}` was never seen in training")))
            }
            _ => Ok(readings),
        }
    }

    /// The reverse of [`write`](Self::write). A date is held to the log's range.
    pub fn reading(&self, one_hot: bool, slot: &[f32]) -> Reading {
        if self.is_flagged() && slot[self.width(one_hot) - 1] == 1.0 {
            return Reading::Missing;
        }
        let Some(categories) = &self.categories else {
            return Reading::Known(
                f64::from(slot[0]) + self.dates.as_ref().map_or(0.0, |dates| dates.first),
            );
        };
        let index = match (self.is_indexed, one_hot) {
            (true, _) => Some(slot[0] as usize).filter(|&index| index < categories.count()),
            (_, true) => slot[..categories.count()].iter().position(|&switch| switch == 1.0),
            _ => categories.numbering().index(slot[0] as i64),
        };
        index.map_or(Reading::New, |index| Reading::Known(index as f64))
    }

    /// Writes a cell's numbers into zeros. If nothing stands in for it, the first is NaN.
    pub(super) fn write(&self, reading: Reading, one_hot: bool, slot: &mut [f32]) {
        let (number, shares) = match (reading, &self.gaps) {
            (Reading::Known(number), _) => (number, None),
            (_, Some(gaps)) => (gaps.usual, Some(&gaps.shares)),
            (_, None) => return slot[0] = f32::NAN,
        };
        match (&self.categories, &self.dates, shares) {
            (Some(_), ..) if self.is_indexed => slot[0] = self.index(reading) as f32,
            (Some(_), _, Some(shares)) if one_hot => slot[..shares.len()].copy_from_slice(shares),
            (Some(_), ..) if one_hot => slot[number as usize] = 1.0,
            (Some(categories), ..) => {
                slot[0] = categories.numbering().number(number as usize) as f32
            }
            (_, Some(Dates { first, last, frequencies }), _) => {
                slot[0] = (number.max(*first).min(*last) - first) as f32;
                for (pair, frequency) in slot[1..].chunks_mut(2).zip(frequencies) {
                    let day = if *frequency < TAU { number.floor() } else { number };
                    let (sin, cos) = libm::sincos(frequency * (day - first));
                    // Rounded, so that all Mondays have the same numbers.
                    pair.copy_from_slice(
                        &[cos, sin].map(|wave| ((wave * 1e6).round() / 1e6) as f32 + 0.0),
                    );
                }
            }
            _ => slot[0] = number as f32 + 0.0,
        }
        if self.is_flagged() {
            slot[self.width(one_hot) - 1] = f32::from(reading == Reading::Missing);
        }
    }
}
