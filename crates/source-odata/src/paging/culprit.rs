//! Finds the row on which a service fails. One damaged document makes every page that holds it draw a 500, and
//! SAP's team needs its number.

use super::cursor::Cursor;
use super::read::PagedRead;
use crate::checks::key_text;
use crate::connection::Patience;
use crate::query::Condition;
use crate::{EntityQuery, Error, ErrorKind, Kind, Paging, Rows};

/// `error` with the document's key, if one row is its cause.
pub(super) fn name_culprit(read: &PagedRead<'_>, cursor: &Cursor, error: Error) -> Error {
    if error.status != Some(500) || read.source.paging == Paging::Link || cursor.unsorted {
        return error;
    }
    // A request that had no time left looks like one that works, which would blame another document.
    match culprit(read, cursor).filter(|_| !read.connection.is_out_of_time()) {
        Some(row) => {
            Error::new(ErrorKind::Failed, format!("SAP fails on every page that holds {row}: {error}"))
        }
        None => error,
    }
}

/// A row's key as a message gives it, and its first field as SAP wrote it.
struct Known {
    key: String,
    number: String,
}

fn culprit(read: &PagedRead<'_>, cursor: &Cursor) -> Option<String> {
    let source = read.source;
    let on_number = |operator, literal: &str| Condition::key_field(source, 0, operator, literal);
    let from = cursor.after.first().map_or(Condition::Always, |number| on_number("ge", number));
    let rest = read.row_by_row(&from);
    let fails = |result: Result<Rows, Error>| result.is_err_and(|error| error.status == Some(500));
    // A service that fails even where no row matches has another problem.
    let is_text = source.fields[source.key[0]].kind == Kind::Text;
    if is_text && rest.row_by_row(&on_number("eq", "''")).sample(0, 1, Patience::Once).is_err() {
        return None;
    }

    let mut good = cursor.after.first().map(|number| Known {
        key: cursor.after.join("-").replace('\'', ""),
        number: number.replace('\'', ""),
    });
    let mut position = cursor.passed.saturating_sub(cursor.overlap);
    let mut width = read.connection.sizes.size(source).next_power_of_two() * 2;
    while width > 1 {
        width /= 2;
        let Ok(rows) = rest.sample(position, width, Patience::Once) else { continue };
        let last = rows.iter().next_back()?;
        good = Some(Known { key: key_text(last, &source.key), number: key_text(last, &source.key[..1]) });
        position += rows.len() as u64;
    }
    if !fails(rest.sample(position, 1, Patience::Once)) {
        return None;
    }

    // Mostly it is another field that SAP cannot convert, and the key alone can be read.
    let fields = source.key.iter().map(|&field| source.fields[field].clone()).collect();
    let keys = EntityQuery { fields, key: (0..source.key.len()).collect(), ..source.clone() };
    let keys_only = PagedRead::new(read.connection, &keys, rest.condition.clone()).ok()?;
    if let Some(row) =
        keys_only.sample(position, 1, Patience::Once).ok().as_ref().and_then(|rows| rows.get(0))
    {
        let document = key_text(row, &keys.key[..source.group.max(1)]);
        return Some(format!("the document {document} (its row {})", key_text(row, &keys.key)));
    }

    // Otherwise it is the lowest number up to which a request fails. The next good row shows how numbers are padded.
    let later = || {
        let mut replies =
            (0..8).filter_map(|power| keys_only.sample(position + (1 << power), 1, Patience::Once).ok());
        Some(key_text(replies.next()?.get(0)?, &[0]))
    };
    let digits = good.as_ref().map(|good| good.number.clone()).or_else(later).unwrap_or_default().len();
    let fails_up_to = |number: u64| {
        let bound =
            on_number("le", &if is_text { format!("'{number:0digits$}'") } else { number.to_string() });
        fails(rest.row_by_row(&bound).sample(position, 1, Patience::Once))
    };
    let lowest = good.as_ref().map_or(Some(0), |good| good.number.parse().ok());
    Some(match (lowest.and_then(|lowest| first_that(lowest, fails_up_to)), good) {
        (Some(number), _) => format!("the document {number:0digits$}"),
        (None, Some(good)) => format!("the first document after {}", good.key),
        (None, None) => "the first document".to_owned(),
    })
}

/// The lowest number from `lowest` for which `holds` is true, if it then stays true.
fn first_that(lowest: u64, holds: impl Fn(u64) -> bool) -> Option<u64> {
    let mut candidates = (0..16).filter_map(|power| lowest.checked_add((1 << (4 * power)) - 1));
    let (mut low, mut high) = (lowest, candidates.find(|&number| holds(number))?);
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    Some(high)
}
