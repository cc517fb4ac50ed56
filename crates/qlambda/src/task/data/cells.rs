//! One column, held in the narrowest form that fits it, and its cells as numbers or flags.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::spelling::{
    has_leading_zero, is_missing, is_placeholder, may_part_thousands, minor_version, number,
};

/// The row of a bad cell, and what is wrong with it.
pub(super) type Problem = (usize, String);

/// Larger whole numbers, such as ids, would run together as floats.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

/// The cells of one column.
#[derive(Clone, Debug)]
pub enum Cells {
    /// Small whole numbers.
    Whole(Vec<i32>),
    /// Numbers, with NaN for an empty cell.
    Numbers(Vec<f64>),
    /// Text. Each cell is an index into the distinct words, in order of first appearance.
    Text(Vec<u32>, IndexSet<String>),
}

impl Default for Cells {
    fn default() -> Self {
        Self::Whole(Vec::new())
    }
}

impl Cells {
    /// A column of text.
    pub fn from_texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut cells = Self::Text(Vec::new(), IndexSet::new());
        texts.into_iter().for_each(|text| cells.push(text.as_ref().trim()));
        cells
    }

    /// A column of whole numbers of any size.
    pub fn from_whole(numbers: impl IntoIterator<Item = i128>) -> Self {
        let mut cells = Self::default();
        numbers.into_iter().for_each(|number| cells.push_whole(number));
        cells
    }

    pub(super) fn push_whole(&mut self, number: i128) {
        match (&mut *self, i32::try_from(number)) {
            (Self::Whole(cells), Ok(small)) => cells.push(small),
            (Self::Numbers(cells), Ok(small)) => cells.push(small.into()),
            _ => self.push(&number.to_string()),
        }
    }

    pub(super) fn push_number(&mut self, number: f64) {
        match self {
            Self::Numbers(cells) => cells.push(number),
            _ => self.push(&number.to_string()),
        }
    }

    /// A column of `f32`.
    pub fn from_singles(numbers: impl IntoIterator<Item = f32>) -> Self {
        Self::Numbers(numbers.into_iter().map(widened).collect())
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Whole(cells) => cells.len(),
            Self::Numbers(cells) => cells.len(),
            Self::Text(cells, _) => cells.len(),
        }
    }

    /// Adds a cell as it was typed, widening the column if need be.
    pub(super) fn push(&mut self, text: &str) {
        match self {
            Self::Whole(cells) => match text.parse() {
                Ok(number) => return cells.push(number),
                Err(_) => {
                    *self = Self::Numbers(cells.iter().map(|&number| number.into()).collect())
                }
            },
            Self::Numbers(cells) => {
                match if text.is_empty() { Ok(f64::NAN) } else { text.parse::<f64>() } {
                    Ok(number) if text.is_empty() || number.abs() < MAX_EXACT => {
                        return cells.push(number);
                    }
                    _ => *self = Self::from_texts((0..self.len()).map(|row| self.text(row))),
                }
            }
            Self::Text(cells, words) => {
                let index =
                    words.get_index_of(text).unwrap_or_else(|| words.insert_full(text.into()).0);
                return cells.push(index as u32);
            }
        }
        self.push(text);
    }

    /// As [`push`](Self::push), but keeps spellings such as 01 and 1.10, which may be names.
    pub(super) fn push_label(&mut self, text: &str) {
        if !matches!(self, Self::Text(..)) && (has_leading_zero(text) || text.contains('.')) {
            *self = Self::from_texts((0..self.len()).map(|row| self.text(row)));
        }
        self.push(text);
    }

    /// As [`push`](Self::push), but a code such as 007 stays text.
    pub(super) fn push_verbatim(&mut self, text: &str) {
        if has_leading_zero(text) { self.push_label(text) } else { self.push(text) }
    }

    /// Text as numbers, if every cell is one or is missing.
    pub(super) fn narrowed(self) -> Self {
        let Self::Text(indices, words) = &self else { return self };
        let mut distinct = Self::default();
        for word in words {
            distinct.push(if is_missing(word) || is_placeholder(word) { "" } else { word });
        }
        let has_number = words.iter().any(|word| !is_missing(word) && !is_placeholder(word));
        let rows = indices.iter().map(|&word| word as usize);
        match distinct {
            Self::Whole(numbers) => Self::Whole(rows.map(|word| numbers[word]).collect()),
            Self::Numbers(numbers)
                if has_number || !words.iter().any(|word| is_placeholder(word)) =>
            {
                Self::Numbers(rows.map(|word| numbers[word]).collect())
            }
            _ => self,
        }
    }

    /// A copy in which each placeholder is an empty cell.
    pub(super) fn without_placeholders(&self) -> Self {
        match self {
            Self::Text(cells, words) if words.iter().any(|word| is_placeholder(word)) => {
                let texts = cells.iter().map(|&word| words[word as usize].as_str());
                Self::from_texts(texts.map(|text| if is_placeholder(text) { "" } else { text }))
            }
            _ => self.clone(),
        }
    }

    /// One cell as text.
    pub fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Whole(cells) => cells[row].to_string().into(),
            Self::Numbers(cells) if cells[row].is_nan() => "".into(),
            Self::Numbers(cells) => cells[row].to_string().into(),
            Self::Text(cells, words) => words[cells[row] as usize].as_str().into(),
        }
    }

    pub(crate) fn is_missing(&self, row: usize) -> bool {
        match self {
            Self::Whole(_) => false,
            Self::Numbers(cells) => cells[row].is_nan(),
            Self::Text(..) => is_missing(&self.text(row)),
        }
    }

    /// The row of a cell such as 3.10, if others such as 3.9 show that it may come after them.
    pub(crate) fn find_version(&self) -> Option<usize> {
        let Self::Text(cells, words) = self else { return None };
        let minors: Vec<u8> =
            words.iter().map(|word| minor_version(word)).collect::<Option<_>>()?;
        minors.iter().find(|minor| (1..10).contains(*minor))?;
        cells.iter().position(|&word| minors[word as usize] == 10)
    }

    /// Whether most cells that hold anything begin like a number. The rest are then mistakes,
    /// not categories.
    pub(crate) fn is_mostly_numbers(&self) -> bool {
        let Self::Text(cells, words) = self else { return true };
        let looks_numeric = |word: &str| {
            word.contains(|c: char| c.is_ascii_digit())
                && !word.contains(|c: char| c.is_alphabetic() && c != 'e' && c != 'E')
        };
        let is_range = |word: &str| {
            word.ends_with('+')
                || word.starts_with(['<', '>'])
                || word.matches('.').count() > 1 && word.split('.').nth(1).map(str::len) != Some(3)
                || word.trim_start_matches('-').contains(['-', ':', '/'])
                    && word.parse::<f64>().is_err()
        };
        let votes: Vec<i64> = words
            .iter()
            .map(|word| {
                if is_missing(word) || is_placeholder(word) {
                    0
                } else if looks_numeric(word) && !is_range(word) {
                    1
                } else {
                    -1
                }
            })
            .collect();
        cells.iter().map(|&word| votes[word as usize]).sum::<i64>() > 0
    }

    /// A missing value is NaN. Only with `fractions` is 3/2024 a quotient.
    pub(crate) fn into_numbers(self, fractions: bool) -> Result<Vec<f64>, Problem> {
        match self {
            Self::Whole(cells) => Ok(cells.into_iter().map(f64::from).collect()),
            Self::Numbers(cells) => Ok(cells),
            Self::Text(ref cells, ref words) => {
                let decimal_comma = self.has_decimal_commas();
                by_word(cells, words, |word| number(word, decimal_comma, fractions))
            }
        }
    }

    /// In 0,25 the comma can only be a decimal mark. In 1,250 it may part thousands.
    pub(super) fn has_decimal_commas(&self) -> bool {
        let Self::Text(_, words) = self else { return false };
        let is_plain_decimal = |word: &String| {
            word.contains(',')
                && !may_part_thousands(word, ',')
                && number(word, true, false).is_ok()
        };
        words.iter().any(is_plain_decimal) && !words.iter().any(|word| word.contains('.'))
    }

    /// A missing value is `None`.
    pub(super) fn to_flags(&self) -> Result<Vec<Option<bool>>, Problem> {
        let flag = |word: &str| match word.to_lowercase().as_str() {
            "1" | "1.0" | "true" | "t" | "yes" | "y" => Ok(Some(true)),
            "0" | "0.0" | "false" | "f" | "no" | "n" => Ok(Some(false)),
            _ if is_missing(word) => Ok(None),
            _ => Err(format!("`{word}` is neither true nor false")),
        };
        match self {
            Self::Text(cells, words) => by_word(cells, words, flag),
            Self::Whole(cells) if cells.iter().all(|cell| (0..=1).contains(cell)) => {
                Ok(cells.iter().map(|&cell| Some(cell == 1)).collect())
            }
            _ => (0..self.len())
                .map(|row| flag(&self.text(row)).map_err(|problem| (row, problem)))
                .collect(),
        }
    }
}

/// The shortest decimal that `number` stands for, so that 0.1 stays 0.1.
pub(super) fn widened(number: f32) -> f64 {
    zmij::Buffer::new().format(number).parse().unwrap_or(f64::NAN)
}

/// Reads each distinct word once.
fn by_word<T: Clone>(
    cells: &[u32],
    words: &IndexSet<String>,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Problem> {
    let readings: Vec<_> = words.iter().map(|word| read(word)).collect();
    cells
        .iter()
        .enumerate()
        .map(|(row, &word)| readings[word as usize].clone().map_err(|problem| (row, problem)))
        .collect()
}
