//! A reply's JSON.

use serde_json::Value;

/// A parsed value takes up to a hundred times the memory of its text, so their number has a limit of its own.
/// It leaves room for a Loader that echoes every row whole.
const VALUES_PER_ROW: usize = 100;
const VALUES_BESIDES: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unreadable {
    CutOff,
    TooLarge,
    NoJson,
}

/// The reply to a batch of so many rows. JSON Lines give a list.
pub(super) fn parse(body: &[u8], rows: usize) -> Result<Value, Unreadable> {
    if body.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count()
        > VALUES_BESIDES + rows * VALUES_PER_ROW
    {
        return Err(Unreadable::TooLarge);
    }
    let text = duebridge_text::decode(body, None).map_err(|_| Unreadable::NoJson)?;
    let values = serde_json::Deserializer::from_str(&text)
        .into_iter()
        .take(rows + 2)
        .collect::<Result<Vec<Value>, _>>();
    match values.map_err(|error| if error.is_eof() { Unreadable::CutOff } else { Unreadable::NoJson })? {
        values if values.len() > 1 => Ok(Value::Array(values)),
        mut values => values.pop().ok_or(Unreadable::NoJson),
    }
}

/// A name with points may be a path into nested objects. A null counts as absent.
pub(super) fn member<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let found = object.get(name).or_else(|| name.split('.').try_fold(object, |inner, part| inner.get(part)));
    found.filter(|value| !value.is_null())
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(super) fn text(object: &Value, name: &str) -> Option<String> {
    member(object, name).and_then(scalar)
}

/// Loaders spell one state as `IN_PROGRESS`, `in-progress` or `InProgress`.
pub(super) fn is_among(word: &str, words: &[String]) -> bool {
    let letters = |word: &str| word.to_lowercase().replace(['_', '-', ' '], "");
    let word = letters(word);
    words.iter().any(|known| letters(known) == word)
}
