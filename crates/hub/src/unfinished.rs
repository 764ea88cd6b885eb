//! The mark of a replay that has begun to change items. While it stands they are half old and half new, and
//! nothing is published.

use duebridge_engine::store::WriteBatch;
use duebridge_formats::{DateOrder, DecimalMark};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::records::{Keyspace, Records};

const KEY: &str = "unfinished-replay";

/// What its request has said.
#[derive(Serialize, Deserialize)]
pub(crate) struct UnfinishedReplay {
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

impl UnfinishedReplay {
    pub(crate) fn of(records: &Records) -> Result<Option<Self>> {
        records.get(Keyspace::Counters, KEY)
    }

    pub(crate) fn save(&self, records: &Records) -> Result<()> {
        records.save(Keyspace::Counters, KEY, self)
    }

    pub(crate) fn clear(records: &Records) -> Result<()> {
        let mut changes = WriteBatch::default();
        changes.then(&records.keyspace(Keyspace::Counters)).delete(KEY);
        Ok(records.store.write(None, &changes)?)
    }
}
