//! Renders items, compares their rows with the ledger, and puts what differs into the outbox.

use compact_str::CompactString;
use duebridge_model::{Item, Model, Rendered, Renderer, RowType, RowTypeId};

use super::Caches;
use super::child_type::ChildType;
use super::owners::{Claim, Owners, Refused};
use super::row_diff::{Compared, RowDiff, has_parent_already};
use super::tree::{Obstacles, Tree};
use crate::keyspaces::starts_with_key;
use crate::ledger::Ledger;
use crate::lookups::Finder;
use crate::outbox::{Origin, Outbox};
use crate::state::Commit;
use crate::store::Group;
use crate::walk::Walk;
use crate::window::{Counter, Covers};
use crate::{Error, awaited, due, handler};

/// Parents are looked up for this many items at a time, which keeps their rendered rows in the processor's cache. A
/// store whose every read is dear has the settings ask for more.
fn slice_size(outbox: &Outbox) -> usize {
    outbox.committer.writer.settings.slice.max(250)
}

/// An item whose rows are to be published.
#[derive(Debug)]
pub(crate) struct Work {
    pub key: CompactString,
    /// Empty until it is needed, if it is to be read from the store.
    pub item: Item,
    /// Its rows' own source was read in this pass.
    pub read: bool,
    /// Another item may have overwritten its rows at the target.
    pub overwritten: bool,
}

impl Work {
    /// For a stored item that was not read.
    pub(crate) fn stored(key: &str) -> Self {
        Self { key: key.into(), item: Item::default(), read: false, overwritten: false }
    }
}

/// Why items are compared.
#[derive(Clone, Copy)]
pub(crate) enum Occasion<'a> {
    /// Their source has been read to its end, or is one that pushes.
    Complete,
    /// A part of their source is still to be read.
    Midway,
    /// As `Midway`, and the source has found them to be up to date, as far as this covers their records.
    Confirmed(&'a Covers<'a>),
    /// The read of their source has failed.
    Failed,
}

/// Compares stored items, which are in key order, writes the commit and starts sending.
pub(crate) fn publish_items(
    outbox: &mut Outbox,
    caches: &mut Caches,
    row_type: RowTypeId,
    mut work: Vec<Work>,
    occasion: Occasion<'_>,
    mut commit: Commit,
) -> Result<(), Error> {
    let model = outbox.ledgers.pool.model().clone();
    let mut diff = Diff::start(&model, outbox, caches, row_type, &work, occasion)?;
    for slice in work.chunks_mut(slice_size(outbox)) {
        if !matches!(occasion, Occasion::Confirmed(_)) {
            let keys: Vec<&str> = slice.iter().map(|work| work.key.as_str()).collect();
            let items = outbox.ledgers.pool.items(model.rows[row_type].item, &keys)?;
            slice.iter_mut().zip(items).for_each(|(work, item)| work.item = item);
        }
        diff.render(outbox, caches, slice)?;
        let refused = diff.claim_ids(slice)?;
        diff.compare(outbox, caches, slice, &refused)?;
        slice.iter_mut().for_each(|work| work.item = Item::default());
    }
    diff.finish(outbox, &mut commit)?;
    outbox.commit_and_send(commit)
}

pub(crate) enum Added {
    Yes,
    /// Some of these items have rows in a batch that is on its way.
    BatchInTheWay,
    /// Some row's id may be another item's too, or it may be its own ancestor, which can be decided only among stored items.
    IdsInDoubt,
}

/// What comparing some items of one row type has found. Until it is finished it has changed nothing, and may be dropped.
pub(crate) struct Diff<'a> {
    row_type: RowTypeId,
    row: &'a RowType,
    rows: RowDiff<'a>,
    owners: Owners,
    tree: Option<Tree>,
    ledgers: Walk,
    due: Group,
    /// An item that is as it was has its links and its due day already.
    is_unchanged: bool,
    renderer: Renderer<'a>,
    rendered: Vec<Rendered<'a>>,
}

/// A row is compared with what the target has, so neither it nor a parent may still be in the outbox.
fn is_in_the_way(outbox: &Outbox, object: &str, work: &[Work]) -> bool {
    outbox.committer.state.outbox.iter().any(|batch| {
        let next = work.get(work.partition_point(|work| *work.key < *batch.items.0));
        batch.object != object || next.is_some_and(|work| *work.key <= *batch.items.1)
    })
}

impl<'a> Diff<'a> {
    /// Delivers what is in the way of the first work. After that, no batch may be acknowledged until the diff is
    /// finished, since it works on a copy of the counts.
    pub(crate) fn start(
        model: &'a Model,
        outbox: &mut Outbox,
        caches: &mut Caches,
        row_type: RowTypeId,
        first: &[Work],
        occasion: Occasion<'a>,
    ) -> Result<Self, Error> {
        let row = &model.rows[row_type];
        if is_in_the_way(outbox, &row.name, first) {
            outbox.flush()?;
        }
        caches.parents.make_room();
        let covers = if let Occasion::Confirmed(covers) = occasion { Some(covers) } else { None };
        let withholds = match occasion {
            Occasion::Complete => false,
            Occasion::Midway | Occasion::Confirmed(_) => looks_up_own_source(model, row),
            Occasion::Failed => true,
        };
        let counter = Counter::new(model, row_type, &outbox.committer.state.window, covers);
        Ok(Self {
            row_type,
            row,
            rows: RowDiff::new(model, outbox, row_type, counter, withholds),
            owners: Owners::new(&outbox.ledgers, row_type)?,
            tree: Tree::of(&outbox.ledgers, row_type),
            ledgers: Walk::new(outbox.ledgers.keyspaces.ledger(&row.name)),
            due: Group::new(&outbox.ledgers.keyspaces.due(&row.name)),
            is_unchanged: covers.is_some(),
            renderer: Renderer::new(model, outbox.committer.writer.settings.today),
            rendered: Vec::new(),
        })
    }

    /// Adds items that are not stored yet, with keys above all before them.
    pub(crate) fn add_unstored(
        &mut self,
        outbox: &Outbox,
        caches: &mut Caches,
        work: &[Work],
    ) -> Result<Added, Error> {
        if is_in_the_way(outbox, &self.row.name, work) {
            return Ok(Added::BatchInTheWay);
        }
        for slice in work.chunks(slice_size(outbox)) {
            self.render(outbox, caches, slice)?;
            if self.are_ids_in_doubt(slice) || self.tree.is_some() {
                return Ok(Added::IdsInDoubt);
            }
            self.compare(outbox, caches, slice, &Refused::new())?;
        }
        Ok(Added::Yes)
    }

    fn render(&mut self, outbox: &Outbox, caches: &mut Caches, slice: &[Work]) -> Result<(), Error> {
        self.rendered.resize_with(self.rendered.len().max(slice.len()), Rendered::default);
        let mut finder =
            Finder::new(&outbox.ledgers.pool, &outbox.committer.state.unreadable, &mut caches.items);
        for (Work { key, item, .. }, rendered) in slice.iter().zip(&mut self.rendered) {
            self.renderer.render_into(self.row_type, key, item, &mut finder, rendered);
            finder.asked.sort_unstable();
            finder.asked.dedup();
            for subject in finder.asked.drain(..).filter(|_| !self.is_unchanged) {
                self.rows.links.add(subject, key);
            }
            if let Some(day) = rendered.next_change.filter(|_| !self.is_unchanged) {
                due::note(&mut self.due, day, key);
            }
            if let Some(handler) = &outbox.destination.handler {
                handler::apply(&**handler, &self.row.name, rendered);
            }
        }
        finder.error.map_or(Ok(()), Err)
    }

    fn are_ids_in_doubt(&self, slice: &[Work]) -> bool {
        let mut items = slice.iter().zip(&self.rendered);
        self.owners.in_use
            || items
                .any(|(work, rendered)| rendered.rows.iter().any(|row| !starts_with_key(&row.id, &work.key)))
    }

    fn claim_ids(&mut self, slice: &[Work]) -> Result<Refused, Error> {
        if !self.are_ids_in_doubt(slice) {
            return Ok(Refused::new());
        }
        let claims = slice.iter().zip(&self.rendered).flat_map(|(work, rendered)| {
            rendered.rows.iter().map(|row| Claim { id: &row.id, key: &work.key, arrived: work.item.newest() })
        });
        self.owners.settle(claims.collect(), &mut self.renderer)
    }

    fn compare(
        &mut self,
        outbox: &Outbox,
        caches: &mut Caches,
        slice: &[Work],
        refused: &Refused,
    ) -> Result<(), Error> {
        let keys: Vec<&str> = slice.iter().map(|work| work.key.as_str()).collect();
        let mut ledgers = self.ledgers.read(&outbox.ledgers.pool.engine, &keys, Ledger::decode)?;
        let mut own_parents = Vec::new();
        for (index, parent) in
            self.row.parents.iter().enumerate().filter(|(_, parent)| self.rows.sent.contains(&parent.row))
        {
            if parent.part_of {
                own_parents = outbox.ledgers.read(parent.row, &keys)?;
                continue;
            }
            let mut unknown = Vec::new();
            for (rendered, ledger) in self.rendered.iter().zip(&ledgers) {
                for row in &rendered.rows {
                    let id = row.content.as_ref().map_or("", |ready| &ready.parents[index]);
                    if !id.is_empty()
                        && !has_parent_already(self.row, ledger.get(&row.id), index, id)
                        && !caches.parents.has(parent.row, id)
                    {
                        unknown.push(id);
                    }
                }
            }
            caches.parents.learn(&outbox.ledgers, parent.row, unknown)?;
        }
        let obstacles = self.obstacles(caches, &ledgers)?;
        for (index, (work, ledger)) in slice.iter().zip(&mut ledgers).enumerate() {
            let item = Compared {
                key: &work.key,
                is_live: work.item.is_live(),
                origin: work
                    .item
                    .newest()
                    .map_or_else(Origin::default, |it| Origin { load: it.load, time: it.time }),
                is_out_of_scope: self.rows.is_out_of_scope(&work.item),
                read: work.read,
                own_parents: own_parents.get(index),
                parents: &caches.parents,
                refused,
                obstacles: &obstacles,
            };
            if work.overwritten {
                ledger.rows.iter_mut().for_each(|row| row.unknown = row.at_target());
            }
            self.rows.compare(&item, &mut self.rendered[index], ledger);
        }
        Ok(())
    }

    fn obstacles(&mut self, caches: &Caches, ledgers: &[Ledger]) -> Result<Obstacles, Error> {
        let mut obstacles = Obstacles::new();
        let Some(tree) = &mut self.tree else { return Ok(obstacles) };
        for (rendered, ledger) in self.rendered.iter().zip(ledgers) {
            for row in &rendered.rows {
                let parent = row.content.as_ref().map_or("", |ready| &ready.parents[tree.index]);
                let state = ledger.get(&row.id).filter(|state| state.at_target());
                // Nothing at the target stands below a new row.
                let is_new_leaf = state.is_none() && caches.parents.has(self.row_type, parent);
                if parent.is_empty() || is_new_leaf || has_parent_already(self.row, state, tree.index, parent)
                {
                    continue;
                }
                let mut obstacle = tree.obstacle(&row.id, parent, &self.owners, &mut self.renderer)?;
                if obstacle.is_none() && state.is_some() {
                    obstacle = tree.obstacle_at_target(&row.id, parent, &self.owners)?;
                }
                obstacles.extend(obstacle.map(|obstacle| (row.id.clone(), obstacle)));
            }
        }
        Ok(obstacles)
    }

    /// Takes the batches and the counts into the pipeline's state. `commit` must be the next one written.
    pub(crate) fn finish(self, outbox: &mut Outbox, commit: &mut Commit) -> Result<(), Error> {
        let RowDiff {
            builder,
            tally,
            totals,
            edits,
            links,
            awaits,
            flags,
            released,
            revived,
            has_withheld,
            ..
        } = self.rows;
        outbox.push(builder)?;
        // In a shared pool, the parts may have been compared with the new item while their whole still counted as gone.
        if !outbox.destination.owns_pool && !revived.is_empty() {
            for part in ChildType::all(outbox, self.row_type).0 {
                commit.before.append(outbox.ledgers.flags(part.row_type, &revived));
            }
        }
        let state = &mut outbox.committer.state;
        state.tallies.insert(self.row.name.clone(), tally);
        state.withheld.extend(has_withheld.then(|| self.row.name.clone()));
        if self.row.has_balance() {
            state.read_totals.insert(self.row.name.clone(), totals);
        }
        commit.before.push(self.owners.into_writes());
        commit.before.push(flags);
        if !awaits.is_empty() {
            state.awaited.get_or_insert_default().extend(awaits.into_iter().map(str::to_owned));
        }
        if state.is_awaited(&self.row.name) {
            commit.before.push(awaited::flags(&outbox.ledgers.keyspaces, &self.row.name, &released));
        }
        state.unsorted_links += links.count;
        commit.before.push(links.into_writes(&outbox.ledgers.keyspaces.new_links(&self.row.name)));
        // The ledgers say how their rows were counted, so they follow the counts. The dirty flags are cleared last.
        let last = std::mem::take(&mut commit.after);
        commit.after.push(self.due);
        commit.after.append(edits.into_writes());
        commit.after.append(last);
        Ok(())
    }
}

/// Whether a raw item that is still to come from the row's own source can change what the row looks up.
pub(crate) fn looks_up_own_source(model: &Model, row: &RowType) -> bool {
    let mut fed = row.source.into_iter().flat_map(|raw| model.raws[raw].items());
    fed.any(|item_type| row.lookups.iter().any(|(_, looked_up)| *looked_up == item_type))
}
