//! Starting again from nothing.

use crate::store::Changes;

use super::{Commit, Publisher};
use crate::{CHUNK, Error};

impl Publisher {
    /// Forgets the pool's items, and all that was sent or is still to be sent to this target.
    pub fn wipe(&mut self) -> Result<(), Error> {
        while !self.state.outbox.is_empty() {
            self.dequeue(Commit::default())?;
        }
        let (model, spaces) = (self.model(), &self.ledgers.spaces);
        let of_rows = model.rows.iter().map(|row| &*row.name).flat_map(|object| {
            let marks = [spaces.pending(object), spaces.waiting(object), spaces.accepted(object)];
            marks.into_iter().chain([spaces.ledger(object), spaces.troubled(object), spaces.removing(object)])
        });
        let items = model.items.ids().map(|item_type| self.ledgers.pool.space(item_type));
        of_rows
            .chain([spaces.readers(), spaces.changed()])
            .chain(items)
            .try_for_each(|space| self.clear(&space))
    }

    /// Deletes every record of a space.
    pub fn clear(&self, space: &str) -> Result<(), Error> {
        loop {
            let (keys, mut changes) = (self.ledgers.keys(space, None, CHUNK)?, Changes::default());
            let gone = changes.then(space);
            keys.iter().for_each(|key| gone.delete(key));
            self.write(&changes)?;
            if keys.len() < CHUNK {
                return Ok(());
            }
            self.check_deadline()?;
        }
    }
}
