//! Writes a batch's delivery result into its rows' states. Doing so twice, as after a crash, changes nothing more.

use std::collections::HashMap;

use duebridge_model::RowTypeId;
use jiff::Timestamp;

use super::batch::Sent;
use crate::ledger::{Counted, RowOutcome, Sources};
use crate::state::Committer;
use crate::store::{Group, WriteBatch};
use crate::target::Rejection;
use crate::{Error, Ledgers, Queued, RowError, RowErrorKind, RowState, awaited, keyspaces};

/// The code of a row that is held because the target takes no rows of its object.
pub(crate) const NOT_SENT: &str = "not_sent";

pub(crate) enum DeliveryResult<'a> {
    /// The target took every row but these, which are by id.
    Answered(HashMap<&'a str, &'a Rejection>),
    /// Each row may or may not have been taken, and goes again with the next pass.
    Unknown,
    /// The batch was not sent, or no longer is, because its lane has been stopped.
    HeldBack,
}

impl<'a> DeliveryResult<'a> {
    /// `None` if the answer does not account for each of the rows that were sent.
    pub(super) fn of(
        sent: &[Sent<'_>],
        accepted: usize,
        rejected: &'a [Rejection],
    ) -> Result<Option<Self>, Error> {
        let rejections: HashMap<_, _> =
            rejected.iter().map(|rejection| (&*rejection.id, rejection)).collect();
        let mut named = 0;
        for Sent { row, .. } in sent.iter().filter(|_| !rejected.is_empty()) {
            named += usize::from(rejections.contains_key(&*row.state()?.id));
        }
        Ok((named == rejected.len() && accepted == sent.len() - named).then_some(Self::Answered(rejections)))
    }
}

/// Counts the rows, requeues what waited for them, and gives the writes that must land before the batch leaves the outbox.
pub(super) fn acknowledge(
    ledgers: &Ledgers,
    committer: &mut Committer,
    row_type: RowTypeId,
    batch: &Queued,
    sent: &[Sent<'_>],
    result: &DeliveryResult<'_>,
) -> Result<WriteBatch, Error> {
    let Committer { writer, state, .. } = committer;
    let model = ledgers.pool.model();
    let listed = model.is_parent_of_other_items(row_type);
    let awaited = state.is_awaited(&batch.object);
    let all_accepted = matches!(result, DeliveryResult::Answered(rejections) if rejections.is_empty());
    let now = writer.settings.clock.now();
    let pass = state.pass;
    let tally = state.tally(&batch.object);

    let mut keys: Vec<&str> = sent.iter().map(|row| row.key).collect();
    keys.dedup();
    let mut edits = ledgers.edits(row_type);
    edits.anticipate(keys.len());
    let mut flags = Group::new(&ledgers.keyspaces.pending(&batch.object));
    let mut arrived = Vec::new();
    // In a tree, a row may also wait for another to move.
    let is_tree = ledgers.pool.model().own_parent(row_type).is_some();
    for (rows, mut ledger) in sent.chunk_by(|a, b| a.key == b.key).zip(ledgers.read(row_type, &keys)?) {
        // Most rows are new and accepted, and then the batch holds their states as they are to be stored.
        let is_new = ledger.rows.is_empty() && rows.iter().all(|sent| sent.row.is_just_stored(pass));
        if all_accepted && is_new && !listed && !awaited {
            edits.create(rows[0].key, |out| rows.iter().for_each(|sent| sent.encode_state(out)));
            tally.stored += rows.len() as u64;
            continue;
        }
        for row @ Sent { key, .. } in rows {
            let sent = row.state()?;
            let state = ledger.entry(&sent.id);
            let is_delete = sent.accepted.is_none();
            let mut sources = sent.counted.sources;
            let rejection = match result {
                DeliveryResult::Answered(rejections) => rejections.get(&*sent.id),
                DeliveryResult::Unknown | DeliveryResult::HeldBack => None,
            };
            let is_unknown = matches!(result, DeliveryResult::Unknown);
            let is_taken = matches!(result, DeliveryResult::Answered(_)) && rejection.is_none();
            let may_be_taken = is_unknown || (batch.may_be_stored && !is_taken);
            state.suspect |= is_unknown || (batch.suspect && !is_taken);
            if sent.stale_notice {
                state.unknown |= may_be_taken;
                state.stale_notice |= rejection.is_some();
                if is_taken {
                    become_stale(state, sent);
                }
                continue;
            }
            if is_delete && (is_taken || may_be_taken) && listed {
                edits.accepted.delete(&sent.id);
                state.listed = false;
            }
            let is_refresh = sent.counted.outcome == RowOutcome::Refreshed;
            if may_be_taken {
                become_unknown(state, &sent);
            }
            let outcome = match (result, rejection) {
                (DeliveryResult::Unknown, _) => {
                    state.error = None;
                    state.counted = Counted::default();
                    flags.put(&keyspaces::dirty_flag(key, format_args!("u{}", batch.sequence)), &[]);
                    continue;
                }
                (DeliveryResult::HeldBack, _) if is_refresh && !state.unknown => RowOutcome::Unchanged,
                (DeliveryResult::HeldBack, _) => {
                    if !batch.lane.is_known || state.error.is_none() {
                        let message = "the target has taken no rows of this object, so this one waits for the next pass";
                        fail(state, sent, RowErrorKind::Held, NOT_SENT, message, now);
                    }
                    RowOutcome::Failed
                }
                (_, Some(Rejection { code, message, .. })) => {
                    // The target refuses what it is thought to have, so it may not have it.
                    state.unknown |= is_refresh;
                    fail(state, sent, RowErrorKind::Rejected, code, message, now);
                    RowOutcome::Failed
                }
                (_, None) => {
                    if is_delete && !keyspaces::starts_with_key(&sent.id, key) {
                        edits.owners.delete(&sent.id);
                    }
                    if listed && !is_delete && !state.listed {
                        edits.accepted.put(&sent.id, &[]);
                    }
                    if awaited && !is_delete && (is_tree || !(listed && state.listed)) {
                        arrived.push(sent.id.to_string());
                    }
                    *state = RowState {
                        id: sent.id,
                        accepted: sent.accepted,
                        open: sent.open,
                        parents: sent.parents,
                        listed,
                        ..RowState::default()
                    };
                    if is_refresh { RowOutcome::Refreshed } else { RowOutcome::Stored }
                }
            };
            if batch.pass != pass {
                sources = Sources::default();
                tally.enter(sources, 1);
            }
            state.counted = Counted { pass, outcome, sources };
            tally.conclude(state, 1);
        }
        edits.save(rows[0].key, &mut ledger);
    }
    let mut writes = WriteBatch::default();
    writes.push(awaited::flags(&ledgers.keyspaces, &batch.object, &arrived));
    writes.push(flags);
    writes.append(edits.into_writes());
    Ok(writes)
}

fn become_unknown(state: &mut RowState, sent: &RowState) {
    state.unknown = true;
    if let (Some(old), Some(new)) = (&mut state.accepted, &sent.accepted) {
        old.keep &= new.keep;
    }
    // Of two versions that the target may have, the one that can be dunned for more counts, with its parents and balance.
    let dunnable = |row: &RowState| row.is_dunnable().then(|| row.balance().map(|balance| balance.amount));
    if state.open.is_none() || (sent.open.is_some() && dunnable(sent) >= dunnable(state)) {
        state.open.clone_from(&sent.open);
        state.parents.clone_from(&sent.parents);
        if let Some(old) = state.accepted.as_mut().filter(|_| sent.open.is_some()) {
            old.balance = sent.balance().cloned();
        }
    }
}

/// The row keeps its error and its count, since its current version is still not delivered.
fn become_stale(state: &mut RowState, sent: RowState) {
    state.accepted = sent.accepted;
    state.open = sent.open;
    state.unknown = false;
    state.stale_notice = false;
}

fn fail(state: &mut RowState, sent: RowState, kind: RowErrorKind, code: &str, message: &str, now: Timestamp) {
    let mut error = RowError::new(kind, code, message, state.failing_since(kind, now));
    // An erasure and a search for a debtor's rows go by the parents.
    if !state.at_target() {
        state.parents = sent.parents;
    }
    if let Some(refused) = sent.accepted {
        error.hash = refused.hash;
        error.balance = refused.balance;
    }
    state.error = Some(Box::new(error));
}
