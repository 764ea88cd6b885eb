//! Deletes. They wait for the end of a pass, since only then is it known whether they are too many.

use std::collections::{HashMap, HashSet};

use duebridge_model::RowTypeId;

use crate::store::Chunks;
use compact_str::CompactString;

use super::parcel::Packer;
use super::{Commit, Publisher};
use crate::ledger::Ledger;
use crate::tally::{Counted, Outcome, Sources};
use crate::{CHUNK, Error, RowState, Tally, Trouble, TroubleKind};

/// A removal is a mass removal when it exceeds both this many rows and a tenth of their group.
const FEW: u64 = 100;

/// The balance group of an open row; all other rows of a type are one group.
type RemovalGroup = Option<CompactString>;

fn group(row: &RowState) -> RemovalGroup {
    row.balance().map(|balance| balance.group.clone())
}

/// Keys and their ledgers.
type Chunk = Vec<(String, Ledger)>;

impl Publisher {
    /// Deletes at the target the rows of this type that their items no longer give, parts first.
    pub fn remove(&mut self, row_type: RowTypeId) -> Result<(), Error> {
        self.flush()?;
        let too_many = self.mass_removals(row_type)?;
        let mut after = None;
        loop {
            let chunk = self.removing(row_type, after.as_deref())?;
            let Some((last, _)) = chunk.last() else { return Ok(()) };
            after = Some(last.clone());
            let sequence = self.state.last_sequence;
            self.remove_chunk(row_type, chunk, &too_many)?;
            // A later call starts from the front again, so stopping is progress only if something was sent.
            if self.state.last_sequence > sequence {
                self.check_deadline()?;
            }
        }
    }

    fn removing(&self, row_type: RowTypeId, after: Option<&str>) -> Result<Chunk, Error> {
        let keys =
            self.ledgers.keys(&self.ledgers.spaces.removing(self.ledgers.object(row_type)), after, CHUNK)?;
        let ledgers = self.ledgers.read(row_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(keys.into_iter().zip(ledgers).collect())
    }

    /// The groups whose deletes are held, each with how many there are, of how many rows.
    fn mass_removals(&self, row_type: RowTypeId) -> Result<HashMap<RemovalGroup, (u64, u64)>, Error> {
        let mut groups = HashMap::<_, (u64, u64)>::new();
        if self.settings.allow_mass_removal {
            return Ok(groups);
        }
        for chunk in Chunks::new(CHUNK, |after, _| self.removing(row_type, after)) {
            for row in
                chunk?.iter().flat_map(|(_, ledger)| &ledger.rows).filter(|row| row.removing && !row.allowed)
            {
                groups.entry(group(row)).or_default().0 += 1;
            }
        }
        groups.retain(|_, (deletes, _)| *deletes > FEW);
        if !groups.is_empty() {
            self.ledgers.for_each(row_type, |_, row| {
                groups.entry(group(row)).and_modify(|(_, rows)| *rows += u64::from(row.at_target()));
            })?;
        }
        groups.retain(|_, (deletes, rows)| *deletes * 10 > *rows);
        Ok(groups)
    }

    fn remove_chunk(
        &mut self,
        row_type: RowTypeId,
        mut chunk: Chunk,
        too_many: &HashMap<RemovalGroup, (u64, u64)>,
    ) -> Result<(), Error> {
        let held = |row: &RowState| too_many.get(&group(row)).filter(|_| !row.allowed);
        let rows = chunk.iter().flat_map(|(_, ledger)| &ledger.rows);
        let going: HashSet<CompactString> =
            rows.filter(|row| row.removing && held(row).is_none()).map(|row| row.id.clone()).collect();
        let keys: Vec<&str> = chunk.iter().map(|(key, _)| key.as_str()).collect();
        let blocked = self.remove_children(row_type, &keys, &going)?;

        let (mut packer, mut edits) =
            (self.packer(row_type, self.settings.batch_size), self.ledgers.edits(row_type));
        let (mut tally, now) = (self.tally(row_type).clone(), self.settings.clock.now());
        for (key, ledger) in &mut chunk {
            for row in ledger.rows.iter_mut().filter(|row| row.removing) {
                let hold = match (held(row), blocked.get(&row.id)) {
                    (Some((deletes, rows)), _) => {
                        let code = group(row).map_or_else(|| "all".to_owned(), String::from);
                        let message = format!(
                            "one of {deletes} deletes among {rows} rows; allow the mass removal if they are really gone"
                        );
                        Some(Trouble::new(TroubleKind::MassRemoval, code, message, now))
                    }
                    (_, Some(child)) => Some(Trouble::new(
                        TroubleKind::Held,
                        "has_children",
                        format!("its delete waits for that of {child}"),
                        now,
                    )),
                    _ => None,
                };
                row.allowed = going.contains(&row.id);
                self.delete_or_hold(key, row, hold, &mut tally, &mut packer);
            }
            ledger.indexed[1] = true;
            edits.save(key, ledger);
        }
        self.send_deletes(
            row_type,
            tally,
            packer,
            Commit { after: edits.into_changes(), ..Commit::default() },
        )
    }

    fn delete_or_hold(
        &self,
        key: &str,
        row: &mut RowState,
        hold: Option<Trouble>,
        tally: &mut Tally,
        packer: &mut Packer,
    ) {
        let pass = self.state.pass;
        let tried = tally.retract(row, pass).is_some_and(|earlier| earlier.outcome == Outcome::Troubled);
        let refused =
            row.trouble.as_ref().is_some_and(|old| old.kind == TroubleKind::Rejected && old.hash == 0);
        match hold {
            Some(mut hold) => {
                hold.since = row
                    .trouble
                    .as_ref()
                    .filter(|old| old.kind == hold.kind)
                    .map_or(hold.since, |old| old.since);
                row.trouble = Some(Box::new(hold));
            }
            None if refused && (tried || !self.settings.retry_rejected) => {}
            None => {
                tally.enter(Sources::default(), 1);
                row.counted = Counted::default();
                return packer.add_delete(key, row);
            }
        }
        tally.count(row, Counted { pass, outcome: Outcome::Troubled, sources: Sources::default() });
    }

    pub(super) fn send_deletes(
        &mut self,
        row_type: RowTypeId,
        tally: Tally,
        packer: Packer,
        commit: Commit,
    ) -> Result<(), Error> {
        let batches = self.seal(packer)?;
        self.state.outbox.extend(batches);
        *self.tally(row_type) = tally;
        self.commit(commit)?;
        self.flush()
    }

    /// Deletes the parts of the rows that are `going`, and names a child of each one that still has any.
    fn remove_children(
        &mut self,
        row_type: RowTypeId,
        keys: &[&str],
        going: &HashSet<CompactString>,
    ) -> Result<HashMap<CompactString, String>, Error> {
        let (model, mut blocked) = (self.model(), HashMap::new());
        for child_type in self.rows.clone().into_iter().filter(|_| !going.is_empty()) {
            let child = &model.rows[child_type];
            for (index, parent) in
                child.parents.iter().enumerate().filter(|(_, parent)| parent.row == row_type)
            {
                let parent_of = |row: &RowState| {
                    row.parents.get(index).filter(|id| row.at_target() && going.contains(*id)).cloned()
                };
                let mut note = |row: &RowState| {
                    blocked.extend(parent_of(row).map(|id| (id, format!("{} {}", child.name, row.id))))
                };
                if !parent.part_of {
                    // Deletes of parents are rare enough not to be worth an index of children.
                    self.ledgers.for_each(child_type, |_, row| note(row))?;
                    continue;
                }
                let (mut packer, mut edits) =
                    (self.packer(child_type, self.settings.batch_size), self.ledgers.edits(child_type));
                let mut tally = self.tally(child_type).clone();
                for (key, mut ledger) in keys.iter().zip(self.ledgers.read(child_type, keys)?) {
                    let mut parts = ledger.rows.iter_mut().filter(|row| parent_of(row).is_some()).peekable();
                    if parts.peek().is_some() {
                        parts.for_each(|row| self.delete_or_hold(key, row, None, &mut tally, &mut packer));
                        edits.save(key, &mut ledger);
                    }
                }
                self.send_deletes(
                    child_type,
                    tally,
                    packer,
                    Commit { after: edits.into_changes(), ..Commit::default() },
                )?;
                self.ledgers.read(child_type, keys)?.iter().flat_map(|ledger| &ledger.rows).for_each(note);
            }
        }
        Ok(blocked)
    }
}
