//! Values as they are typed, and their conversion to the types of settings.

pub use toml::{Table, Value};

/// Python's `None`, which TOML lacks.
pub fn none() -> Value {
    Value::Table(Table::from_iter([("python".to_owned(), "None".into())]))
}

/// Whether `value` is [`none`].
pub fn is_none(value: &Value) -> bool {
    *value == none()
}

/// Reads TOML, `True`, `False`, `None`, or a count such as `200k`. Anything else is text.
/// So is `5m`, which only its setting can tell from minutes.
pub fn parse_value(text: &str) -> Value {
    match text.trim() {
        "True" => true.into(),
        "False" => false.into(),
        "None" => none(),
        typed => match (typed.parse(), parse_count(typed), typed.parse::<f64>()) {
            (Ok(Value::Datetime(_)), ..) => typed.into(),
            (Ok(Value::Float(_)) | Err(_), Some(count), _)
                if typed.contains(char::is_alphabetic) && !typed.ends_with('m') =>
            {
                Value::Integer(count as i64)
            }
            (Ok(value), ..) => value,
            // TOML has no `.5`.
            (Err(_), _, Ok(number)) if typed.contains('.') => number.into(),
            _ => typed.into(),
        },
    }
}

/// Reads a whole number written as `5000`, `5_000`, `5k`, `1.5M` or `1e6`.
pub fn parse_count(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "");
    if let Ok(exact) = text.parse::<i64>() {
        return exact.try_into().ok();
    }
    let scaled = |suffix: [char; 2], power| Some(format!("{}e{power}", text.strip_suffix(suffix)?));
    let number = scaled(['k', 'K'], 3).or_else(|| scaled(['m', 'M'], 6)).unwrap_or(text);
    whole(number.parse().ok()?)
}

fn whole(number: f64) -> Option<u64> {
    (number.fract() == 0.0 && (0.0..9e18).contains(&number)).then_some(number as u64)
}

/// A type that a setting can have.
pub(crate) trait Setting: Sized {
    /// What to write, as in "must be ...".
    fn expected() -> String;
    fn from_value(value: &Value) -> Option<Self>;
    fn to_value(&self) -> Value;

    fn read(key: &str, value: &Value) -> crate::Result<Self> {
        Self::from_value(value).ok_or_else(|| {
            let shown: String = value.to_string().chars().take(80).collect();
            crate::base::error::invalid!("`{key}` must be {}, not {shown}", Self::expected())
        })
    }
}

impl Setting for f64 {
    fn expected() -> String {
        "a number".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        value.as_float().or(value.as_integer().map(|n| n as f64)).filter(|x| !x.is_nan())
    }

    fn to_value(&self) -> Value {
        Value::Float(*self)
    }
}

impl Setting for u64 {
    fn expected() -> String {
        "a count".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Integer(number) => (*number).try_into().ok(),
            Value::Float(number) => whole(*number),
            Value::String(text) => parse_count(text),
            _ => None,
        }
    }

    fn to_value(&self) -> Value {
        Value::Integer((*self).try_into().unwrap_or(i64::MAX))
    }
}

impl Setting for usize {
    fn expected() -> String {
        u64::expected()
    }

    fn from_value(value: &Value) -> Option<Self> {
        u64::from_value(value)?.try_into().ok()
    }

    fn to_value(&self) -> Value {
        (*self as u64).to_value()
    }
}

impl Setting for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        value.as_bool()
    }

    fn to_value(&self) -> Value {
        Value::Boolean(*self)
    }
}

impl Setting for String {
    fn expected() -> String {
        "text".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        value.as_str().map(str::to_owned)
    }

    fn to_value(&self) -> Value {
        self.as_str().into()
    }
}

impl<T: Setting> Setting for Vec<T> {
    fn expected() -> String {
        format!("a list in brackets, each entry {}", T::expected())
    }

    fn from_value(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(T::from_value).collect()
    }

    fn to_value(&self) -> Value {
        Value::Array(self.iter().map(T::to_value).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_exact() {
        let cases = [
            ("200k", 200_000),
            ("1.1M", 1_100_000),
            ("1e6", 1_000_000),
            ("5_000", 5_000),
            ("4.35k", 4350),
        ];
        for (text, count) in cases {
            assert_eq!(parse_count(text), Some(count), "{text}");
        }
        for text in ["-1", "1.5", "k", "1e30", "nan", "1,000"] {
            assert_eq!(parse_count(text), None, "{text}");
        }
    }

    #[test]
    fn values_take_the_type_that_was_meant() {
        assert_eq!(parse_value("1e6"), Value::Integer(1_000_000));
        assert_eq!(parse_value("1.0"), Value::Float(1.0));
        assert_eq!(parse_value("1e-3"), Value::Float(0.001));
        assert_eq!(parse_value(".5"), Value::Float(0.5));
        assert_eq!(parse_value("False"), Value::Boolean(false));
        assert_eq!(parse_value("[1, 2]"), Value::from(vec![1, 2]));
        assert_eq!(parse_value("5m"), Value::from("5m"));
        assert_eq!(u64::from_value(&parse_value("5m")), Some(5_000_000));
        assert_eq!(parse_value("8x8"), Value::from("8x8"));
        assert_eq!(parse_value("2024-01-01"), Value::from("2024-01-01"));
        assert!(is_none(&parse_value("None")));
    }
}
