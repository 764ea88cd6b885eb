//! Writes a batch's fate into its rows' states. Doing so twice, as after a crash, changes nothing more.

use std::collections::HashMap;

use crate::store::{Changes, Group};
use crate::target::Rejection;
use duebridge_model::words::same;
use jiff::Timestamp;

use super::parcel::{Parcel, Sent};
use super::{Commit, Publisher, Queued, parents};
use crate::tally::{Counted, Outcome, Sources};
use crate::{Error, RowState, Trouble, TroubleKind, spaces};

pub(super) enum Fate<'a> {
    Answered {
        accepted: usize,
        rejected: &'a [Rejection],
    },
    /// Each row may or may not have been taken.
    Unknown {
        suspect: bool,
    },
}

impl Publisher {
    /// Settles the outbox's first batch. Does nothing, and says so, if the answer does not account for its rows.
    pub(super) fn settle(&mut self, parcel: &Parcel, fate: Fate<'_>) -> Result<bool, Error> {
        let (batch, model, sent) = (self.state.outbox[0].clone(), self.model(), parcel.rows()?);
        let mut rejections = HashMap::new();
        if let Fate::Answered { accepted, rejected } = fate {
            rejections.extend(rejected.iter().map(|rejection| (rejection.id.as_str(), rejection)));
            let mut named = 0;
            for Sent { row, .. } in sent.iter().filter(|_| !rejected.is_empty()) {
                named += usize::from(rejections.contains_key(&*row.state()?.id));
            }
            if named != rejected.len() || accepted != sent.len() - named {
                return Ok(false);
            }
            self.state.target_works |= accepted > 0;
        }
        // The model has lost the object since the batch was planned, so there is no state to keep.
        let Some(row_type) = model.row(&batch.object) else {
            return self.dequeue(Commit::default()).map(|()| true);
        };

        let mut keys: Vec<&str> = sent.iter().map(|row| row.key).collect();
        keys.dedup_by(|a, b| same(a.as_bytes(), b.as_bytes()));
        let ledgers = self.ledgers.read(row_type, &keys)?;
        let (listed, awaited) = (parents::is_listed(&model, row_type), self.is_awaited(row_type)?);
        let (mut edits, mut arrived) = (self.ledgers.edits(row_type), Vec::new());
        edits.anticipate(keys.len());
        let mut marks = Group::new(&self.ledgers.spaces.pending(&batch.object));
        let (pass, now) = (self.state.pass, self.settings.clock.now());
        let tally = self.state.tallies.entry(batch.object.clone()).or_default();
        let all_is_well = matches!(fate, Fate::Answered { rejected: [], .. }) && !listed && !awaited;
        for (rows, mut ledger) in sent.chunk_by(|a, b| same(a.key.as_bytes(), b.key.as_bytes())).zip(ledgers)
        {
            // Most rows are new and accepted, and then the batch holds their states as they are to be stored.
            if all_is_well && ledger.rows.is_empty() && rows.iter().all(|sent| sent.row.is_just_stored(pass))
            {
                edits.create(rows[0].key, rows.iter().map(|sent| sent.row.bytes));
                tally.stored += rows.len() as u64;
                continue;
            }
            for Sent { key, row, .. } in rows {
                let sent = row.state()?;
                let state = ledger.entry(&sent.id);
                let (delete, mut sources) = (sent.accepted.is_none(), sent.counted.sources);
                let rejection = if rejections.is_empty() { None } else { rejections.get(&*sent.id) };
                if delete && rejection.is_none() && listed {
                    edits.accepted.delete(&sent.id);
                    self.parents.forget(row_type, &sent.id);
                    state.listed = false;
                }
                let outcome = match (&fate, rejection) {
                    (Fate::Unknown { suspect }, _) => {
                        become_unknown(state, sent, *suspect);
                        marks.put(&spaces::mark(key, format_args!("u{}", batch.sequence)), &[]);
                        continue;
                    }
                    (_, Some(rejection)) => {
                        become_rejected(state, sent, rejection, now);
                        Outcome::Troubled
                    }
                    (_, None) => {
                        if listed && !delete && !state.listed {
                            edits.accepted.put(&sent.id, &[]);
                        }
                        if awaited && !delete {
                            arrived.push(sent.id.to_string());
                        }
                        *state = RowState {
                            id: sent.id,
                            accepted: sent.accepted,
                            parents: sent.parents,
                            listed,
                            ..RowState::default()
                        };
                        Outcome::Stored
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
        self.wake(&self.ledgers.spaces.waiting(&batch.object), &arrived, true)?;
        let mut before = Changes::default();
        before.push(marks);
        before.append(edits.into_changes());
        self.dequeue(Commit { before, ..Commit::default() }).map(|()| true)
    }

    /// A batch whose bytes are gone, as after a partial restore: nothing is known of its items' rows.
    pub(super) fn replace_lost(&mut self, batch: &Queued) -> Result<(), Error> {
        tracing::warn!(
            object = batch.object,
            sequence = batch.sequence,
            "a batch is missing from the outbox; its rows go again"
        );
        if let Some(row_type) = self.model().row(&batch.object) {
            self.doubt(row_type, (&batch.items.0, Some(&batch.items.1)), &|_| true)?;
        }
        if batch.pass == self.state.pass {
            let error = "a batch vanished from the outbox while it waited; see what else deletes files there, and run again";
            self.state.failure = Some(error.to_owned());
            return self.dequeue(Commit::default()).and(Err(Error::Target(error.to_owned())));
        }
        self.dequeue(Commit::default())
    }
}

fn become_unknown(state: &mut RowState, sent: RowState, suspect: bool) {
    (state.unknown, state.suspect, state.trouble) = (true, state.suspect || suspect, None);
    state.counted = Counted::default();
    if let (Some(old), Some(new)) = (&mut state.accepted, &sent.accepted) {
        old.keep &= new.keep;
    }
    state.parents = sent.parents;
}

fn become_rejected(state: &mut RowState, sent: RowState, rejection: &Rejection, now: Timestamp) {
    let earlier = state.trouble.as_ref().filter(|trouble| trouble.kind == TroubleKind::Rejected);
    let since = earlier.map_or(now, |trouble| trouble.since);
    let mut trouble = Trouble::new(TroubleKind::Rejected, &rejection.code, &rejection.message, since);
    if let Some(refused) = sent.accepted {
        (trouble.hash, trouble.balance) = (refused.hash, refused.balance);
    }
    state.trouble = Some(Box::new(trouble));
}
