//! Carries out the decision on each row of one item: in its state, in the counts and in the next batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use duebridge_model::{Model, Ready, Rendered, Row, RowType, RowTypeId};
use jiff::Timestamp;
use twox_hash::XxHash3_64;

use super::decide::{self, Absence, Decision, Given, Missing};
use super::owners::Refused;
use super::parents::AcceptedParents;
use crate::dependents::link;
use crate::keyspaces::{self, Keyspaces};
use crate::ledger::{Counted, Edits, Ledger, RowOutcome, Sources};
use crate::outbox::{BatchBuilder, Outbox};
use crate::store::Group;
use crate::window::{Counter, Seen};
use crate::{AcceptedVersion, Destination, ReasonKind, RowError, RowErrorKind, RowState, Tally, Totals};

/// The cause of a dirty flag whose item's rows another item may have overwritten.
pub(super) const OVERWRITTEN: &str = "o";

/// One item, and what is known around it.
pub(super) struct Compared<'a> {
    pub key: &'a str,
    pub is_live: bool,
    pub read: bool,
    /// The item's own rows of the type that this one is a part of.
    pub own_parents: Option<&'a Ledger>,
    pub parents: &'a AcceptedParents,
    pub refused: &'a Refused,
}

pub(super) struct RowDiff<'a> {
    model: &'a Model,
    row: &'a RowType,
    destination: Arc<Destination>,
    keyspaces: Keyspaces,
    counter: Counter<'a>,
    now: Timestamp,
    pass: u64,
    listed: bool,
    /// The row types that the target is sent.
    pub sent: Vec<RowTypeId>,
    pub tally: Tally,
    pub totals: Totals,
    pub builder: BatchBuilder,
    pub edits: Edits,
    /// Links from the ids that rows wait for, by object.
    pub waiting: BTreeMap<&'a str, Group>,
    pub flags: Group,
    /// The ids that items have stopped giving.
    pub released: Vec<String>,
}

impl<'a> RowDiff<'a> {
    pub(super) fn new(model: &'a Model, outbox: &Outbox, row_type: RowTypeId, counter: Counter<'a>) -> Self {
        let row = &model.rows[row_type];
        let state = &outbox.committer.state;
        Self {
            model,
            row,
            destination: outbox.destination.clone(),
            keyspaces: outbox.ledgers.keyspaces.clone(),
            counter,
            now: outbox.committer.writer.settings.clock.now(),
            pass: state.pass,
            listed: model.is_parent_of_other_items(row_type),
            sent: outbox.ledgers.pool.route(&outbox.destination.name),
            tally: state.tallies.get(&row.name).cloned().unwrap_or_default(),
            totals: state.read_totals.get(&row.name).cloned().unwrap_or_default(),
            builder: outbox.builder(row_type),
            edits: outbox.ledgers.edits(row_type),
            waiting: BTreeMap::new(),
            flags: Group::new(&outbox.ledgers.keyspaces.pending(&row.name)),
            released: Vec::new(),
        }
    }

    pub(super) fn compare(&mut self, item: &Compared<'_>, rendered: &mut Rendered<'_>, ledger: &mut Ledger) {
        for (rule, source) in rendered.dropped.iter().filter(|_| item.read) {
            if let seen @ (Seen::Yes | Seen::InWindow) = self.counter.seen(source.parts()) {
                self.tally.drop_locally(ReasonKind::Rule, rule, item.key, seen == Seen::InWindow);
            }
        }
        let mut changed = false;
        for state in &mut ledger.rows {
            if rendered.rows.binary_search_by(|row| row.id.cmp(&state.id)).is_err() {
                let before = state.clone();
                self.missing(item, rendered, state);
                changed |= *state != before;
            }
        }
        let Rendered { rows, json, waits_for, .. } = rendered;
        for row in rows {
            changed |= self.given(item, row, json, waits_for, ledger);
        }
        if changed {
            self.edits.save(item.key, ledger);
        }
    }

    /// A row that the item no longer gives.
    fn missing(&mut self, item: &Compared<'_>, given: &Rendered<'_>, state: &mut RowState) {
        let row = Missing {
            deleted: !item.is_live,
            in_doubt: given.uncertain || !given.waits_for.is_empty(),
            parent: item
                .own_parents
                .zip(self.row.whole())
                .and_then(|(ledger, index)| ledger.get(state.parents.get(index)?)),
        };
        let absence = if state.at_target() {
            decide::missing(&row, state, &self.destination, self.now)
        } else {
            Absence::Wait
        };
        if matches!(absence, Absence::Remove) && state.removing {
            return;
        }
        if matches!(absence, Absence::Remove) || !state.at_target() {
            self.released.push(state.id.to_string());
        }
        if state.error.is_some() {
            self.tally.retract(state, self.pass);
        }
        state.error = None;
        state.retained = matches!(absence, Absence::Retain);
        state.removing = matches!(absence, Absence::Remove);
        state.allowed = false;
        if let Absence::Fail(error) = absence {
            self.tally.retract(state, self.pass);
            state.error = Some(error);
            self.tally.count(
                state,
                Counted { pass: self.pass, outcome: RowOutcome::Failed, sources: Sources::default() },
            );
        }
    }

    /// A row that the item gives. Says whether the ledger changed.
    fn given(
        &mut self,
        item: &Compared<'_>,
        row: &mut Row,
        json: &[u8],
        waits_for: &[&str],
        ledger: &mut Ledger,
    ) -> bool {
        let mut fresh = RowState::default();
        let state = if ledger.get(&row.id).is_some() { ledger.entry(&row.id) } else { &mut fresh };
        let earlier = self.tally.retract(state, self.pass);
        let read_now = if item.read { self.sources(row) } else { Sources::default() };
        let sources = read_now.max(earlier.unwrap_or_default().sources);
        let ready = row.content.as_ref().ok();
        let json = ready.map_or(&[][..], |ready| &json[ready.json.clone()]);
        let hash = XxHash3_64::oneshot(json);
        if let Some(balance) = ready.and_then(|ready| ready.balance.as_ref())
            && read_now.read > 0
            && earlier.is_none_or(|earlier| earlier.sources.read == 0)
        {
            self.totals.add(balance);
        }

        let missing_parent = ready.and_then(|ready| self.missing_parent(item, ready, state));
        let owner =
            if item.refused.is_empty() { None } else { item.refused.get(&(item.key.into(), row.id.clone())) };
        let decision = match owner {
            Some(owner) => self.refuse_id(item, row, owner, state),
            None => {
                let content = row.content.as_ref().map(|ready| (ready, hash));
                let given = Given { content, waits_for, missing_parent, tried: earlier.is_some() };
                decide::given(&given, state, &self.destination, self.now)
            }
        };

        let mut changed = earlier.is_some() || state.retained || state.removing;
        state.retained = false;
        state.removing = false;
        state.allowed = false;
        let pass = self.pass;
        let counted = |outcome| Counted { pass, outcome, sources };
        if let Decision::Fail(error) = decision {
            if let Some((object, id)) = missing_parent.filter(|_| error.parent.is_some()) {
                self.wait_for(object, id, item.key);
            }
            let state = ledger.entry(&row.id);
            state.error = Some(error);
            self.tally.count(state, counted(RowOutcome::Failed));
            return true;
        }
        let Ok(ready) = &mut row.content else { return changed };
        let accepted = Some(AcceptedVersion { hash, keep: ready.keep, balance: ready.balance.take() });
        let parents = std::mem::take(&mut ready.parents);
        if let Decision::Send = decision {
            self.tally.enter(sources, 1);
            let counted = counted(RowOutcome::Stored);
            let sent = RowState {
                id: row.id.clone(),
                accepted,
                parents,
                suspect: state.suspect,
                counted,
                ..RowState::default()
            };
            self.builder.add(item.key, &sent, json);
            return changed;
        }
        // The row is the same, but a changed model may give it another balance or other parents.
        changed |= state.error.take().is_some() || state.accepted != accepted || state.parents != parents;
        state.accepted = accepted;
        state.parents = parents;
        if self.listed && !std::mem::replace(&mut state.listed, true) {
            self.edits.accepted.put(&row.id, &[]);
            changed = true;
        }
        if earlier.is_some_and(|earlier| earlier.outcome == RowOutcome::Stored) {
            self.tally.count(state, counted(RowOutcome::Stored));
        } else if sources.read > 0 {
            self.tally.count(state, counted(RowOutcome::Unchanged));
        }
        changed
    }

    /// Holds a row whose id belongs to the item `owner`, until that item gives it up.
    fn refuse_id(&mut self, item: &Compared<'_>, row: &Row, owner: &str, state: &mut RowState) -> Decision {
        if state.at_target() {
            // Both items have been sent under this id, so the target may have this one's version.
            self.flags.put(&keyspaces::dirty_flag(owner, OVERWRITTEN), &[]);
            state.accepted = None;
            state.unknown = false;
        }
        self.wait_for(&self.row.name, &row.id, item.key);
        let owner = owner.replace(duebridge_model::KEY_SEPARATOR, "-");
        let message = format!(
            "the item {owner} gives a row with this id already; make the model's `id` hold the whole key"
        );
        let mut error = RowError::new(
            RowErrorKind::Held,
            "duplicate_id",
            message,
            state.failing_since(RowErrorKind::Held, self.now),
        );
        error.balance = row.content.as_ref().ok().and_then(|ready| ready.balance.clone());
        Decision::Fail(Box::new(error))
    }

    fn wait_for(&mut self, object: &'a str, id: &str, key: &str) {
        let links = self.waiting.entry(object).or_insert_with(|| Group::new(&self.keyspaces.waiting(object)));
        link(links, id, &self.row.name, key);
    }

    /// The object and id of a parent that the target lacks. The last parent is the most specific, and the target
    /// cannot have it without its own parents, so that one is named first.
    fn missing_parent<'r>(
        &self,
        item: &Compared<'_>,
        ready: &'r Ready,
        state: &RowState,
    ) -> Option<(&'a str, &'r str)> {
        let model = self.model;
        self.row.parents.iter().zip(&ready.parents).enumerate().rev().find_map(|(index, (parent, id))| {
            let is_accepted = || match parent.part_of {
                true => item
                    .own_parents
                    .and_then(|ledger| ledger.get(id))
                    .is_some_and(|row| row.accepted.is_some()),
                false => item.parents.has(parent.row, id),
            };
            let there = id.is_empty()
                || !self.sent.contains(&parent.row)
                || has_parent_already(Some(state), index, id)
                || is_accepted();
            (!there).then_some((model.rows[parent.row].name.as_str(), id.as_str()))
        })
    }

    fn sources(&self, row: &Row) -> Sources {
        let mut sources = Sources::default();
        for seen in row.sources.parts().iter().map(|source| self.counter.seen(source.parts())) {
            sources.read += u64::from(seen != Seen::No);
            sources.in_window += u64::from(seen == Seen::InWindow);
        }
        sources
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
