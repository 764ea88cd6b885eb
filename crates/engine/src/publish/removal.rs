//! Deletes. They wait for the end of a pass, since only then is it known whether they are too many.
//!
//! Counting them, and looking for their children, may each read all of a ledger. So a removal keeps what it has found
//! in the publication's position, and another process can go on with it.

use std::collections::HashSet;

use compact_str::CompactString;
use duebridge_model::RowTypeId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::child_type::{ChildType, Children};
use super::guard::{Guard, group};
use super::owners::Owners;
use crate::ledger::{Counted, Edits, Ledger, RowOutcome, Sources};
use crate::outbox::{BatchBuilder, Outbox};
use crate::state::Commit;
use crate::{CHUNK, Error, Ledgers, Progress, RowError, RowErrorKind, RowState, Tally};

/// Keys and their ledgers.
type Chunk = Vec<(String, Ledger)>;

/// How far one round over the deletes of a row type has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Round {
    stage: Stage,
    /// The last key that this stage has dealt with.
    after: Option<String>,
    guard: Guard,
    /// How many rows of the type the pass had stored when the round began.
    stored_before: u64,
    /// For the chunk of deletes that follows `after`.
    search: ChildSearch,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    #[default]
    CountDeletes,
    CountRows,
    Delete,
}

/// A scan for the children that other items give. Deletes of parents are too rare to be worth an index of children.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct ChildSearch {
    /// How many ledgers have been read to their end, and the last key that was read of the next.
    ledgers_read: usize,
    after: Option<String>,
    found: Children,
}

/// Deletes at the target the rows of one type that their items no longer give, children first.
pub(super) struct Removal<'a> {
    pub outbox: &'a mut Outbox,
    pub row_type: RowTypeId,
}

impl Removal<'_> {
    /// Works until it is done or the time is up.
    pub(super) fn run(mut self) -> Result<Progress, Error> {
        self.outbox.flush()?;
        loop {
            let stage = self.round().stage;
            let progress = match stage {
                Stage::CountDeletes => self.count_deletes()?,
                Stage::CountRows => self.count_rows()?,
                Stage::Delete => match self.delete_chunk()? {
                    Progress::Done if !self.begin_next_round() => return Ok(Progress::Done),
                    _ => Progress::More,
                },
            };
            if progress == Progress::More && self.outbox.committer.writer.settings.is_out_of_time() {
                return self.outbox.committer.save().map(|()| Progress::More);
            }
        }
    }

    fn round(&mut self) -> &mut Round {
        let stored_before = self.stored();
        let round = &mut self.outbox.committer.state.position.removal;
        round.get_or_insert_with(|| Round { stored_before, ..Round::default() })
    }

    fn stored(&self) -> u64 {
        let tallies = &self.outbox.committer.state.tallies;
        tallies.get(self.outbox.ledgers.object(self.row_type)).map_or(0, |tally| tally.stored)
    }

    /// A tree loses one level in each round, so it gets another for as long as the last has deleted something.
    fn begin_next_round(&mut self) -> bool {
        let is_tree = self.outbox.ledgers.pool.model().own_parent(self.row_type).is_some();
        let ended = self.outbox.committer.state.position.removal.take();
        is_tree && ended.is_some_and(|round| self.stored() > round.stored_before)
    }

    fn scan_size(&self) -> usize {
        self.outbox.committer.writer.settings.scan_size()
    }

    /// The next items with a row to delete.
    fn removing(&mut self, limit: usize) -> Result<Chunk, Error> {
        let after = self.round().after.clone();
        let ledgers = &self.outbox.ledgers;
        let index = ledgers.keyspaces.removing(ledgers.object(self.row_type));
        let keys = ledgers.keys(&index, after.as_deref(), limit)?;
        let found = ledgers.read(self.row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(keys.into_iter().zip(found).collect())
    }

    fn count_deletes(&mut self) -> Result<Progress, Error> {
        let is_bounded = self.outbox.committer.writer.settings.most_removed.is_some();
        let needs_guard = !self.outbox.destination.allow_mass_removal || is_bounded;
        let limit = self.scan_size();
        let chunk = if needs_guard { self.removing(limit)? } else { Vec::new() };
        let round = self.round();
        let rows = chunk.iter().flat_map(|(_, ledger)| &ledger.rows);
        rows.filter(|row| row.removing && !row.allowed).for_each(|row| round.guard.count_delete(row));
        let progress = pass(&mut round.after, &chunk, limit);
        if progress == Progress::Done {
            round.stage = if round.guard.needs_all_rows() { Stage::CountRows } else { Stage::Delete };
        }
        Ok(progress)
    }

    fn count_rows(&mut self) -> Result<Progress, Error> {
        let after = self.round().after.clone();
        let limit = self.scan_size();
        let Outbox { ledgers, committer, destination, .. } = &*self.outbox;
        let chunk = ledgers.scan(self.row_type, after.as_deref(), limit)?;
        let bounds =
            committer.writer.settings.most_removed.as_ref().filter(|_| destination.allow_mass_removal);
        let allowed = bounds.map(|most| most.get(ledgers.object(self.row_type)).copied().unwrap_or(0));
        let round = self.round();
        chunk.iter().flat_map(|(_, rows)| rows).for_each(|row| round.guard.count_row(row));
        let progress = pass(&mut round.after, &chunk, limit);
        if progress == Progress::Done {
            round.stage = Stage::Delete;
            if let Some(most) = allowed {
                round.guard.allow_up_to(most);
            }
        }
        Ok(progress)
    }

    /// If the time runs out or the outbox must be delivered elsewhere, the next call takes the same chunk again.
    fn delete_chunk(&mut self) -> Result<Progress, Error> {
        let mut chunk = self.removing(CHUNK)?;
        if chunk.is_empty() {
            return Ok(Progress::Done);
        }
        forget_rows_of_others(&self.outbox.ledgers, self.row_type, &mut chunk)?;
        let guard = self.round().guard.clone();
        let rows = chunk.iter().flat_map(|(_, ledger)| &ledger.rows);
        let going: HashSet<CompactString> =
            rows.filter(|row| row.removing && guard.holds(row).is_none()).map(|row| row.id.clone()).collect();
        let mut children = Children::new();
        if !going.is_empty() {
            let keys: Vec<&str> = chunk.iter().map(|(key, _)| key.as_str()).collect();
            let (parts, others) = ChildType::all(self.outbox, self.row_type);
            for child in parts {
                self.delete_parts(child, &keys, &going, &mut children)?;
            }
            if self.search_children(&others, &going)? == Progress::More {
                return Ok(Progress::More);
            }
        }
        children.extend(std::mem::take(&mut self.round().search).found);

        let mut deletes = Deletes::new(self.outbox, self.row_type);
        let now = self.outbox.committer.writer.settings.clock.now();
        for (key, ledger) in &mut chunk {
            for row in ledger.rows.iter_mut().filter(|row| row.removing) {
                let hold = reason_to_hold(row, &guard, &children, now);
                row.allowed = going.contains(&row.id);
                deletes.delete_or_hold(key, row, hold);
            }
            // A crash may have left the item's entry in the index of removals behind.
            ledger.indexed[1] = true;
            deletes.edits.save(key, ledger);
        }
        deletes.send(self.outbox)?;
        Ok(pass(&mut self.round().after, &chunk, CHUNK))
    }

    /// Deletes these items' parts of the rows that are `going`, and notes those that the target has kept.
    fn delete_parts(
        &mut self,
        child: ChildType,
        keys: &[&str],
        going: &HashSet<CompactString>,
        children: &mut Children,
    ) -> Result<(), Error> {
        let ledgers = self.outbox.ledgers.clone();
        let of = &ledgers.pool.model().rows[child.row_type];
        let (mut deletes, mut still_given) = (Deletes::new(self.outbox, child.row_type), Vec::new());
        for (key, mut ledger) in keys.iter().zip(ledgers.read(child.row_type, keys)?) {
            let mut parts =
                ledger.rows.iter_mut().filter(|row| child.parent_among(of, row, going).is_some()).peekable();
            if parts.peek().is_some() {
                for row in parts {
                    still_given.extend((!row.missing).then(|| (*key).to_owned()));
                    deletes.delete_or_hold(key, row, None);
                }
                deletes.edits.save(key, &mut ledger);
            }
        }
        // In a shared pool, an item may have come back after its whole was compared, and before its parts were.
        if !self.outbox.destination.owns_pool && !still_given.is_empty() {
            still_given.dedup();
            self.outbox.committer.writer.write(&ledgers.flags(child.row_type, &still_given))?;
        }
        deletes.send(self.outbox)?;
        let kept = ledgers.read(child.row_type, keys)?;
        kept.iter().flat_map(|ledger| &ledger.rows).for_each(|row| child.note(of, row, going, children));
        Ok(())
    }

    /// Goes on with the round's search until it has ended or the time is up.
    fn search_children(
        &mut self,
        types: &[ChildType],
        going: &HashSet<CompactString>,
    ) -> Result<Progress, Error> {
        let ledgers = self.outbox.ledgers.clone();
        let settings = self.outbox.committer.writer.settings.clone();
        let limit = settings.scan_size();
        let search = &mut self.round().search;
        while let Some(&child) = types.get(search.ledgers_read) {
            let of = &ledgers.pool.model().rows[child.row_type];
            let chunk = ledgers.scan(child.row_type, search.after.as_deref(), limit)?;
            chunk
                .iter()
                .flat_map(|(_, rows)| rows)
                .for_each(|row| child.note(of, row, going, &mut search.found));
            match pass(&mut search.after, &chunk, limit) {
                Progress::Done => search.ledgers_read += 1,
                Progress::More if settings.is_out_of_time() => return Ok(Progress::More),
                Progress::More => {}
            }
        }
        Ok(Progress::Done)
    }
}

/// Moves a scan's position past a chunk that was read with this limit. At the end of the scan it is empty again.
fn pass<T>(after: &mut Option<String>, chunk: &[(String, T)], limit: usize) -> Progress {
    *after = chunk.get(limit - 1).map(|(key, _)| key.clone());
    if after.is_some() { Progress::More } else { Progress::Done }
}

fn reason_to_hold(row: &RowState, guard: &Guard, children: &Children, now: Timestamp) -> Option<RowError> {
    let (kind, code, message) = match guard.holds(row) {
        Some((deletes, rows)) => (
            RowErrorKind::MassRemoval,
            group(row).unwrap_or_else(|| "all".into()),
            format!(
                "one of {deletes} deletes among {rows} rows; allow the mass removal if they are really gone"
            ),
        ),
        None => {
            let message = format!("its delete waits for that of {}", children.get(&row.id)?);
            (RowErrorKind::Held, "has_children".into(), message)
        }
    };
    Some(RowError::new(kind, code, message, row.failing_since(kind, now)))
}

/// Forgets the rows whose ids have passed to other items, since deleting those would delete the new owners' rows.
fn forget_rows_of_others(ledgers: &Ledgers, row_type: RowTypeId, chunk: &mut Chunk) -> Result<(), Error> {
    let ids: Vec<&str> =
        chunk.iter().flat_map(|(_, ledger)| &ledger.rows).map(|row| row.id.as_str()).collect();
    let mut owners = Owners::new(ledgers, row_type)?.listed(&ids)?.into_iter();
    for (key, ledger) in chunk {
        ledger.rows.retain(|row| owners.next().flatten().is_none_or(|owner| owner == *key) || !row.removing);
    }
    Ok(())
}

/// The deletes of one commit, with their counts and their rows' new states.
pub(crate) struct Deletes {
    row_type: RowTypeId,
    pass: u64,
    retry_rejected: bool,
    tally: Tally,
    builder: BatchBuilder,
    pub edits: Edits,
}

impl Deletes {
    /// The outbox must be empty.
    pub(crate) fn new(outbox: &mut Outbox, row_type: RowTypeId) -> Self {
        Self {
            row_type,
            pass: outbox.committer.state.pass,
            retry_rejected: outbox.retries_rejected(row_type),
            tally: outbox.committer.state.tally(outbox.ledgers.object(row_type)).clone(),
            builder: outbox.builder(row_type),
            edits: outbox.ledgers.edits(row_type),
        }
    }

    /// Deletes a row whatever its item and the guard against mass removal say.
    pub(crate) fn force(&mut self, key: &str, row: &mut RowState) {
        self.tally.retract(row, self.pass);
        row.error = None;
        if row.at_target() {
            row.retained = false;
            row.removing = true;
            row.allowed = true;
            self.delete_or_hold(key, row, None);
        }
    }

    fn delete_or_hold(&mut self, key: &str, row: &mut RowState, hold: Option<RowError>) {
        let tried =
            self.tally.retract(row, self.pass).is_some_and(|earlier| earlier.outcome == RowOutcome::Failed);
        let refused = row.is_rejected_as(0);
        match hold {
            Some(hold) => row.error = Some(Box::new(hold)),
            None if refused && (tried || !self.retry_rejected) => {}
            None if tried && row.is_held_back_as(0) => {}
            None => {
                self.tally.enter(Sources::default(), 1);
                row.counted = Counted::default();
                return self.builder.add_delete(key, row, refused);
            }
        }
        self.tally.count(
            row,
            Counted { pass: self.pass, outcome: RowOutcome::Failed, sources: Sources::default() },
        );
    }

    pub(crate) fn send(self, outbox: &mut Outbox) -> Result<(), Error> {
        outbox.push(self.builder)?;
        *outbox.committer.state.tally(outbox.ledgers.object(self.row_type)) = self.tally;
        outbox.committer.commit(Commit { after: self.edits.into_writes(), ..Commit::default() })?;
        outbox.flush()
    }
}
