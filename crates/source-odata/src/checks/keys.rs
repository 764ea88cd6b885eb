use std::collections::HashMap;

use crate::{EntityQuery, Error, ErrorKind, Kind, Row, Rows, read_decimal, read_timestamp};

/// Such as `4711-000-0001`.
pub(crate) fn key_text(row: Row<'_>, key: &[usize]) -> String {
    let parts: Vec<&str> = key.iter().map(|&field| row.text(field).unwrap_or_default()).collect();
    parts.join("-").escape_debug().take(200).collect()
}

/// Whether each key is above the one before by its bytes, as in nearly every reply. It is then free of twins.
pub(crate) fn rises_by_bytes(rows: &Rows, key: &[usize]) -> bool {
    rows.iter().is_sorted_by(|a, b| key.iter().map(|&at| a.text(at)).lt(key.iter().map(|&at| b.text(at))))
}

/// Whether SAP may have sorted the rows by these fields.
pub(crate) fn is_sorted(source: &EntityQuery, rows: &Rows, key: &[usize]) -> bool {
    rows.iter().is_sorted_by(|a, b| !descends(source, *a, *b, key))
}

/// Whether `a` sorts after `b` in every order that a service may have. `9` comes after `10` as text, but before it
/// where a service hides leading zeros, so that pair does not descend either way round.
fn descends(source: &EntityQuery, a: Row<'_>, b: Row<'_>, key: &[usize]) -> bool {
    let Some(&field) = key.iter().find(|&&field| a.text(field) != b.text(field)) else { return false };
    let (Some(a), Some(b)) = (a.text(field), b.text(field)) else { return false };
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_word = |text: &str| !is_number(text) && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match source.fields[field].kind {
        Kind::Integer | Kind::Decimal => {
            matches!((read_decimal(a), read_decimal(b)), (Ok(Some(a)), Ok(Some(b))) if a > b)
        }
        Kind::Date | Kind::Timestamp => {
            matches!((read_timestamp(a), read_timestamp(b)), (Ok(Some(a)), Ok(Some(b))) if a > b)
        }
        _ if a <= b => false,
        _ if is_number(a) && is_number(b) => {
            let [a, b] = [a, b].map(|number| number.trim_start_matches('0'));
            (a.len(), a) > (b.len(), b)
        }
        _ => is_word(a) && is_word(b) && a.to_ascii_lowercase() > b.to_ascii_lowercase(),
    }
}

/// Merges rows that have the same key and the same values. Two that differ fail, since either may be the true one.
pub(crate) fn without_twins(source: &EntityQuery, rows: Rows) -> Result<Rows, Error> {
    if rises_by_bytes(&rows, &source.key) {
        return Ok(rows);
    }
    let (mut firsts, mut is_first) = (HashMap::new(), Vec::new());
    for row in &rows {
        let key: Vec<_> = source.key.iter().map(|&field| row.text(field)).collect();
        let earlier = firsts.insert(key, row);
        if earlier.is_some_and(|earlier| earlier != row) {
            let message = format!(
                "SAP sent the key {} twice, with different values. Add the field that tells the rows apart to the \
                 source's key in the variant, or have the service corrected",
                key_text(row, &source.key)
            );
            return Err(Error::new(ErrorKind::Reply, message));
        }
        is_first.push(earlier.is_none());
    }
    let mut is_first = is_first.into_iter();
    rows.retain(&source.fields, |_| is_first.next() == Some(true))
}
