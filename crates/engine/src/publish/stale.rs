//! Blocks the open rows whose current version cannot be delivered, by sending the old one with the reason `stale`.

use std::collections::BTreeSet;

use compact_str::CompactStringExt;
use duebridge_model::{Blocking, ItemTypeId, RowTypeId};
use jiff::Timestamp;
use twox_hash::XxHash3_64;

use super::decide::WAITS_FOR_SOURCE;
use crate::ledger::STALE;
use crate::outbox::{Entry, Origin, Outbox};
use crate::state::Commit;
use crate::store::WriteBatch;
use crate::{AcceptedVersion, Error, Ledgers, OpenVersion, RowError, RowErrorKind, RowState};

/// Sends the notices for these items of the index of outdated ones. The outbox must be empty.
pub(super) fn block(outbox: &mut Outbox, row_type: RowTypeId, keys: &[String]) -> Result<(), Error> {
    let ledgers = outbox.ledgers.clone();
    let Some(blocking) = &ledgers.pool.model().rows[row_type].blocking else { return Ok(()) };
    let (mut builder, retries) = (outbox.builder(row_type), outbox.retries_rejected(row_type));
    let mut edits = ledgers.edits(row_type);
    let found = ledgers.read(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
    for (key, mut ledger) in keys.iter().zip(found) {
        for row in ledger.rows.iter().filter(|row| row.needs_stale_notice() && (!row.stale_notice || retries))
        {
            if let Some((state, json)) = &notice(blocking, row) {
                builder.add(&Entry {
                    key,
                    state,
                    json,
                    origin: Origin::default(),
                    is_known: row.stale_notice,
                });
            }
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

/// Holds the dunnable rows of these items until their source has been read, which has them blocked.
pub(super) fn hold(
    ledgers: &Ledgers,
    row_type: RowTypeId,
    items: &[(ItemTypeId, String)],
    now: Timestamp,
) -> Result<WriteBatch, Error> {
    let own = items.iter().filter(|(item_type, _)| *item_type == ledgers.pool.model().rows[row_type].item);
    let keys = Vec::from_iter(own.map(|(_, key)| key.as_str()).collect::<BTreeSet<_>>());
    let message = "has changed at its source, and waits until it can be read from there";
    let mut edits = ledgers.edits(row_type);
    for (key, mut ledger) in keys.iter().zip(ledgers.read(row_type, &keys)?) {
        let mut rows =
            ledger.rows.iter_mut().filter(|row| row.is_dunnable() && !row.is_outdated()).peekable();
        if rows.peek().is_some() {
            rows.for_each(|row| {
                row.error = Some(RowError::new(RowErrorKind::Held, WAITS_FOR_SOURCE, message, now).into())
            });
            edits.save(key, &mut ledger);
        }
    }
    Ok(edits.into_writes())
}

fn notice(blocking: &Blocking, row: &RowState) -> Option<(RowState, Vec<u8>)> {
    let old = row.open.as_ref()?;
    let json = blocking.with_reason(&old.json, STALE)?;
    let mut reasons: Vec<&str> = old.reasons().filter(|reason| *reason != STALE).chain([STALE]).collect();
    reasons.sort_unstable();
    let hash = XxHash3_64::oneshot(&json);
    let state = RowState {
        id: row.id.clone(),
        accepted: Some(AcceptedVersion { hash, keep: false, balance: row.balance().cloned() }),
        open: Some(Box::new(OpenVersion { reasons: reasons.join_compact(" "), json: Box::default() })),
        parents: row.parents.clone(),
        suspect: row.suspect,
        stale_notice: true,
        ..RowState::default()
    };
    Some((state, json))
}
