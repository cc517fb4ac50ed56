//! What the way that a cell is typed says about it.

/// What R, pandas, SQL and spreadsheets write for no value.
const MISSING: &[&str] = &[
    "", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "#N/A", "#NA", "#NV", "NaN",
    "nan", "NAN", "-nan", "NaT", "NULL", "Null", "null", "(null)", "\\N", "#NULL!", "#VALUE!",
    "#DIV/0!", "#REF!", "#NUM!", "#NAME?",
];
/// These may be names among names, but among numbers and ids they stand for no value.
const PLACEHOLDERS: &[&str] = &["None", "missing", "-", "--", "–", "—", "?", "."];

pub(crate) fn is_missing(text: &str) -> bool {
    MISSING.contains(&text)
}

pub(crate) fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.contains(&text)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` begins like 007, which as a number would lose its zeros.
pub(super) fn has_leading_zero(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// Whether `text` has the shape of 1,250, with `mark` for the comma.
pub(super) fn may_part_thousands(text: &str, mark: char) -> bool {
    text.split_once(mark).is_some_and(|(whole, part)| {
        let whole = whole.trim_start_matches(['-', '+', '−']);
        part.len() == 3
            && whole.len() <= 3
            && !whole.starts_with('0')
            && is_digits(whole)
            && is_digits(part)
    })
}

/// The 10 of 3.10, if `text` could be a version, or a year and its month. A whole number has 0.
pub(super) fn minor_version(text: &str) -> Option<u8> {
    let (major, minor) = text.split_once('.').unwrap_or((text, "0"));
    minor.parse().ok().filter(|&number| number < 30 && is_digits(major) && !has_leading_zero(minor))
}

/// What the cells of one column show about its points.
#[derive(Clone, Default)]
pub(super) struct Points {
    /// Some cell, such as 0.5, has a point that can only be a decimal one.
    pub are_decimal: bool,
    /// The first cell that looks like 1.250, with its row.
    pub grouped: Option<(usize, String)>,
    has_padded_group: bool,
    has_whole_number: bool,
}

impl Points {
    pub fn record_spelling(&mut self, row: usize, text: &str) {
        if self.are_decimal {
        } else if !text.as_bytes().contains(&b'.') {
            self.has_whole_number = self.has_whole_number || text != "0" && is_digits(text);
        } else if may_part_thousands(text, '.') {
            self.grouped.get_or_insert_with(|| (row, text.into()));
            self.has_padded_group |= text.ends_with('0');
        } else {
            self.are_decimal = text.trim_end_matches('%').trim_end().parse::<f64>().is_ok();
        }
    }

    /// Whether it has both 1.500 and 400, which no one format of decimals gives.
    pub fn are_uneven(&self) -> bool {
        self.has_padded_group && self.has_whole_number
    }
}

/// Takes `0.25` and `25%`, with `decimal_comma` also `0,25`, and with `fractions` also `1/4`.
/// A missing value is NaN.
pub(super) fn number(word: &str, decimal_comma: bool, fractions: bool) -> Result<f64, String> {
    let plain = |text: &str| {
        text.trim()
            .replace('−', "-")
            .replace(',', if decimal_comma { "." } else { "," })
            .parse::<f64>()
            .ok()
    };
    let read = match (word.strip_suffix('%'), word.split_once('/')) {
        _ if is_missing(word) => Some(f64::NAN),
        (Some(percent), _) => plain(percent).map(|percent| percent / 100.0),
        (_, Some((above, below))) if fractions => {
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
