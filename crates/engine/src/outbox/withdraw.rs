//! Takes rows back that wait in the outbox, so that an erasure sends none of them.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_model::ItemTypeId;

use super::Outbox;
use super::acknowledge::{DeliveryResult, acknowledge};
use super::answer::Front;
use super::queued::Cargo;
use crate::state::Commit;
use crate::{Error, Queued};

impl Outbox {
    /// Empties the outbox without sending a row. A job is waited for, since the target has its rows already and might
    /// store them on top of what is sent next.
    pub(crate) fn withdraw(&mut self) -> Result<(), Error> {
        while let Some(batch) = self.committer.state.outbox.front().cloned() {
            if batch.job.is_some() {
                self.deliver_first()?;
            } else if let Some(stored) = self.read(&batch)? {
                Front { outbox: self, batch, stored }.withdraw()?;
            } else {
                self.replace_lost(&batch)?;
            }
        }
        Ok(())
    }

    /// Takes the rows of these items out of the waiting batches. The target may have got them already, so their ledgers
    /// say that nothing is known of them. A batch that the target has taken as a job stays, since it is only asked after.
    pub(crate) fn withdraw_items(
        &mut self,
        items: &BTreeMap<ItemTypeId, BTreeSet<String>>,
    ) -> Result<(), Error> {
        let ledgers = self.ledgers.clone();
        let model = ledgers.pool.model();
        for place in (0..self.len()).rev() {
            let batch = self.committer.state.outbox[place].clone();
            let has_rows_to_send = batch.job.is_none() && batch.lane.cargo != Cargo::Deletes;
            let Some(row_type) = model.row(&batch.object).filter(|_| has_rows_to_send) else { continue };
            let Some(keys) = items.get(&model.rows[row_type].item) else { continue };
            let Some(stored) = self.read(&batch)? else { continue };
            let (withdrawn, others): (Vec<_>, Vec<_>) =
                stored.rows()?.into_iter().partition(|row| keys.contains(row.key));
            if withdrawn.is_empty() {
                continue;
            }
            let mut builder = self.builder(row_type);
            others.iter().try_for_each(|row| builder.copy(batch.lane, row, &stored.body))?;
            let pieces = self.store(builder)?;
            let before = acknowledge(
                &ledgers,
                &mut self.committer,
                row_type,
                &batch,
                &withdrawn,
                &DeliveryResult::Unknown,
            )?;
            let outbox = &mut self.committer.state.outbox;
            outbox.remove(place);
            for Queued { sequence, key, digest, rows, items, .. } in pieces.into_iter().rev() {
                let rest = Queued { may_be_stored: true, sent: None, ..batch.clone() };
                outbox.insert(place, Queued { sequence, key, digest, rows, items, ..rest });
            }
            self.committer.commit(Commit { before, ..Commit::default() })?;
            self.destination.outbox.delete(&self.blob_name(&batch))?;
        }
        Ok(())
    }
}
