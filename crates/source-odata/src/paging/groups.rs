//! Reading a group, such as the lines of one document, whole.

use std::collections::HashSet;

use super::{Cursor, Reader, compare, mark};
use crate::query::Condition;
use crate::{Error, ErrorKind, Row, Rows};

const MAX_READINGS: usize = 6;
const MAX_GROUP_BYTES: usize = 256 << 20;

impl Reader<'_> {
    pub(super) fn same_unit(&self, a: Row<'_>, b: Row<'_>) -> bool {
        compare(a, b, self.unit()).is_eq()
    }

    /// This read without its groups, narrowed by `condition`.
    pub(super) fn row_by_row(&self, condition: &Condition) -> Self {
        Self { condition: self.condition.and(condition), grouped: false, ..*self }
    }

    /// Fails if a group's rows are scattered, since then none can be taken for whole.
    pub(super) fn last_group_start(&self, rows: &Rows) -> Result<usize, Error> {
        let mut seen = HashSet::with_capacity_and_hasher(rows.len(), foldhash::fast::FixedState::default());
        let (mut start, mut current) = (0, None);
        for (at, row) in rows.iter().enumerate() {
            let group = mark(row, self.unit());
            if current.replace(group) != Some(group) {
                start = at;
                if !seen.insert(group) {
                    return Err(self.misled("the rows of one group are scattered over a reply"));
                }
            }
        }
        Ok(start)
    }

    /// The group of `member` as it was at one moment. One reply is such a moment; several are taken for
    /// one when a second reading finds the same.
    pub(super) fn whole_group(&self, member: Row<'_>, unsorted: bool) -> Result<Vec<Rows>, Error> {
        let key = self.literals(member, self.unit())?;
        let reader = self.row_by_row(&Condition::at(self.source, &key));
        let mut earlier: Option<Vec<Rows>> = None;
        for _ in 0..MAX_READINGS {
            let (parts, at_once) = reader.read_through(unsorted)?;
            if !parts.iter().flatten().all(|row| self.same_unit(row, member)) {
                return Err(self.misled("a filter on one group's key brought other groups' rows"));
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
    pub(super) fn whole_groups_unsorted(&self, members: &[Row<'_>]) -> Result<Vec<Rows>, Error> {
        match members {
            [] => return Ok(Vec::new()),
            [member] => return self.whole_group(*member, true),
            _ => {}
        }
        let at = |member: &Row<'_>| Ok(Condition::at(self.source, &self.literals(*member, self.unit())?));
        let reader = self.row_by_row(&Condition::any(members.iter().map(at).collect::<Result<_, Error>>()?));
        if self.client.has_room(self.source, &reader.condition) {
            let (parts, at_once) = reader.read_through(true)?;
            if at_once && parts.iter().all(|rows| self.last_group_start(rows).is_ok()) {
                return Ok(parts);
            }
        }
        let (some, others) = members.split_at(members.len() / 2);
        let mut parts = self.whole_groups_unsorted(some)?;
        parts.extend(self.whole_groups_unsorted(others)?);
        Ok(parts)
    }

    /// All rows, and whether they came in one reply that had room for more.
    fn read_through(&self, unsorted: bool) -> Result<(Vec<Rows>, bool), Error> {
        let (mut parts, mut at_once, mut bytes) = (Vec::<Rows>::new(), true, 0);
        let mut position = Some(Cursor::start(unsorted));
        while let Some(cursor) = position {
            let (reply, next) = self.step(&cursor)?;
            position = next;
            if reply.rows.is_empty() {
                continue;
            }
            if let [only] = &parts[..] {
                self.client.sizes.stopped_at(self.source, only.len());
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
}
