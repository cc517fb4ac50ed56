//! One column, held in the narrowest form that fits it, and its cells as numbers or flags.

use std::borrow::Cow;

use indexmap::IndexSet;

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
        for number in numbers {
            match (&mut cells, i32::try_from(number)) {
                (Self::Whole(whole), Ok(small)) => whole.push(small),
                _ => cells.push(&number.to_string()),
            }
        }
        cells
    }

    /// A column of `f32`. Each becomes the shortest decimal that it stands for, so that 0.1 stays 0.1.
    pub fn from_singles(numbers: impl IntoIterator<Item = f32>) -> Self {
        Self::Numbers(
            numbers
                .into_iter()
                .map(|number| number.to_string().parse().unwrap_or(f64::NAN))
                .collect(),
        )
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

    /// One cell as text.
    pub fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Whole(cells) => cells[row].to_string().into(),
            Self::Numbers(cells) if cells[row].is_nan() => "".into(),
            Self::Numbers(cells) => cells[row].to_string().into(),
            Self::Text(cells, words) => words[cells[row] as usize].as_str().into(),
        }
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
                || word.trim_start_matches('-').contains(['-', ':']) && word.parse::<f64>().is_err()
        };
        let votes: Vec<i64> = words
            .iter()
            .map(|word| {
                if word.is_empty() {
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

    pub(crate) fn into_numbers(self) -> Result<Vec<f64>, Problem> {
        match self {
            Self::Whole(cells) => Ok(cells.into_iter().map(f64::from).collect()),
            Self::Numbers(cells) => Ok(cells),
            Self::Text(ref cells, ref words) => {
                let decimal_comma = self.has_decimal_commas();
                by_word(cells, words, |word| number(word, decimal_comma))
            }
        }
    }

    /// In 0,25 the comma can only be a decimal mark. In 1,250 it may part thousands.
    pub(super) fn has_decimal_commas(&self) -> bool {
        let Self::Text(_, words) = self else { return false };
        let is_plain_decimal = |word: &String| {
            word.contains(',') && !may_part_thousands(word, b',') && number(word, true).is_ok()
        };
        words.iter().any(is_plain_decimal) && !words.iter().any(|word| word.contains('.'))
    }

    pub(super) fn to_flags(&self) -> Result<Vec<bool>, Problem> {
        let flag = |word: &str| match word.to_lowercase().as_str() {
            "1" | "1.0" | "true" | "t" | "yes" | "y" => Ok(true),
            "0" | "0.0" | "false" | "f" | "no" | "n" | "" => Ok(false),
            _ => Err(format!("`{word}` is neither true nor false")),
        };
        match self {
            Self::Text(cells, words) => by_word(cells, words, flag),
            Self::Whole(cells) if cells.iter().all(|cell| (0..=1).contains(cell)) => {
                Ok(cells.iter().map(|&cell| cell == 1).collect())
            }
            _ => (0..self.len())
                .map(|row| flag(&self.text(row)).map_err(|problem| (row, problem)))
                .collect(),
        }
    }
}

/// Whether `text` has the shape of 1,250, with `mark` for the comma.
pub(super) fn may_part_thousands(text: &str, mark: u8) -> bool {
    let is_digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
    matches!(
        text.as_bytes().split_last_chunk::<4>(),
        Some((_, [own, part @ ..])) if *own == mark && is_digits(part)
    ) && {
        let whole = text[..text.len() - 4].trim_start_matches(['-', '+', '−', '0']);
        (1..=3).contains(&whole.len()) && is_digits(whole.as_bytes())
    }
}

/// Whether `text` begins like 007, which as a number would lose its zeros.
pub(super) fn has_leading_zero(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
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

/// Takes `0.25`, `25%` and `1/4`, and with `decimal_comma` also `0,25`.
fn number(word: &str, decimal_comma: bool) -> Result<f64, String> {
    let plain = |text: &str| {
        text.trim()
            .replace('−', "-")
            .replace(',', if decimal_comma { "." } else { "," })
            .parse::<f64>()
            .ok()
    };
    let read = match (word.strip_suffix('%'), word.split_once('/')) {
        _ if word.is_empty() => Some(f64::NAN),
        (Some(percent), _) => plain(percent).map(|percent| percent / 100.0),
        (_, Some((above, below))) => {
            plain(above).zip(plain(below)).map(|(above, below)| above / below)
        }
        _ => plain(word),
    };
    read.ok_or_else(|| match word.contains(',') {
        true => {
            format!("the comma in `{word}` may part thousands or decimals; write numbers as 1234.5")
        }
        false => format!("`{word}` is not a number"),
    })
}
