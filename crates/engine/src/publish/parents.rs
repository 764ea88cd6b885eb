//! Whether the target has a row's parents.

use std::collections::HashSet;

use duebridge_model::{Model, RowTypeId};
use twox_hash::XxHash3_64;

use super::Publisher;
use crate::Error;

/// About 18 MB. Past it the cache starts again, which costs only reads.
const MAX_CACHED: usize = 1_700_000;

/// Hashes of the ids known to be accepted.
#[derive(Default)]
pub(super) struct Cache(HashSet<u64, foldhash::fast::FixedState>);

fn hash(row_type: RowTypeId, id: &str) -> u64 {
    XxHash3_64::oneshot_with_seed(row_type.index() as u64, id.as_bytes())
}

impl Cache {
    pub(super) fn has(&self, row_type: RowTypeId, id: &str) -> bool {
        self.0.contains(&hash(row_type, id))
    }

    pub(super) fn forget(&mut self, row_type: RowTypeId, id: &str) {
        self.0.remove(&hash(row_type, id));
    }

    /// Called before a chunk of work, so that nothing is forgotten in the middle of one.
    pub(super) fn make_room(&mut self) {
        if self.0.len() > MAX_CACHED {
            self.0.clear();
        }
    }
}

/// Whether other items' rows name this type as a parent, so that its accepted ids are indexed.
pub(super) fn is_listed(model: &Model, row_type: RowTypeId) -> bool {
    model.rows.iter().flat_map(|row| &row.parents).any(|parent| parent.row == row_type && !parent.part_of)
}

impl Publisher {
    /// Brings into the cache those of `ids` that the target has accepted.
    pub(super) fn learn_parents(&mut self, row_type: RowTypeId, mut ids: Vec<&str>) -> Result<(), Error> {
        ids.sort_unstable();
        ids.dedup();
        let (store, space) =
            (self.ledgers.pool.engine.store(), self.ledgers.spaces.accepted(self.ledgers.object(row_type)));
        Ok(store
            .get_many(&space, &ids, &mut |index, _| self.parents.0.extend([hash(row_type, ids[index])]))?)
    }
}
