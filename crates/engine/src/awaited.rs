//! Rows that wait for an id: for a parent to be accepted, or for another item to give the id up.
//!
//! Such a row is [linked](crate::lookups::Readers) to the id as if it had looked it up.

use std::collections::BTreeSet;

use crate::keyspaces::{END, Keyspaces, dirty_flag};
use crate::lookups::Subject;
use crate::outbox::Outbox;
use crate::store::{Group, WriteBatch};
use crate::{CHUNK, Error, PipelineState};

fn name(object: &str, id: &str) -> String {
    format!("/{object}/{id}")
}

pub(crate) fn subject(object: &str, id: &str) -> Subject {
    Subject::of(&name(object, id))
}

/// The dirty flags that requeue whatever waits for these ids.
pub(crate) fn flags(keyspaces: &Keyspaces, object: &str, ids: &[String]) -> Group {
    let mut flags = Group::new(&keyspaces.changed());
    ids.iter().for_each(|id| flags.put(&dirty_flag(&name(object, id), "w"), &[]));
    flags
}

impl PipelineState {
    /// Whether some row may wait for an id of this object.
    pub(crate) fn is_awaited(&self, object: &str) -> bool {
        self.awaited.as_ref().is_some_and(|objects| objects.contains(object))
    }

    pub(crate) fn has_awaited(&self) -> bool {
        self.awaited.as_ref().is_some_and(|objects| !objects.is_empty())
    }
}

/// An object that is awaited costs a flag for each row that arrives, so that ends with the last error.
pub(crate) fn forget_if_none_waits(outbox: &mut Outbox) -> Result<(), Error> {
    let Outbox { ledgers, committer, .. } = outbox;
    if committer.state.has_awaited() {
        for row_type in ledgers.pool.model().rows.ids() {
            if !ledgers.rejects(row_type, None, 1)?.is_empty() {
                return Ok(());
            }
        }
        committer.state.awaited = Some(BTreeSet::new());
    }
    Ok(())
}

/// Format 1 had a record for each link. Its items are flagged, and are linked anew when they are compared.
pub(crate) fn replace_format_1_links(outbox: &mut Outbox) -> Result<(), Error> {
    let Outbox { ledgers, committer, .. } = outbox;
    for row in ledgers.pool.model().rows.iter() {
        let keyspace = ledgers.keyspaces.format_1_waiting(&row.name);
        loop {
            let (links, mut writes) = (ledgers.keys(&keyspace, None, CHUNK)?, WriteBatch::default());
            let waiting: BTreeSet<_> =
                links.iter().filter_map(|link| link.split_once(END)?.1.split_once(END)).collect();
            for of_object in Vec::from_iter(waiting).chunk_by(|a, b| a.0 == b.0) {
                let flags = writes.then(&ledgers.keyspaces.pending(of_object[0].0));
                of_object.iter().for_each(|(_, key)| flags.put(&dirty_flag(key, "w"), &[]));
            }
            let gone = writes.then(&keyspace);
            links.iter().for_each(|link| gone.delete(link));
            committer.writer.write(&writes)?;
            if links.len() < CHUNK {
                break;
            }
            committer.writer.check_deadline()?;
        }
    }
    committer.state.awaited = Some(BTreeSet::new());
    Ok(())
}
