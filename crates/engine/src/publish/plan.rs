//! Renders items, compares their rows with the ledger, and puts what differs into the outbox.

use std::collections::HashSet;

use crate::store::Group;
use duebridge_model::{Model, Rendered, Renderer, RowType, RowTypeId, Value};
use jiff::Timestamp;

use super::ledgers::Edits;
use super::links::{Finder, link};
use super::parcel::Packer;
use super::plan_row::has_parent_already;
use super::{Commit, Publisher, Seen, handler, parents};
use crate::ledger::Ledger;
use crate::walk::Walk;
use crate::{Error, ReasonKind, Tally, Totals, Work};

/// Parents are looked up for this many items at a time, which keeps their rendered rows in the processor's cache.
const SLICE: usize = 500;

/// What planning the work of one commit gathers. Until it is [concluded](Publisher::conclude) it has changed
/// nothing, and may be dropped.
pub struct Plan<'a> {
    pub(super) model: &'a Model,
    pub(super) row_type: RowTypeId,
    pub(super) row: &'a RowType,
    pub(super) seen: &'a dyn Fn(&[Value]) -> Seen,
    pub(super) now: Timestamp,
    pub(super) pass: u64,
    pub(super) listed: bool,
    pub(super) tally: Tally,
    pub(super) totals: Totals,
    pub(super) packer: Packer,
    pub(super) edits: Edits,
    /// One for each parent.
    pub(super) waiting: Vec<Group>,
    pub(super) sent_ids: HashSet<u64, foldhash::fast::FixedState>,
    ledgers: Walk,
    readers: Group,
    renderer: Renderer<'a>,
    rendered: Vec<Rendered<'a>>,
    /// It has had its first part, and with that has taken over the publisher's counts.
    started: bool,
}

impl Publisher {
    /// Plans `commit.work`, which must be in the order of its keys, writes the commit and starts sending. `seen` is
    /// asked about each source row of an item that was read.
    pub fn plan(
        &mut self,
        row_type: RowTypeId,
        mut commit: Commit,
        seen: &dyn Fn(&[Value]) -> Seen,
    ) -> Result<(), Error> {
        let (model, work) = (self.model(), std::mem::take(&mut commit.work));
        let mut plan = self.start_plan(&model, row_type, seen);
        self.plan_more(&mut plan, &work)?;
        self.conclude(plan, &mut commit)?;
        self.commit_and_send(commit)
    }

    /// For work that comes in several parts. The plan must be [given](Self::plan_more) at least one, even if empty.
    pub fn start_plan<'a>(
        &self,
        model: &'a Model,
        row_type: RowTypeId,
        seen: &'a dyn Fn(&[Value]) -> Seen,
    ) -> Plan<'a> {
        let row = &model.rows[row_type];
        let waiting = |parent: RowTypeId| Group::new(&self.ledgers.spaces.waiting(&model.rows[parent].name));
        Plan {
            model,
            row_type,
            row,
            seen,
            now: self.settings.clock.now(),
            pass: self.state.pass,
            listed: parents::is_listed(model, row_type),
            tally: Tally::default(),
            totals: Totals::default(),
            packer: self.packer(row_type, self.settings.batch_size),
            edits: self.ledgers.edits(row_type),
            waiting: row.parents.iter().map(|parent| waiting(parent.row)).collect(),
            sent_ids: HashSet::default(),
            ledgers: Walk::new(self.ledgers.spaces.ledger(&row.name)),
            readers: Group::new(&self.ledgers.spaces.readers()),
            renderer: Renderer::new(model, self.settings.today),
            rendered: Vec::new(),
            started: false,
        }
    }

    /// Adds work whose keys are above all before it. If a batch must be delivered first, that is done for the
    /// first part. For a later one it would change the counts under the plan, so the answer is `false`, and the
    /// work must be planned afresh in one part.
    pub fn plan_more(&mut self, plan: &mut Plan<'_>, work: &[Work]) -> Result<bool, Error> {
        let (mut all, object) = (std::mem::take(&mut plan.rendered), &plan.row.name);
        if !std::mem::replace(&mut plan.started, true) {
            self.make_way(object, work)?;
            self.parents.make_room();
            plan.sent_ids.reserve(work.len().max(self.settings.batch_size));
            plan.tally = self.state.tallies.get(object).cloned().unwrap_or_default();
            plan.totals = self.state.read_totals.get(object).cloned().unwrap_or_default();
        } else if self.is_in_the_way(object, work) {
            return Ok(false);
        }
        for slice in work.chunks(SLICE) {
            all.resize_with(all.len().max(slice.len()), Rendered::default);
            let mut finder = Finder::new(&self.ledgers.pool);
            for (Work { key, item, .. }, rendered) in slice.iter().zip(&mut all) {
                plan.renderer.render_into(plan.row_type, key, item, &mut finder, rendered);
                while let Some(subject) = finder.asked.pop() {
                    link(&mut plan.readers, &subject, object, key);
                }
                if let Some(handler) = &self.settings.handler {
                    handler::apply(&**handler, object, rendered);
                }
            }
            finder.error.map_or(Ok(()), Err)?;
            self.plan_slice(plan, slice, &mut all[..slice.len()])?;
        }
        plan.rendered = all;
        Ok(true)
    }

    /// Takes the plan's batches and counts into the publisher's state. `commit` must be the next one written.
    pub fn conclude(&mut self, plan: Plan<'_>, commit: &mut Commit) -> Result<(), Error> {
        debug_assert!(plan.started, "a plan without a part would wipe out the counts");
        let batches = self.seal(plan.packer)?;
        self.state.outbox.extend(batches);
        self.state.tallies.insert(plan.row.name.clone(), plan.tally);
        if plan.row.has_balance() {
            self.state.read_totals.insert(plan.row.name.clone(), plan.totals);
        }
        // The ledgers say how their rows were counted, so they follow the counts; the marks are cleared last.
        let last = std::mem::take(&mut commit.after);
        plan.waiting.into_iter().chain([plan.readers]).for_each(|links| commit.after.push(links));
        commit.after.append(plan.edits.into_changes());
        commit.after.append(last);
        Ok(())
    }

    /// A row is planned against what the target has, so neither it nor a parent may still be in the outbox.
    fn is_in_the_way(&self, object: &str, work: &[Work]) -> bool {
        self.state.outbox.iter().any(|batch| {
            let next = work.get(work.partition_point(|work| *work.key < *batch.items.0));
            batch.object != object || next.is_some_and(|work| *work.key <= *batch.items.1)
        })
    }

    pub(super) fn make_way(&mut self, object: &str, work: &[Work]) -> Result<(), Error> {
        if self.is_in_the_way(object, work) { self.flush() } else { Ok(()) }
    }

    fn plan_slice(
        &mut self,
        plan: &mut Plan<'_>,
        work: &[Work],
        rendered: &mut [Rendered<'_>],
    ) -> Result<(), Error> {
        let keys: Vec<&str> = work.iter().map(|work| work.key.as_str()).collect();
        let mut ledgers = plan.ledgers.read(&self.ledgers.pool.engine, &keys, Ledger::decode)?;
        let mut wholes = Vec::new();
        for (index, parent) in plan.row.parents.iter().enumerate() {
            if !self.rows.contains(&parent.row) {
                continue;
            } else if parent.part_of {
                wholes = self.ledgers.read(parent.row, &keys)?;
                continue;
            }
            let mut ids = Vec::new();
            for (rendered, ledger) in rendered.iter().zip(&ledgers) {
                for row in &rendered.rows {
                    let Some(id) = row.content.as_ref().ok().map(|ready| ready.parents[index].as_str())
                    else {
                        continue;
                    };
                    if !id.is_empty()
                        && !has_parent_already(ledger.get(&row.id), index, id)
                        && !self.parents.has(parent.row, id)
                    {
                        ids.push(id);
                    }
                }
            }
            self.learn_parents(parent.row, ids)?;
        }
        for (index, (work, ledger)) in work.iter().zip(&mut ledgers).enumerate() {
            let (rendered, whole) = (&mut rendered[index], wholes.get(index));
            for (rule, source) in rendered.dropped.iter().filter(|_| work.read) {
                if let seen @ (Seen::Yes | Seen::InWindow) = (plan.seen)(source.parts()) {
                    plan.tally.drop_locally(ReasonKind::Rule, rule, &work.key, seen == Seen::InWindow);
                }
            }
            let mut dirty = self.plan_missing(plan, work, rendered, ledger, whole);
            for position in 0..rendered.rows.len() {
                dirty |= self.plan_given(plan, work, rendered, position, ledger, whole);
            }
            if dirty {
                plan.edits.save(&work.key, ledger);
            }
        }
        Ok(())
    }
}
