//! Reading a group, such as the lines of one document, whole.

use std::collections::HashSet;

use super::by_key::step_by_key;
use super::by_position::step_by_position;
use super::cursor::Cursor;
use super::read::{PagedRead, mark};
use crate::connection::Reply;
use crate::query::Condition;
use crate::{Error, ErrorKind, Paging, Row, Rows};

const MAX_READINGS: usize = 6;
const MAX_GROUP_BYTES: usize = 256 << 20;

/// One reply's new rows, with no regard to where a group ends.
pub(super) fn step(read: &PagedRead<'_>, cursor: &Cursor) -> Result<(Reply, Option<Cursor>), Error> {
    match read.source.paging {
        Paging::Key => step_by_key(read, cursor),
        Paging::Skip | Paging::Link => step_by_position(read, cursor),
    }
}

/// Fails if a group's rows are scattered, since then none can be taken for whole.
pub(super) fn last_group_start(read: &PagedRead<'_>, rows: &Rows) -> Result<usize, Error> {
    let mut seen = HashSet::with_capacity_and_hasher(rows.len(), foldhash::fast::FixedState::default());
    let (mut start, mut current) = (0, None);
    for (at, row) in rows.iter().enumerate() {
        let group = mark(row, read.unit());
        if current.replace(group) != Some(group) {
            start = at;
            if !seen.insert(group) {
                return Err(read.misled("the rows of one group are scattered over a reply"));
            }
        }
    }
    Ok(start)
}

/// The group of `member` as it was at one moment. One reply is such a moment; several are taken for
/// one when a second reading finds the same.
pub(super) fn whole_group(read: &PagedRead<'_>, member: Row<'_>, unsorted: bool) -> Result<Vec<Rows>, Error> {
    let key = read.literals(member, read.unit())?;
    let reader = read.row_by_row(&Condition::at(read.source, &key));
    let mut earlier: Option<Vec<Rows>> = None;
    for _ in 0..MAX_READINGS {
        let (parts, at_once) = read_through(&reader, unsorted)?;
        if !parts.iter().flatten().all(|row| read.same_unit(row, member)) {
            return Err(read.misled("a filter on one group's key brought other groups' rows"));
        }
        if at_once || earlier.is_some_and(|earlier| earlier.iter().flatten().eq(parts.iter().flatten())) {
            return Ok(parts);
        }
        earlier = Some(parts);
    }
    let message = format!(
        "a group that spans several pages changed during each of {MAX_READINGS} readings. Run again when SAP \
         is quieter, or raise `sap.page_size`"
    );
    Err(Error::new(ErrorKind::Unavailable, message))
}

/// The groups of `members`, as many at a time as fit one URL and come side by side in one reply.
pub(super) fn whole_groups_unsorted(read: &PagedRead<'_>, members: &[Row<'_>]) -> Result<Vec<Rows>, Error> {
    match members {
        [] => return Ok(Vec::new()),
        [member] => return whole_group(read, *member, true),
        _ => {}
    }
    let at = |member: &Row<'_>| Ok(Condition::at(read.source, &read.literals(*member, read.unit())?));
    let reader = read.row_by_row(&Condition::any(members.iter().map(at).collect::<Result<_, Error>>()?));
    if read.connection.has_room(read.source, &reader.condition) {
        let (parts, at_once) = read_through(&reader, true)?;
        if at_once && parts.iter().all(|rows| last_group_start(read, rows).is_ok()) {
            return Ok(parts);
        }
    }
    let (some, others) = members.split_at(members.len() / 2);
    let mut parts = whole_groups_unsorted(read, some)?;
    parts.extend(whole_groups_unsorted(read, others)?);
    Ok(parts)
}

/// All rows, and whether they came in one reply that had room for more.
fn read_through(read: &PagedRead<'_>, unsorted: bool) -> Result<(Vec<Rows>, bool), Error> {
    let (mut parts, mut at_once, mut bytes) = (Vec::<Rows>::new(), true, 0);
    let mut position = Some(Cursor::start(unsorted));
    while let Some(cursor) = position {
        let (reply, next) = step(read, &cursor)?;
        position = next;
        if reply.rows.is_empty() {
            continue;
        }
        if let [only] = &parts[..] {
            read.connection.sizes.stopped_at(read.source, only.len());
        }
        at_once &= parts.is_empty() && !reply.full;
        bytes += reply.rows.body().len();
        if bytes > MAX_GROUP_BYTES {
            let message = "one group is larger than 256 MiB. Check the source's group in the variant";
            return Err(Error::new(ErrorKind::Paging, message));
        }
        parts.push(reply.rows);
    }
    Ok((parts, at_once))
}
