//! The user's own names for states, actions and categories.

use std::{borrow::Cow, collections::HashMap};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::{
    Cells,
    spelling::{has_leading_zero, is_missing, is_placeholder, may_part_thousands},
    write::unescaped,
};
use crate::Discrete;

/// Stands for an empty cell among indices.
pub(crate) const MISSING: u32 = u32::MAX;

/// What each index stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Labels {
    /// Whole numbers with no gap.
    Range(Discrete),
    /// Other numbers, in ascending order.
    Numbers(Vec<f64>),
    /// Names, in order of first appearance.
    Names(IndexSet<String>),
}

impl Labels {
    pub(crate) const MISSING: u32 = MISSING;

    /// How many there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Range(range) => range.n,
            Self::Numbers(numbers) => numbers.len(),
            Self::Names(names) => names.len(),
        }
    }

    /// One label as text.
    pub fn text(&self, index: usize) -> Cow<'_, str> {
        match self {
            Self::Range(range) => range.number(index).to_string().into(),
            Self::Numbers(numbers) => numbers[index].to_string().into(),
            Self::Names(names) => names[index].as_str().into(),
        }
    }

    /// The index of a label. A name that matches no other way may differ in letter case.
    pub fn find(&self, text: &str) -> Option<usize> {
        let (text, number) = (unescaped(text.trim()), text.trim().parse::<f64>().ok());
        match self {
            Self::Range(range) => {
                range.index(number.filter(|number| number.fract() == 0.0)? as i64)
            }
            Self::Numbers(numbers) => numbers
                .binary_search_by(|known| known.total_cmp(&number.map_or(f64::NAN, |n| n + 0.0)))
                .ok(),
            Self::Names(names) => {
                let is_alike = |name: &String| {
                    (if name.is_ascii() && text.is_ascii() {
                        name.eq_ignore_ascii_case(text)
                    } else {
                        name.to_lowercase().chars().eq(text.to_lowercase().nfc())
                    }) || number.is_some() && name.parse().ok() == number
                };
                names.get_index_of(text).or_else(|| names.iter().position(is_alike))
            }
        }
    }

    /// The numbering of a space of these: their own if they are a range, else from 0.
    pub(crate) fn numbering(&self) -> Discrete {
        match self {
            Self::Range(range) if range.start.unsigned_abs() + range.n as u64 <= 1 << 24 => *range,
            _ => Discrete::new(self.count()),
        }
    }

    /// The labels that occur in some columns, and each cell's index among them.
    pub(crate) fn of<const N: usize>(columns: [Cells; N]) -> Result<(Self, [Vec<u32>; N]), String> {
        // Numbers that came as text are still ordered as numbers.
        let columns = if is_spelling_a_name(&columns) || columns.iter().any(has_names) {
            columns
        } else {
            columns.map(Cells::narrowed)
        };
        if columns.iter().any(|cells| matches!(cells, Cells::Text(..))) {
            return Self::of_names(columns);
        }
        let whole = || {
            columns
                .iter()
                .filter_map(
                    |cells| if let Cells::Whole(cells) = cells { Some(cells) } else { None },
                )
                .flatten()
        };
        let (low, high) = whole()
            .fold((i32::MAX, i32::MIN), |(low, high), &cell| (low.min(cell), high.max(cell)));
        let mut numbers = Vec::new();
        // Marking small numbers needs no copy of the columns, as sorting them would.
        if (0..1 << 26).contains(&(i64::from(high) - i64::from(low))) {
            let mut seen = vec![false; (high - low) as usize + 1];
            whole().for_each(|&cell| seen[(cell - low) as usize] = true);
            numbers.extend(
                (low..=high)
                    .zip(seen)
                    .filter(|(_, seen)| *seen)
                    .map(|(number, _)| f64::from(number)),
            );
        } else {
            numbers.extend(whole().map(|&cell| f64::from(cell)));
        }
        for cells in &columns {
            if let Cells::Numbers(cells) = cells {
                numbers.extend(cells.iter().filter(|cell| !cell.is_nan()).map(|cell| cell + 0.0));
            }
        }
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        numbers.shrink_to_fit();
        if numbers.iter().any(|number| number.is_infinite()) {
            return Err("a label is infinite".into());
        }
        let first = numbers.first().copied().unwrap_or(0.0);
        let is_range = first.fract() == 0.0
            && numbers.iter().enumerate().all(|(index, &number)| number == first + index as f64);
        let index = |number: f64| match number {
            _ if number.is_nan() => MISSING,
            _ if is_range => (number - first) as u32,
            _ => numbers.partition_point(|&known| known < number) as u32,
        };
        let indices = columns.map(|cells| match cells {
            Cells::Whole(cells) => cells.into_iter().map(|cell| index(cell.into())).collect(),
            Cells::Numbers(cells) => cells.iter().map(|&cell| index(cell)).collect(),
            Cells::Text(..) => unreachable!("text was handled above"),
        });
        Ok((
            if is_range {
                Self::Range(Discrete { n: numbers.len(), start: first as i64 })
            } else {
                Self::Numbers(numbers)
            },
            indices,
        ))
    }

    fn of_names<const N: usize>(columns: [Cells; N]) -> Result<(Self, [Vec<u32>; N]), String> {
        let mut names = IndexSet::new();
        let indices = columns.map(|cells| {
            let texts = if let Cells::Text(..) = cells {
                cells
            } else {
                Cells::from_texts((0..cells.len()).map(|row| cells.text(row)))
            };
            let Cells::Text(cells, words) = texts else { unreachable!("it was just made text") };
            let index = |word: &String| {
                if is_missing(word) {
                    MISSING
                } else {
                    names.insert_full(unescaped(word).nfc().collect::<String>()).0 as u32
                }
            };
            let indices: Vec<u32> = words.iter().map(index).collect();
            cells.into_iter().map(|word| indices[word as usize]).collect()
        });
        // Single letters, and pairs such as the genotype Aa, are told apart by case on purpose.
        let is_word = |name: &&String| {
            let letters: Vec<char> =
                name.to_lowercase().chars().filter(|c| c.is_alphabetic()).collect();
            letters.len() > 2 || letters.first() != letters.last()
        };
        let mut folded = HashMap::new();
        for name in names.iter().filter(is_word) {
            if let Some(other) = folded.insert(name.to_lowercase(), name) {
                return Err(format!(
                    "`{other}` and `{name}` differ only in letter case; spell them alike, or apart"
                ));
            }
        }
        Ok((Self::Names(names), indices))
    }
}

/// Whether reading the words as numbers would rename 007, or merge 1.1 with 1.10, or 1 with 1.000.
fn is_spelling_a_name(columns: &[Cells]) -> bool {
    let mut spellings = HashMap::new();
    let words = columns.iter().filter_map(|cells| match cells {
        Cells::Text(_, words) => Some(words),
        _ => None,
    });
    words.flatten().any(|word| {
        let is_respelt = |number: f64| {
            let other = spellings.insert(number.to_bits(), word).filter(|other| *other != word);
            other.is_some_and(|other| {
                number.fract() != 0.0
                    || [word, other].iter().any(|text| may_part_thousands(text, '.'))
            })
        };
        has_leading_zero(word) || !is_missing(word) && word.parse().is_ok_and(is_respelt)
    })
}

fn has_names(cells: &Cells) -> bool {
    let is_name =
        |word: &String| !is_missing(word) && !is_placeholder(word) && word.parse::<f64>().is_err();
    matches!(cells, Cells::Text(_, words) if words.iter().any(is_name))
}
