//! Has items published again, and their rows sent whatever the target is thought to hold.

use duebridge_model::RowTypeId;

use crate::ledger::Counted;
use crate::store::Chunks;
use crate::writer::Writer;
use crate::{CHUNK, Error, Ledgers, RowErrorKind, RowState};

pub(crate) type Pick<'a> = &'a dyn Fn(&RowState) -> bool;

/// Works on the rows of one type.
pub(crate) struct Resend<'a> {
    pub ledgers: &'a Ledgers,
    pub writer: &'a Writer,
    pub row_type: RowTypeId,
}

impl Resend<'_> {
    pub(crate) fn ledger_keyspace(&self) -> String {
        self.ledgers.keyspaces.ledger(self.ledgers.object(self.row_type))
    }

    pub(crate) fn item_keyspace(&self) -> String {
        self.ledgers.pool.space(self.ledgers.pool.model().rows[self.row_type].item)
    }

    /// Has the picked rows sent again, and says how many those are.
    pub(crate) fn picked(&self, pick: Pick<'_>) -> Result<u64, Error> {
        let keyspace = self.ledger_keyspace();
        let chunks = Chunks::new(CHUNK, |after, limit| self.ledgers.keys(&keyspace, after, limit));
        chunks.map(|keys| self.distrust(&keys?, pick)).sum()
    }

    /// Has every row of the items from the key `first` to the key `last` sent again.
    pub(crate) fn range(&self, first: &str, last: &str) -> Result<(), Error> {
        let keyspace = self.item_keyspace();
        let stored = self.ledgers.pool.store().get(&keyspace, first)?.map(|_| Ok(vec![first.to_owned()]));
        let later = Chunks::new(CHUNK, |after, limit| self.ledgers.keys(&keyspace, after, limit));
        for keys in stored.into_iter().chain(later.after(Some(first))) {
            let keys = keys?;
            let within = &keys[..keys.partition_point(|key| key.as_str() <= last)];
            self.writer.write(&self.ledgers.flags(self.row_type, within))?;
            self.distrust(within, &|_| true)?;
            if within.len() < keys.len() {
                break;
            }
        }
        Ok(())
    }

    /// Stops trusting that the target has the picked rows of these items, and says how many rows those are.
    pub(crate) fn distrust(&self, keys: &[String], pick: Pick<'_>) -> Result<u64, Error> {
        let ledgers =
            self.ledgers.read(self.row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        let mut edits = self.ledgers.edits(self.row_type);
        let mut changed = Vec::new();
        let mut count = 0;
        for (key, mut ledger) in keys.iter().zip(ledgers) {
            let before = count;
            for row in ledger.rows.iter_mut().filter(|row| !row.retained && pick(row)) {
                row.unknown = row.at_target();
                row.error.take_if(|error| error.kind == RowErrorKind::Rejected);
                row.counted = Counted::default();
                count += 1;
            }
            if count > before {
                edits.save(key, &mut ledger);
                changed.push(key);
            }
        }
        let mut writes = self.ledgers.flags(self.row_type, changed);
        writes.append(edits.into_writes());
        self.writer.write(&writes).map(|()| count)
    }
}
