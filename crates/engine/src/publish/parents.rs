//! Whether the target has a row's parents.

use std::collections::HashSet;

use duebridge_model::RowTypeId;
use twox_hash::XxHash3_64;

use crate::{Error, Ledgers};

/// About 18 MB. Past it the cache starts again, which costs only reads.
const MAX_CACHED: usize = 1_700_000;

/// Hashes of the ids known to be accepted. It must be cleared whenever rows may be deleted.
#[derive(Default)]
pub(crate) struct AcceptedParents(HashSet<u64, foldhash::fast::FixedState>);

fn hash(row_type: RowTypeId, id: &str) -> u64 {
    XxHash3_64::oneshot_with_seed(row_type.index() as u64, id.as_bytes())
}

impl AcceptedParents {
    pub(super) fn has(&self, row_type: RowTypeId, id: &str) -> bool {
        self.0.contains(&hash(row_type, id))
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Called before a diff, so that nothing is forgotten in the middle of one.
    pub(super) fn make_room(&mut self) {
        if self.0.len() > MAX_CACHED {
            self.clear();
        }
    }

    /// Brings into the cache those of `ids` that the target has accepted.
    pub(super) fn learn(
        &mut self,
        ledgers: &Ledgers,
        row_type: RowTypeId,
        mut ids: Vec<&str>,
    ) -> Result<(), Error> {
        ids.sort_unstable();
        ids.dedup();
        let keyspace = ledgers.keyspaces.accepted(ledgers.object(row_type));
        Ok(ledgers
            .pool
            .store()
            .get_many(&keyspace, &ids, &mut |index, _| self.0.extend([hash(row_type, ids[index])]))?)
    }
}
