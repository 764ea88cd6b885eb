//! Has rows sent again, whatever the target is thought to hold.

use duebridge_model::RowTypeId;

use crate::store::{Changes, Chunks};

use super::Publisher;
use crate::tally::Counted;
use crate::{CHUNK, Error, RowState, TroubleKind, spaces};

type Pick<'a> = &'a dyn Fn(&RowState) -> bool;

impl Publisher {
    /// Marks the rows that `wanted` picks as unknown, so that the next pass sends them. Says how many there were.
    pub fn resend(&mut self, row_type: RowTypeId, wanted: Pick<'_>) -> Result<u64, Error> {
        let (mut total, mut after) = (0, None);
        loop {
            let (count, last) = self.resend_some(row_type, after.as_deref(), wanted)?;
            (total, after) = (total + count, last);
            if after.is_none() {
                return Ok(total);
            }
        }
    }

    /// As [`Publisher::resend`] for some of the items past `after`, with the last one's key if there may be more.
    pub fn resend_some(
        &mut self,
        row_type: RowTypeId,
        after: Option<&str>,
        wanted: Pick<'_>,
    ) -> Result<(u64, Option<String>), Error> {
        let keys =
            self.ledgers.keys(&self.ledgers.spaces.ledger(self.ledgers.object(row_type)), after, CHUNK)?;
        let count =
            self.mark(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>(), wanted, false)?;
        Ok((count, keys.get(CHUNK - 1).cloned()))
    }

    /// Marks every item in a range of keys as pending, and those of its rows that `wanted` picks as unknown.
    pub(super) fn doubt(
        &mut self,
        row_type: RowTypeId,
        (first, last): (&str, Option<&str>),
        wanted: Pick<'_>,
    ) -> Result<(), Error> {
        let space = self.ledgers.pool.space(self.model().rows[row_type].item);
        for chunk in Chunks::new(CHUNK, |after, limit| self.ledgers.keys(&space, after, limit)) {
            let chunk = chunk?;
            let within = |key: &&str| *key >= first && last.is_none_or(|last| *key <= last);
            self.mark(
                row_type,
                &chunk.iter().map(String::as_str).filter(within).collect::<Vec<_>>(),
                wanted,
                true,
            )?;
        }
        Ok(())
    }

    fn mark(
        &self,
        row_type: RowTypeId,
        keys: &[&str],
        wanted: Pick<'_>,
        every_item: bool,
    ) -> Result<u64, Error> {
        let (mut count, mut changes, mut edits) = (0, Changes::default(), self.ledgers.edits(row_type));
        let marks = changes.then(&self.ledgers.spaces.pending(self.ledgers.object(row_type)));
        for (key, mut ledger) in keys.iter().zip(self.ledgers.read(row_type, keys)?) {
            let before = count;
            for row in ledger.rows.iter_mut().filter(|row| !row.left && wanted(row)) {
                row.unknown = row.at_target();
                row.trouble.take_if(|trouble| trouble.kind == TroubleKind::Rejected);
                row.counted = Counted::default();
                count += 1;
            }
            if count > before {
                edits.save(key, &mut ledger);
            }
            if count > before || every_item {
                marks.put(&spaces::mark(key, "r"), &[]);
            }
        }
        changes.append(edits.into_changes());
        self.write(&changes).map(|()| count)
    }
}
