//! Renders items, compares their rows with the ledger, and puts what differs into the outbox.

use std::collections::HashSet;

use duebridge_model::{Model, Rendered, Renderer, RowType, Value};
use duebridge_ports::{Changes, Group};
use jiff::Timestamp;

use super::ledgers::Edits;
use super::links::{Finder, link};
use super::parcel::Packer;
use super::plan_row::has_parent_already;
use super::{Commit, Publisher, Seen, handler, parents};
use crate::{Error, ReasonKind, Tally, Totals, Work};

/// Parents are looked up for this many items at a time, which keeps their rendered rows in the processor's cache.
const SLICE: usize = 500;

/// What planning one chunk of work gathers.
pub(super) struct Plan<'a> {
    pub model: &'a Model,
    pub row_type: usize,
    pub row: &'a RowType,
    pub seen: &'a dyn Fn(&[Value]) -> Seen,
    pub now: Timestamp,
    pub pass: u64,
    pub listed: bool,
    pub tally: Tally,
    pub totals: Totals,
    pub packer: Packer,
    pub edits: Edits,
    /// One for each parent.
    pub waiting: Vec<Group>,
    pub sent_ids: HashSet<u64, foldhash::fast::FixedState>,
}

impl Publisher {
    /// Plans `commit.work`, writes the commit and starts sending. `seen` is asked about each source row of an
    /// item that was read.
    pub fn plan(
        &mut self,
        row_type: usize,
        mut commit: Commit,
        seen: &dyn Fn(&[Value]) -> Seen,
    ) -> Result<(), Error> {
        let (model, work) = (self.model(), std::mem::take(&mut commit.work));
        let row = &model.rows[row_type];
        self.make_way(&row.name, &work)?;
        self.parents.make_room();
        let waiting = |parent: usize| Group::new(&self.ledgers.spaces.waiting(&model.rows[parent].name));
        let mut plan = Plan {
            model: &model,
            row_type,
            row,
            seen,
            now: self.settings.clock.now(),
            pass: self.state.pass,
            listed: parents::is_listed(&model, row_type),
            tally: self.state.tallies.get(&row.name).cloned().unwrap_or_default(),
            totals: self.state.read_totals.get(&row.name).cloned().unwrap_or_default(),
            packer: self.packer(row_type, self.settings.batch_size),
            edits: self.ledgers.edits(row_type),
            waiting: row.parents.iter().map(|parent| waiting(parent.row)).collect(),
            sent_ids: HashSet::with_capacity_and_hasher(work.len(), foldhash::fast::FixedState::default()),
        };
        let mut readers = Group::new(&self.ledgers.spaces.readers());
        let mut renderer = Renderer::new(&model, self.settings.today);
        let mut rendered: Vec<Rendered<'_>> = Vec::new();
        for slice in work.chunks(SLICE) {
            rendered.resize_with(slice.len(), Rendered::default);
            let mut finder = Finder::new(&self.ledgers.pool);
            for (Work { key, item, .. }, rendered) in slice.iter().zip(&mut rendered) {
                std::mem::swap(rendered, renderer.render(row_type, key, item, &mut finder));
                finder.asked.drain(..).for_each(|subject| link(&mut readers, &subject, &row.name, key));
                self.settings
                    .handler
                    .iter()
                    .for_each(|handler| handler::apply(&**handler, &row.name, rendered));
            }
            finder.error.map_or(Ok(()), Err)?;
            self.plan_slice(&mut plan, slice, &mut rendered)?;
        }

        let batches = self.seal(plan.packer)?;
        self.state.outbox.extend(batches);
        self.state.tallies.insert(row.name.clone(), plan.tally);
        if row.has_balance() {
            self.state.read_totals.insert(row.name.clone(), plan.totals);
        }
        // The ledgers say how their rows were counted, so they follow the counts; the marks are cleared last.
        let mut after = Changes::default();
        plan.waiting.into_iter().chain([readers]).for_each(|links| after.push(links));
        after.append(plan.edits.into_changes());
        after.append(commit.after);
        self.commit(Commit { after, ..commit })?;
        self.keep_sending()
    }

    /// A row is planned against what the target has, so neither it nor a parent may still be in the outbox.
    pub fn make_way(&mut self, object: &str, work: &[Work]) -> Result<(), Error> {
        let in_the_way = self.state.outbox.iter().any(|batch| {
            let next = work.get(work.partition_point(|work| *work.key < *batch.items.0));
            batch.object != object || next.is_some_and(|work| *work.key <= *batch.items.1)
        });
        if in_the_way { self.flush() } else { Ok(()) }
    }

    fn plan_slice(
        &mut self,
        plan: &mut Plan<'_>,
        work: &[Work],
        rendered: &mut [Rendered<'_>],
    ) -> Result<(), Error> {
        let keys: Vec<&str> = work.iter().map(|work| work.key.as_str()).collect();
        let mut ledgers = self.ledgers.read(plan.row_type, &keys)?;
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
