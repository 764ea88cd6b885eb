//! Blocks the open rows whose current version cannot be delivered, by sending the old one with the reason `stale`.

use compact_str::CompactStringExt;
use duebridge_model::{Blocking, RowTypeId};
use twox_hash::XxHash3_64;

use crate::ledger::STALE;
use crate::outbox::Outbox;
use crate::state::Commit;
use crate::store::WriteBatch;
use crate::{AcceptedVersion, Error, Ledgers, OpenVersion, RowState};

/// Sends the notices for these items of the index of outdated ones. The outbox must be empty.
pub(super) fn block(outbox: &mut Outbox, row_type: RowTypeId, keys: &[String]) -> Result<(), Error> {
    let ledgers = outbox.ledgers.clone();
    let Some(blocking) = &ledgers.pool.model().rows[row_type].blocking else { return Ok(()) };
    let mut builder = outbox.builder(row_type);
    let mut edits = ledgers.edits(row_type);
    let found = ledgers.read(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
    for (key, mut ledger) in keys.iter().zip(found) {
        let wanted = |row: &&RowState| {
            row.needs_stale_notice() && (!row.stale_notice || outbox.destination.retry_rejected)
        };
        for notice in ledger.rows.iter().filter(wanted).filter_map(|row| notice(blocking, row)) {
            builder.add(key, &notice, notice.open.as_ref().map_or(&[], |open| &open.json));
        }
        // A crash may have left the entry behind.
        ledger.indexed[2] = true;
        edits.index(key, &ledger);
    }
    outbox.push(builder)?;
    outbox.commit_and_send(Commit { after: edits.into_writes(), ..Commit::default() })
}

/// Marks the open rows of these items as outdated.
pub(super) fn abandon(ledgers: &Ledgers, row_type: RowTypeId, keys: &[String]) -> Result<WriteBatch, Error> {
    let mut edits = ledgers.edits(row_type);
    let found = ledgers.read(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
    for (key, mut ledger) in keys.iter().zip(found) {
        if ledger.rows.iter().any(|row| row.open.is_some() && !row.missing) {
            ledger.rows.iter_mut().for_each(|row| row.missing |= row.open.is_some());
            edits.save(key, &mut ledger);
        }
    }
    Ok(edits.into_writes())
}

fn notice(blocking: &Blocking, row: &RowState) -> Option<RowState> {
    let old = row.open.as_ref()?;
    let json = blocking.with_reason(&old.json, STALE)?;
    let mut reasons: Vec<&str> = old.reasons().filter(|reason| *reason != STALE).chain([STALE]).collect();
    reasons.sort_unstable();
    let hash = XxHash3_64::oneshot(&json);
    Some(RowState {
        id: row.id.clone(),
        accepted: Some(AcceptedVersion { hash, keep: false, balance: row.balance().cloned() }),
        open: Some(Box::new(OpenVersion { reasons: reasons.join_compact(" "), json: json.into() })),
        parents: row.parents.clone(),
        suspect: row.suspect,
        stale_notice: true,
        ..RowState::default()
    })
}
