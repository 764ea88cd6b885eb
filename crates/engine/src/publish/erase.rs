//! Deletes that somebody has asked for, whatever the items and the guard against mass removal say.

use duebridge_model::RowTypeId;

use super::{Commit, Publisher};
use crate::tally::{Counted, Sources};
use crate::{Error, RowState};

impl Publisher {
    /// Deletes the rows that `pick` chooses of these items, which are in key order. Gives how many deletes were
    /// sent, and the rows that the target would not delete. The caller erases children before their parents, and
    /// sees to it that no item gives the rows again.
    pub fn erase(
        &mut self,
        row_type: RowTypeId,
        keys: &[&str],
        pick: &dyn Fn(&str, &RowState) -> bool,
    ) -> Result<(u64, Vec<RowState>), Error> {
        self.flush()?;
        let (mut packer, mut edits) =
            (self.packer(row_type, self.settings.batch_size), self.ledgers.edits(row_type));
        let (mut tally, mut sent) = (self.tally(row_type).clone(), 0);
        for (key, mut ledger) in keys.iter().zip(self.ledgers.read(row_type, keys)?) {
            for row in ledger.rows.iter_mut().filter(|row| pick(key, row)) {
                tally.retract(row, self.state.pass);
                (row.trouble, row.counted) = (None, Counted::default());
                if row.at_target() {
                    (row.left, row.removing, row.allowed) = (false, true, true);
                    tally.enter(Sources::default(), 1);
                    packer.add_delete(key, row);
                    sent += 1;
                }
            }
            edits.save(key, &mut ledger);
        }
        self.send_deletes(
            row_type,
            tally,
            packer,
            Commit { after: edits.into_changes(), ..Commit::default() },
        )?;
        let left = keys.iter().zip(self.ledgers.read(row_type, keys)?);
        Ok((
            sent,
            left.flat_map(|(key, ledger)| ledger.rows.into_iter().filter(|row| pick(key, row))).collect(),
        ))
    }

    /// Takes away the links from the parents that these items' rows wait for. Whatever still waits for one of them
    /// is planned again, and then linked again.
    pub fn stop_waiting(&self, row_type: RowTypeId, keys: &[&str]) -> Result<(), Error> {
        let rows = self.ledgers.read(row_type, keys)?.into_iter().flat_map(|ledger| ledger.rows);
        let parents: std::collections::BTreeSet<_> = rows.filter_map(|row| row.trouble?.parent).collect();
        parents
            .into_iter()
            .try_for_each(|(object, id)| self.wake(&self.ledgers.spaces.waiting(&object), &[id], true))
    }
}
