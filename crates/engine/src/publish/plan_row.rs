//! Carries out the decision on each row of one item: in its state, in the counts and in the next batch.

use std::hash::BuildHasher;
use std::sync::Arc;

use duebridge_model::{Rendered, Row, Unmappable, Value};
use foldhash::quality::FixedState;
use twox_hash::XxHash3_64;

use super::decide::{self, Absence, Decision, Given, Missing};
use super::links::link;
use super::plan::Plan;
use super::{Publisher, Seen};
use crate::ledger::Ledger;
use crate::tally::{Counted, Outcome, Sources};
use crate::{Accepted, RowState, Work};

impl Publisher {
    /// The rows that the item no longer gives. Says whether the ledger changed.
    pub(super) fn plan_missing(
        &self,
        plan: &mut Plan<'_>,
        work: &Work,
        given: &Rendered<'_>,
        ledger: &mut Ledger,
        wholes: Option<&Ledger>,
    ) -> bool {
        let mut dirty = false;
        for state in ledger
            .rows
            .iter_mut()
            .filter(|state| given.rows.binary_search_by(|row| row.id.cmp(&state.id)).is_err())
        {
            let before = state.clone();
            let row = Missing {
                deleted: !work.item.is_live(),
                in_doubt: given.uncertain || !given.waits_for.is_empty(),
                whole: wholes
                    .zip(plan.row.whole())
                    .and_then(|(wholes, index)| wholes.get(state.parents.get(index)?)),
            };
            let absence = if state.at_target() {
                decide::missing(&row, state, &self.settings, plan.now)
            } else {
                Absence::Wait
            };
            if matches!(absence, Absence::Remove) && state.removing {
                continue;
            }
            if state.trouble.is_some() {
                plan.tally.retract(state, plan.pass);
            }
            state.trouble = None;
            (state.left, state.removing) =
                (matches!(absence, Absence::Leave), matches!(absence, Absence::Remove));
            state.allowed = false;
            if let Absence::Trouble(trouble) = absence {
                plan.tally.retract(state, plan.pass);
                state.trouble = Some(trouble);
                plan.tally.count(
                    state,
                    Counted { pass: plan.pass, outcome: Outcome::Troubled, sources: Sources::default() },
                );
            }
            dirty |= *state != before;
        }
        dirty
    }

    /// One row that the item gives. Says whether the ledger changed.
    pub(super) fn plan_given(
        &self,
        plan: &mut Plan<'_>,
        work: &Work,
        rendered: &mut Rendered<'_>,
        position: usize,
        ledger: &mut Ledger,
        wholes: Option<&Ledger>,
    ) -> bool {
        let row = &mut rendered.rows[position];
        let mut fresh = RowState::default();
        let stored = ledger.get(&row.id).is_some();
        let state = if stored { ledger.entry(&row.id) } else { &mut fresh };
        let earlier = plan.tally.retract(state, plan.pass);
        let read_now = if work.read { sources(row, plan.seen) } else { Sources::default() };
        let sources = read_now.max(earlier.unwrap_or_default().sources);
        let json = row.content.as_ref().map_or(&[][..], |ready| &rendered.json[ready.json.clone()]);
        let hash = XxHash3_64::oneshot(json);
        if let Some(balance) = row.content.as_ref().ok().and_then(|ready| ready.balance.as_ref())
            && read_now.read > 0
            && earlier.is_none_or(|earlier| earlier.sources.read == 0)
        {
            plan.totals.add(balance);
        }

        // The last parent is the most specific, and the target cannot have it without its own parents.
        let missing_parent = row.content.as_ref().ok().and_then(|ready| {
            plan.row.parents.iter().zip(&ready.parents).enumerate().rev().find_map(|(index, (parent, id))| {
                let there = id.is_empty()
                    || !self.rows.contains(&parent.row)
                    || has_parent_already(Some(state), index, id)
                    || match parent.part_of {
                        true => wholes
                            .and_then(|wholes| wholes.get(id))
                            .is_some_and(|whole| whole.accepted.is_some()),
                        false => self.parents.has(parent.row, id),
                    };
                (!there).then_some((index, plan.model.rows[parent.row].name.as_str(), id.as_str()))
            })
        });
        let mut given = Given {
            content: row.content.as_ref().map(|ready| (ready, hash)),
            waits_for: &rendered.waits_for,
            missing_parent: missing_parent.map(|(_, object, id)| (object, id)),
            tried: earlier.is_some(),
        };
        let mut decision = decide::given(&given, state, &self.settings, plan.now);
        if matches!(decision, Decision::Send)
            && !plan.sent_ids.insert(FixedState::default().hash_one(&row.id))
        {
            let message =
                Arc::from("another item gives a row with this id; make the model's `id` hold the whole key");
            let duplicate = Unmappable { code: "duplicate_id".to_owned(), message };
            given.content = Err(&duplicate);
            decision = decide::given(&given, state, &self.settings, plan.now);
        }

        let mut dirty = earlier.is_some() || state.left || state.removing;
        (state.left, state.removing, state.allowed) = (false, false, false);
        let counted = |outcome| Counted { pass: plan.pass, outcome, sources };
        if let Decision::Trouble(trouble) = decision {
            if let Some((index, _, id)) = missing_parent.filter(|_| trouble.parent.is_some()) {
                link(&mut plan.waiting[index], id, &plan.row.name, &work.key);
            }
            let state = ledger.entry(&row.id);
            state.trouble = Some(trouble);
            plan.tally.count(state, counted(Outcome::Troubled));
            return true;
        }
        let Ok(ready) = &mut row.content else { return dirty };
        let accepted = Some(Accepted { hash, keep: ready.keep, balance: ready.balance.take() });
        let parents = std::mem::take(&mut ready.parents);
        if let Decision::Send = decision {
            plan.tally.enter(sources, 1);
            let (id, counted) = (row.id.clone(), counted(Outcome::Stored));
            plan.packer.add(
                &work.key,
                &RowState { id, accepted, parents, suspect: state.suspect, counted, ..RowState::default() },
                json,
            );
            return dirty;
        }
        // A changed model can mean more, or other things, by the same row.
        dirty |= state.trouble.take().is_some() || state.accepted != accepted || state.parents != parents;
        (state.accepted, state.parents) = (accepted, parents);
        if plan.listed && !std::mem::replace(&mut state.listed, true) {
            plan.edits.accepted.put(&row.id, &[]);
            dirty = true;
        }
        if earlier.is_some_and(|earlier| earlier.outcome == Outcome::Stored) {
            plan.tally.count(state, counted(Outcome::Stored));
        } else if sources.read > 0 {
            plan.tally.count(state, counted(Outcome::Unchanged));
        }
        dirty
    }
}

/// A parent is not deleted before its children, so the target has the one that it accepted this row with.
pub(super) fn has_parent_already(state: Option<&RowState>, index: usize, id: &str) -> bool {
    state.is_some_and(|state| {
        state.accepted.is_some()
            && !state.unknown
            && state.parents.get(index).is_some_and(|known| known == id)
    })
}

fn sources(row: &Row, seen: &dyn Fn(&[Value]) -> Seen) -> Sources {
    let mut sources = Sources::default();
    for seen in row.sources.parts().iter().map(|source| seen(source.parts())) {
        sources.read += u64::from(seen != Seen::No);
        sources.in_window += u64::from(seen == Seen::InWindow);
    }
    sources
}
