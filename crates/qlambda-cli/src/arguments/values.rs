//! Reads the values of options.

use qlambda::settings::{Value, parse_count, parse_value};

pub fn count(text: &str) -> Result<u64, &'static str> {
    parse_count(text).ok_or("expected a whole number such as 5000, 200k, 5M or 1e6")
}

pub fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), parse_value(value)))
}

/// Commas inside brackets, braces or quotes belong to a value.
pub fn alternatives(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (key, list) = text.split_once('=').ok_or("expected KEY=V1,V2")?;
    let (mut depth, mut quote) = (0, None);
    let separates = |letter: char| {
        match (letter, quote) {
            (_, Some(open)) => quote = (letter != open).then_some(open),
            ('"' | '\'', None) => quote = Some(letter),
            ('[' | '{', None) => depth += 1,
            (']' | '}', None) => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0 && quote.is_none()
    };
    let values: Vec<String> = list.split(separates).map(|value| value.trim().into()).collect();
    match values.iter().any(String::is_empty) {
        true => Err("one of the values is empty"),
        false => Ok((key.trim().to_owned(), values)),
    }
}
