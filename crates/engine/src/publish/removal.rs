//! Deletes. They wait for the end of a pass, since only then is it known whether they are too many.

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;
use duebridge_model::RowTypeId;

use super::guard::{Guard, group};
use super::owners::Owners;
use crate::ledger::{Counted, Edits, Ledger, RowOutcome, Sources};
use crate::outbox::{BatchBuilder, Outbox};
use crate::state::Commit;
use crate::store::Chunks;
use crate::{CHUNK, Error, Ledgers, RowError, RowErrorKind, RowState, Tally};

/// Keys and their ledgers.
type Chunk = Vec<(String, Ledger)>;

/// Deletes at the target the rows of this type that their items no longer give, children first.
pub(super) fn remove(outbox: &mut Outbox, row_type: RowTypeId) -> Result<(), Error> {
    outbox.flush()?;
    let is_tree = outbox.ledgers.pool.model().own_parent(row_type).is_some();
    let stored = |outbox: &Outbox| {
        outbox.committer.state.tallies.get(outbox.ledgers.object(row_type)).map_or(0, |tally| tally.stored)
    };
    // A tree loses one level in each round.
    loop {
        let before = stored(outbox);
        remove_childless(outbox, row_type)?;
        if !is_tree || stored(outbox) <= before {
            return Ok(());
        }
    }
}

fn remove_childless(outbox: &mut Outbox, row_type: RowTypeId) -> Result<(), Error> {
    let ledgers = outbox.ledgers.clone();
    let most = outbox.committer.writer.settings.most_removed.as_ref();
    let most = most.map(|most| most.get(ledgers.object(row_type)).copied().unwrap_or(0));
    let guard = match (outbox.destination.allow_mass_removal, most) {
        (true, None) => Guard::default(),
        (true, Some(most)) => mass_removals(&ledgers, row_type)?.unless_within(most),
        (false, _) => mass_removals(&ledgers, row_type)?,
    };
    for chunk in Chunks::new(CHUNK, |after, _| removing(&ledgers, row_type, after)) {
        let sequence = outbox.committer.state.last_sequence;
        remove_chunk(outbox, row_type, chunk?, &guard)?;
        // A later call starts from the front again, so stopping is progress only if something was sent.
        if outbox.committer.state.last_sequence > sequence {
            outbox.committer.writer.check_deadline()?;
        }
    }
    Ok(())
}

fn removing(ledgers: &Ledgers, row_type: RowTypeId, after: Option<&str>) -> Result<Chunk, Error> {
    let keys = ledgers.keys(&ledgers.keyspaces.removing(ledgers.object(row_type)), after, CHUNK)?;
    let found = ledgers.read(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
    Ok(keys.into_iter().zip(found).collect())
}

fn mass_removals(ledgers: &Ledgers, row_type: RowTypeId) -> Result<Guard, Error> {
    let mut guard = Guard::default();
    for chunk in Chunks::new(CHUNK, |after, _| removing(ledgers, row_type, after)) {
        let chunk = chunk?;
        let rows = chunk.iter().flat_map(|(_, ledger)| &ledger.rows);
        rows.filter(|row| row.removing && !row.allowed).for_each(|row| guard.count_delete(row));
    }
    if guard.needs_all_rows() {
        ledgers.for_each(row_type, |_, row| guard.count_row(row))?;
    }
    Ok(guard)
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

fn remove_chunk(
    outbox: &mut Outbox,
    row_type: RowTypeId,
    mut chunk: Chunk,
    guard: &Guard,
) -> Result<(), Error> {
    if chunk.is_empty() {
        return Ok(());
    }
    forget_rows_of_others(&outbox.ledgers, row_type, &mut chunk)?;
    let held = |row: &RowState| guard.holds(row);
    let rows = chunk.iter().flat_map(|(_, ledger)| &ledger.rows);
    let going: HashSet<CompactString> =
        rows.filter(|row| row.removing && held(row).is_none()).map(|row| row.id.clone()).collect();
    let keys: Vec<&str> = chunk.iter().map(|(key, _)| key.as_str()).collect();
    let blocked = remove_children(outbox, row_type, &keys, &going)?;

    let mut deletes = Deletes::new(outbox, row_type);
    let now = outbox.committer.writer.settings.clock.now();
    for (key, ledger) in &mut chunk {
        for row in ledger.rows.iter_mut().filter(|row| row.removing) {
            let error =
                |kind, code, message| RowError::new(kind, code, message, row.failing_since(kind, now));
            let hold = match (held(row), blocked.get(&row.id)) {
                (Some((deletes, rows)), _) => {
                    let message = format!(
                        "one of {deletes} deletes among {rows} rows; allow the mass removal if they are really gone"
                    );
                    Some(error(
                        RowErrorKind::MassRemoval,
                        group(row).map_or_else(|| "all".to_owned(), String::from),
                        message,
                    ))
                }
                (_, Some(child)) => Some(error(
                    RowErrorKind::Held,
                    "has_children".to_owned(),
                    format!("its delete waits for that of {child}"),
                )),
                _ => None,
            };
            row.allowed = going.contains(&row.id);
            deletes.delete_or_hold(key, row, hold);
        }
        ledger.indexed[1] = true;
        deletes.edits.save(key, ledger);
    }
    deletes.send(outbox)
}

/// Deletes the same items' children of the rows that are `going`, and names a child of each row that still has any.
fn remove_children(
    outbox: &mut Outbox,
    row_type: RowTypeId,
    keys: &[&str],
    going: &HashSet<CompactString>,
) -> Result<HashMap<CompactString, String>, Error> {
    let ledgers = outbox.ledgers.clone();
    let mut blocked = HashMap::new();
    for child_type in ledgers.pool.route(&outbox.destination.name).into_iter().filter(|_| !going.is_empty()) {
        let child = &ledgers.pool.model().rows[child_type];
        for (index, parent) in child.parents.iter().enumerate().filter(|(_, parent)| parent.row == row_type) {
            let parent_of = |row: &RowState| {
                row.parent(child, index).filter(|id| row.at_target() && going.contains(*id)).cloned()
            };
            let mut note = |row: &RowState| {
                blocked.extend(parent_of(row).map(|id| (id, format!("{} {}", child.name, row.id))))
            };
            if !parent.part_of {
                // Deletes of parents are rare enough not to be worth an index of children.
                ledgers.for_each(child_type, |_, row| note(row))?;
                continue;
            }
            let mut deletes = Deletes::new(outbox, child_type);
            for (key, mut ledger) in keys.iter().zip(ledgers.read(child_type, keys)?) {
                let mut children = ledger.rows.iter_mut().filter(|row| parent_of(row).is_some()).peekable();
                if children.peek().is_some() {
                    children.for_each(|row| deletes.delete_or_hold(key, row, None));
                    deletes.edits.save(key, &mut ledger);
                }
            }
            deletes.send(outbox)?;
            ledgers.read(child_type, keys)?.iter().flat_map(|ledger| &ledger.rows).for_each(note);
        }
    }
    Ok(blocked)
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
