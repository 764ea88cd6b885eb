//! Records read and written block by block. A key belongs to the first block whose last key is not below it.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::fault::Fault;
use crate::block::{self, Change, Entries, Entry, Split, merged};

// An oversized block holds only its last key, so these leave it unread (NULL) unless that key is wanted.

/// The block that a key belongs to.
const HOME: &str = "SELECT last, iif(length(data) <= ?3 OR last = ?2, data), id FROM blocks \
    WHERE space = ?1 AND last >= ?2 ORDER BY last LIMIT 1";
/// A space's last block.
const FINAL: &str = "SELECT last, iif(length(data) <= ?2, data), id FROM blocks \
    WHERE space = ?1 ORDER BY last DESC LIMIT 1";
/// The blocks from a key's own to the end of the space.
const ONWARDS: &str = "SELECT last, iif(length(data) <= ?3 OR last < ?4, data) FROM blocks \
    WHERE space = ?1 AND last >= ?2 ORDER BY last";
const SIZE: i64 = block::SIZE as i64;

fn last_and_data<'a>(row: &'a Row<'_>) -> Result<(&'a [u8], Option<&'a [u8]>), Fault> {
    let last = row.get_ref(0)?.as_blob().map_err(|_| Fault::Damaged)?;
    Ok((last, row.get_ref(1)?.as_blob_or_null().map_err(|_| Fault::Damaged)?))
}

pub(super) fn get_many(
    connection: &Connection,
    space: &str,
    keys: &[&str],
    found: &mut dyn FnMut(usize, &[u8]),
) -> Result<(), Fault> {
    let mut order: Vec<usize> = (0..keys.len()).collect();
    if !keys.is_sorted() {
        order.sort_unstable_by_key(|&index| keys[index]);
    }
    let mut home = connection.prepare_cached(HOME)?;
    let (mut wanted, mut room) = (&order[..], [0; block::SIZE]);
    while let Some(&first) = wanted.first() {
        let mut rows = home.query(params![space, keys[first].as_bytes(), SIZE])?;
        let Some(row) = rows.next()? else { break };
        let (last, data) = last_and_data(row)?;
        let here = belonging(wanted, |&index| keys[index], last, data.is_some())?;
        if let Some(data) = data {
            let keys = wanted[..here].iter().map(|&index| keys[index].as_bytes());
            Entries::of(data, &mut room)?.find(keys, |place, value| found(wanted[place], value))?;
        }
        wanted = &wanted[here..];
    }
    Ok(())
}

/// How many of the sorted `items` lie before `last`, or on it if its block was read.
fn belonging<'a, T>(
    items: &[T],
    key: impl Fn(&T) -> &'a str,
    last: &[u8],
    read: bool,
) -> Result<usize, Fault> {
    let belongs = |item: &&T| if read { key(item).as_bytes() <= last } else { key(item).as_bytes() < last };
    // The block was found by the first of them. Without this, a damaged index would be an endless loop.
    Some(items.iter().take_while(belongs).count()).filter(|count| *count > 0).ok_or(Fault::Damaged)
}

/// Gives the last key if `limit` was reached.
pub(super) fn scan(
    connection: &Connection,
    space: &str,
    (from, until): (&[u8], &[u8]),
    limit: usize,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Fault>,
) -> Result<Option<String>, Fault> {
    let (mut onwards, mut left) = (connection.prepare_cached(ONWARDS)?, limit);
    let mut room = [0; block::SIZE];
    let mut rows = onwards.query(params![space, from, SIZE, until])?;
    while left > 0
        && let Some(row) = rows.next()?
        && let (last, Some(data)) = last_and_data(row)?
    {
        let (mut entries, ends_here) = (Entries::of(data, &mut room)?, last >= until);
        while let Some((key, value)) = entries.next()? {
            if ends_here && key >= until {
                return Ok(None);
            }
            // Once one key has been visited, all later ones are past `from` too.
            if left < limit || key >= from {
                visit(key, value)?;
                left -= 1;
            }
            if left == 0 {
                return text(key).map(Some);
            }
        }
    }
    Ok(None)
}

pub(super) fn text(key: &[u8]) -> Result<String, Fault> {
    str::from_utf8(key).map(str::to_owned).map_err(|_| Fault::Damaged)
}

/// A block as it stands in the table.
struct Stored {
    id: i64,
    last: Vec<u8>,
    data: Option<Vec<u8>>,
}

fn find(
    connection: &Connection,
    query: &str,
    values: impl rusqlite::Params,
) -> Result<Option<Stored>, Fault> {
    let stored = |row: &Row<'_>| Ok(Stored { last: row.get(0)?, data: row.get(1)?, id: row.get(2)? });
    Ok(connection.prepare_cached(query)?.query_row(values, stored).optional()?)
}

/// Applies changes that are sorted by key, each key once.
pub(super) fn apply(connection: &Connection, space: &str, mut changes: &[Change<'_>]) -> Result<(), Fault> {
    let (mut buffer, mut room) = (Vec::with_capacity(block::SIZE), [0; block::SIZE]);
    while let Some((first, _)) = changes.first() {
        let (stored, here, split) = match find(connection, HOME, params![space, first.as_bytes(), SIZE])? {
            Some(home) => {
                let here = belonging(changes, |change| change.0, &home.last, home.data.is_some())?;
                (Some(home), here, Split::Even)
            }
            None => (find(connection, FINAL, params![space, SIZE])?, changes.len(), Split::Fill),
        };
        // An oversized neighbour stays as it is, and the changes get blocks of their own.
        let stored = stored.filter(|stored| stored.data.is_some());
        let old = stored.as_ref().and_then(|stored| stored.data.as_deref());
        let old = old.map(|block| Entries::of(block, &mut room)).transpose()?;
        if let Some(entries) = merged(old, &changes[..here], |index, before| Ok(before != changes[index].1))?
        {
            replace(connection, space, stored.as_ref(), &entries, split, &mut buffer)?;
        }
        changes = &changes[here..];
    }
    Ok(())
}

fn replace(
    connection: &Connection,
    space: &str,
    mut stored: Option<&Stored>,
    entries: &[Entry<'_>],
    split: Split,
    buffer: &mut Vec<u8>,
) -> rusqlite::Result<()> {
    let mut insert =
        connection.prepare_cached("INSERT INTO blocks (space, last, data) VALUES (?1, ?2, ?3)")?;
    block::pack(entries, split, buffer, |last, data| {
        match stored.take() {
            // This leaves the index alone.
            Some(stored) if stored.last == last => connection
                .prepare_cached("UPDATE blocks SET data = ?2 WHERE id = ?1")?
                .execute(params![stored.id, data]),
            Some(stored) => connection
                .prepare_cached("UPDATE blocks SET last = ?2, data = ?3 WHERE id = ?1")?
                .execute(params![stored.id, last, data]),
            None => insert.execute(params![space, last, data]),
        }
        .map(drop)
    })?;
    if let Some(emptied) = stored {
        connection.prepare_cached("DELETE FROM blocks WHERE id = ?1")?.execute([emptied.id])?;
    }
    Ok(())
}
