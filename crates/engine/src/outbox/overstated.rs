//! What the target may act on although the outbox holds a version that says otherwise.

use duebridge_model::RowTypeId;

use super::Outbox;
use crate::{Error, RowState, Totals};

impl Outbox {
    /// Adds the dunnable rows that a waiting batch would block, lower or delete, unless they count as outdated already.
    pub(crate) fn add_overstated(&self, row_type: RowTypeId, totals: &mut Totals) -> Result<(), Error> {
        // A host that may not send batches may not read them either.
        if self.destination.target.is_none() {
            return Ok(());
        }
        let object = self.ledgers.object(row_type);
        for batch in self.committer.state.outbox.iter().filter(|batch| batch.object == object) {
            let Some(stored) = self.read(batch)? else { continue };
            let rows = stored.rows()?;
            let keys: Vec<&str> = rows.iter().map(|sent| sent.key).collect();
            for (sent, ledger) in rows.iter().zip(self.ledgers.read(row_type, &keys)?) {
                let new = sent.row.state()?;
                let amount = |row: &RowState| row.balance().map(|balance| balance.amount);
                if let Some(old) = ledger.get(&new.id).filter(|old| old.is_dunnable() && !old.is_outdated())
                    && (!new.is_dunnable() || amount(&new) < amount(old))
                {
                    totals.add(&old.balance().cloned().unwrap_or_default());
                }
            }
        }
        Ok(())
    }
}
