//! Carries out the decision on each row of one item: in its state, in the counts and in the next batch.

use std::collections::BTreeSet;
use std::sync::Arc;

use duebridge_model::{Item, Model, Ready, Rendered, Row, RowType, RowTypeId, field};
use jiff::Timestamp;
use twox_hash::XxHash3_64;

use super::decide::{self, Absence, Decision, Given, Missing};
use super::owners::Refused;
use super::parents::AcceptedParents;
use super::tree::{Obstacle, Obstacles};
use crate::keyspaces;
use crate::ledger::{Counted, Edits, Ledger, RowOutcome, Sources};
use crate::lookups::NewLinks;
use crate::outbox::{BatchBuilder, Entry, Origin, Outbox};
use crate::store::Group;
use crate::window::{Counter, Seen};
use crate::{
    AcceptedVersion, Destination, OpenVersion, ReasonKind, RowError, RowErrorKind, RowState, Tally, Totals,
    awaited,
};

/// The cause of a dirty flag whose item's rows another item may have overwritten.
pub(super) const OVERWRITTEN: &str = "o";

/// One item, and what is known around it.
pub(super) struct Compared<'a> {
    pub key: &'a str,
    pub is_live: bool,
    pub origin: Origin,
    /// It belongs to a balance group that is no longer read, so nothing is known of it any more.
    pub is_out_of_scope: bool,
    pub read: bool,
    /// The item's own rows of the type that this one is a part of.
    pub own_parents: Option<&'a Ledger>,
    pub parents: &'a AcceptedParents,
    pub refused: &'a Refused,
    pub obstacles: &'a Obstacles,
}

pub(super) struct RowDiff<'a> {
    model: &'a Model,
    row: &'a RowType,
    destination: Arc<Destination>,
    counter: Counter<'a>,
    now: Timestamp,
    pass: u64,
    read_since: u64,
    listed: bool,
    /// No row may lose its last block or arrive open without one, and no open one may replace what the target may have.
    withholds: bool,
    pub has_withheld: bool,
    is_remapped: bool,
    refreshes: bool,
    retries: bool,
    /// For each collection that holds raw items as they came: its slot, and the slot of their balance group.
    scope_slots: Vec<(usize, usize)>,
    /// The row types that the target is sent.
    pub sent: Vec<RowTypeId>,
    pub tally: Tally,
    pub totals: Totals,
    pub builder: BatchBuilder,
    pub edits: Edits,
    pub links: NewLinks,
    /// The objects for whose ids rows wait.
    pub awaits: BTreeSet<&'a str>,
    pub flags: Group,
    /// The ids that items have stopped giving.
    pub released: Vec<String>,
    /// The keys of the items that give a row again.
    pub revived: Vec<String>,
}

impl<'a> RowDiff<'a> {
    pub(super) fn new(
        model: &'a Model,
        outbox: &Outbox,
        row_type: RowTypeId,
        counter: Counter<'a>,
        withholds: bool,
    ) -> Self {
        let row = &model.rows[row_type];
        let state = &outbox.committer.state;
        let scope_slots = model.raws.iter().flat_map(|raw| {
            let own = raw.snapshots().filter(|(item_type, _)| *item_type == row.item);
            own.filter_map(|(_, slot)| Some((slot, raw.company_slot()?)))
        });
        Self {
            withholds,
            has_withheld: false,
            is_remapped: state.remapped.contains(&row.name),
            refreshes: state.refreshes,
            retries: outbox.retries_rejected(row_type) || outbox.destination.retries == crate::Retries::Read,
            scope_slots: scope_slots.filter(|_| !outbox.destination.groups.is_empty()).collect(),
            model,
            row,
            destination: outbox.destination.clone(),
            counter,
            now: outbox.committer.writer.settings.clock.now(),
            pass: state.pass,
            read_since: state.read_since,
            listed: model.is_parent_of_other_items(row_type),
            sent: outbox.ledgers.pool.route(&outbox.destination.name),
            tally: state.tallies.get(&row.name).cloned().unwrap_or_default(),
            totals: state.read_totals.get(&row.name).cloned().unwrap_or_default(),
            builder: outbox.builder(row_type),
            edits: outbox.ledgers.edits(row_type),
            links: NewLinks::default(),
            awaits: BTreeSet::new(),
            flags: Group::new(&outbox.ledgers.keyspaces.pending(&row.name)),
            released: Vec::new(),
            revived: Vec::new(),
        }
    }

    pub(super) fn is_out_of_scope(&self, item: &Item) -> bool {
        self.scope_slots.iter().any(|&(slot, group)| {
            item.elements(slot).map(|raw| field(raw, group).as_str()).any(|group| {
                !group.is_empty() && !self.destination.groups.iter().any(|wanted| wanted == group)
            })
        })
    }

    pub(super) fn compare(&mut self, item: &Compared<'_>, rendered: &mut Rendered<'_>, ledger: &mut Ledger) {
        if item.is_out_of_scope {
            rendered.rows.clear();
        }
        for (rule, source) in rendered.dropped.iter().filter(|_| item.read) {
            if let seen @ (Seen::Yes | Seen::InWindow) = self.counter.seen(source.parts()) {
                self.tally.drop_locally(ReasonKind::Rule, rule, item.key, seen == Seen::InWindow);
            }
        }
        let renames = self.is_remapped && may_rename(rendered, ledger);
        let mut changed = false;
        for state in &mut ledger.rows {
            if rendered.rows.binary_search_by(|row| row.id.cmp(&state.id)).is_err() {
                let before = state.clone();
                self.missing(item, rendered, renames, state);
                changed |= *state != before;
            }
        }
        let Rendered { rows, json, waits_for, .. } = rendered;
        for row in rows {
            changed |= self.given(item, row, json, waits_for, renames, ledger);
        }
        if changed {
            self.edits.save(item.key, ledger);
        }
    }

    /// A row that the item no longer gives.
    fn missing(&mut self, item: &Compared<'_>, given: &Rendered<'_>, renames: bool, state: &mut RowState) {
        state.missing = true;
        let row = Missing {
            out_of_scope: item.is_out_of_scope,
            deleted: !item.is_live,
            replaced: (renames && !state.retained) || (self.is_remapped && !given.dropped.is_empty()),
            in_doubt: given.uncertain || !given.waits_for.is_empty(),
            parent: item
                .own_parents
                .zip(self.row.whole())
                .and_then(|(ledger, index)| ledger.get(state.parent(self.row, index)?)),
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
        // A part that has left a row which the source still shows, as a returned payment does, is no sign of trouble.
        state.allowed = state.removing && !self.is_remapped && row.parent.is_some_and(|whole| !whole.missing);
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
        renames: bool,
        ledger: &mut Ledger,
    ) -> bool {
        let mut fresh = RowState::default();
        let state = if ledger.get(&row.id).is_some() { ledger.entry(&row.id) } else { &mut fresh };
        let is_summed = state.counted.pass >= self.read_since && state.counted.sources.read > 0;
        let earlier = self.tally.retract(state, self.pass);
        let read_now = if item.read { self.sources(row) } else { Sources::default() };
        let sources = read_now.max(earlier.unwrap_or_default().sources);
        let ready = row.content.as_ref().ok();
        let json = ready.map_or(&[][..], |ready| &json[ready.json.clone()]);
        let hash = XxHash3_64::oneshot(json);
        if let Some(balance) = &row.source_balance
            && read_now.read > 0
            && !is_summed
            && self.row.has_balance()
        {
            self.totals.add_read(balance, ready.is_some());
        }

        let missing_parent = ready.and_then(|ready| self.missing_parent(item, ready, state));
        let owner =
            if item.refused.is_empty() { None } else { item.refused.get(&(item.key.into(), row.id.clone())) };
        let reasons = ready.and_then(|ready| ready.reasons.as_deref()).filter(|_| self.withholds);
        let premature = reasons.is_some_and(|it| state.unknown || (it.is_empty() && !state.is_dunnable()));
        self.has_withheld |= premature;
        let tried = earlier.is_some_and(|earlier| earlier.outcome != RowOutcome::Withheld);
        let decision = match (owner, item.obstacles.get(&row.id)) {
            (Some(owner), _) => self.refuse_id(item, row, owner, state),
            (None, Some(obstacle)) => self.hold_in_tree(item.key, obstacle, state),
            (None, None) => {
                let content = row.content.as_ref().map(|ready| (ready, hash));
                let renamed = renames && !state.at_target();
                let given = Given {
                    content,
                    waits_for,
                    missing_parent,
                    premature,
                    renamed,
                    tried,
                    retries: self.retries,
                };
                decide::given(&given, state, &self.destination, self.now)
            }
        };

        let mut changed = earlier.is_some() || state.retained || state.removing || state.missing;
        if std::mem::take(&mut state.missing) {
            self.revived.push(item.key.to_owned());
        }
        state.retained = false;
        state.removing = false;
        state.allowed = false;
        let pass = self.pass;
        let counted = |outcome| Counted { pass, outcome, sources };
        if let Decision::Fail(mut error) = decision {
            if ready.is_none() && self.row.has_balance() {
                error.balance = row.source_balance.take().filter(|balance| !balance.group.is_empty());
            }
            if let Some((object, id)) = missing_parent.filter(|_| error.parent.is_some()) {
                self.wait_for(object, id, item.key);
            }
            let state = ledger.entry(&row.id);
            // Its block as stale is sent again like any other row.
            state.unknown |=
                self.refreshes && read_now.read > 0 && state.open.as_ref().is_some_and(|it| it.is_stale());
            state.error = Some(error);
            self.tally.count(
                state,
                counted(if premature && !tried { RowOutcome::Withheld } else { RowOutcome::Failed }),
            );
            return true;
        }
        let Ok(ready) = &mut row.content else { return changed };
        let accepted = Some(AcceptedVersion { hash, keep: ready.keep, balance: ready.balance.take() });
        let parents = std::mem::take(&mut ready.parents);
        let mut open =
            |json: &[u8]| Some(Box::new(OpenVersion { reasons: ready.reasons.take()?, json: json.into() }));
        let has_gone = earlier
            .map(|earlier| earlier.outcome)
            .filter(|outcome| matches!(outcome, RowOutcome::Stored | RowOutcome::Refreshed));
        let is_changed = matches!(decision, Decision::Send);
        if is_changed || (self.refreshes && read_now.read > 0 && has_gone.is_none()) {
            self.tally.enter(sources, 1);
            let counted = counted(if is_changed { RowOutcome::Stored } else { RowOutcome::Refreshed });
            let sent = RowState {
                id: row.id.clone(),
                accepted,
                open: open(&[]),
                parents,
                suspect: state.suspect,
                counted,
                ..RowState::default()
            };
            let is_known = state.is_rejected_as(hash);
            self.builder.add(&Entry { key: item.key, state: &sent, json, origin: item.origin, is_known });
            return changed;
        }
        // The row is the same, but a changed model may give it another balance or other parents.
        changed |= state.error.take().is_some() || state.accepted != accepted || state.parents != parents;
        if state.open.is_none() {
            state.open = open(json);
            changed |= state.open.is_some();
        }
        changed |= std::mem::take(&mut state.stale_notice);
        state.accepted = accepted;
        state.parents = parents;
        if self.listed && !std::mem::replace(&mut state.listed, true) {
            self.edits.accepted.put(&row.id, &[]);
            changed = true;
        }
        if let Some(outcome) = has_gone {
            self.tally.count(state, counted(outcome));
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
            state.open = None;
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

    fn hold_in_tree(&mut self, key: &str, obstacle: &Obstacle, state: &RowState) -> Decision {
        let (code, message) = match obstacle {
            Obstacle::Cycle(message) => ("cycle", message.as_str()),
            Obstacle::StillBelow(between) => {
                between.iter().for_each(|id| self.wait_for(&self.row.name, id, key));
                ("parent_below", "its new parent still stands below it at the target, and must move first")
            }
        };
        let since = state.failing_since(RowErrorKind::Held, self.now);
        Decision::Fail(Box::new(RowError::new(RowErrorKind::Held, code, message, since)))
    }

    fn wait_for(&mut self, object: &'a str, id: &str, key: &str) {
        self.awaits.insert(object);
        self.links.add(awaited::subject(object, id), key);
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
                || has_parent_already(self.row, Some(state), index, id)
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
pub(super) fn has_parent_already(row: &RowType, state: Option<&RowState>, index: usize, id: &str) -> bool {
    state.is_some_and(|state| {
        state.accepted.is_some()
            && !state.unknown
            && state.parent(row, index).is_some_and(|known| known == id)
    })
}

/// Whether the item gives a row that the target lacks, and no longer gives one that the target has.
fn may_rename(given: &Rendered<'_>, ledger: &Ledger) -> bool {
    let is_given = |state: &RowState| given.rows.binary_search_by(|row| row.id.cmp(&state.id)).is_ok();
    ledger.rows.iter().any(|state| state.at_target() && !state.retained && !is_given(state))
        && given.rows.iter().any(|row| !ledger.get(&row.id).is_some_and(RowState::at_target))
}
