//! The index of items whose rows may change with the day, although nothing changes at their source.

use duebridge_model::RowTypeId;
use jiff::civil::Date;

use crate::keyspaces::{END, dirty_flag};
use crate::store::{Group, WriteBatch};
use crate::writer::Writer;
use crate::{CHUNK, Error, Ledgers};

pub(crate) fn note(index: &mut Group, day: Date, key: &str) {
    index.put(&format!("{day}{END}{key}"), &[]);
}

pub(crate) fn has_come(entry: &str, today: Date) -> bool {
    entry.split_once(END).is_some_and(|(day, _)| day.parse().is_ok_and(|day: Date| day <= today))
}

/// Flags the items whose day has come.
pub(crate) fn requeue(ledgers: &Ledgers, writer: &Writer, row_type: RowTypeId) -> Result<(), Error> {
    let object = ledgers.object(row_type);
    let index = ledgers.keyspaces.due(object);
    // Mostly nothing is due, so the first look is a short one.
    let mut limit = 1;
    loop {
        let mut entries = ledgers.keys(&index, None, limit)?;
        entries.retain(|entry| has_come(entry, writer.settings.today));
        if entries.is_empty() {
            return Ok(());
        }
        let mut writes = WriteBatch::default();
        let flags = writes.then(&ledgers.keyspaces.pending(object));
        for (_, key) in entries.iter().filter_map(|entry| entry.split_once(END)) {
            flags.put(&dirty_flag(key, "d"), &[]);
        }
        let done = writes.then(&index);
        entries.iter().for_each(|entry| done.delete(entry));
        writer.write(&writes)?;
        writer.check_deadline()?;
        limit = CHUNK;
    }
}
