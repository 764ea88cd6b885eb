//! `erase`: takes one debtor out of the Loader and the state, for good.
//!
//! The id is listed first, so that no run brings back what goes afterwards. Rows are found by their ledgers and
//! not by their items, so that the command can be given again after it has stopped anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use duebridge_engine::{CHUNK, Commit, RowState, Seen};
use duebridge_model::RowTypeId;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use super::archive;
use super::debtor::{Debtor, own_row_type, require_debtors};
use super::errand::{Errand, go_on};
use super::rejects::Reject;
use crate::error::Halt;
use crate::read::ERASED;
use crate::session::Session;
use crate::text::{Table, plain};
use crate::{Flags, Host, RunError};

#[derive(Debug, Clone, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct EraseRequest {
    /// The business partner's number, with or without leading zeros
    #[arg(long, value_name = "ID")]
    debtor: String,
    /// Let the debtor's rows come back; `refresh` then reads them
    #[arg(long)]
    #[serde(default)]
    pub undo: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Erased {
    debtor: String,
    /// Whether their rows are kept from coming back.
    erased: bool,
    /// Whether they were before.
    erased_before: bool,
    objects: Vec<Deleted>,
    /// How many stored items held something of theirs.
    items: usize,
    /// Deletes that the Loader refused. Their parents have not been tried.
    pub(super) refused: Vec<Reject>,
    /// The first day on which a run deletes the last archived page that holds them.
    archive_expires: Option<Date>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Deleted {
    object: String,
    deleted: u64,
}

/// The ids of rows, by the key of their item.
type Rows = BTreeMap<String, BTreeSet<String>>;

pub(super) fn erase(
    host: &Host,
    request: &EraseRequest,
    deadline: Option<Timestamp>,
) -> Result<Erased, RunError> {
    let debtor = Debtor::parse(&request.debtor)?;
    let errand = Errand { name: "erase", sends: !request.undo, flags: Flags::default(), deadline };
    let (mut result, model) = errand.run(host, |session| {
        require_debtors(&session.model)?;
        let erased_before = host.store.get(ERASED, &debtor.0)?.is_some();
        let mut result =
            Erased { debtor: debtor.0.clone(), erased: !request.undo, erased_before, ..Erased::default() };
        let mut commit = Commit::default();
        match request.undo {
            true => commit.before.then(ERASED).delete(&debtor.0),
            false => commit.before.then(ERASED).put(&debtor.0, &[]),
        }
        session.save(commit)?;
        if !request.undo {
            result.items = forget_items(session, &debtor)?;
            delete_rows(session, &debtor, &mut result)?;
        }
        Ok((result, session.model.clone()))
    })?;
    if !request.undo {
        let kept_for = (i64::from(host.config.retention_days) + 1).days();
        result.archive_expires = archive::last_day_of_debtor(host, &model, &debtor, deadline)?
            .map(|day| day.saturating_add(kept_for));
    }
    Ok(result)
}

fn forget_items(session: &mut Session<'_>, debtor: &Debtor) -> Result<usize, Halt> {
    let (model, mut count) = (session.model.clone(), 0);
    for item_type in model.items.ids() {
        let items = debtor.items(session, item_type)?;
        count += items.len();
        for items in items.chunks(CHUNK) {
            let mut commit = Commit::default();
            let stored = commit.before.then(&session.pool.space(item_type));
            for (key, item) in items {
                match debtor.take_out(&model, item_type, item.clone()) {
                    Some(rest) => stored.put_with(key, |out| rest.encode(out)),
                    None => stored.delete(key),
                }
            }
            session.save(commit)?;
            // Planning what is left drops their rows that were only ever held or rejected.
            let keys: Vec<&str> = items.iter().map(|(key, _)| key.as_str()).collect();
            for row_type in session.rows.clone().into_iter().filter(|&row| model.rows[row].item == item_type)
            {
                session.publisher.stop_waiting(row_type, &keys)?;
                let work = session.publisher.work(row_type, &keys)?;
                session.publisher.plan(row_type, Commit { work, ..Commit::default() }, &|_| Seen::No)?;
            }
        }
    }
    session.publisher.flush()?;
    Ok(count)
}

/// Children first. Objects that are no longer configured are included, since the Loader still has their rows.
fn delete_rows(session: &mut Session<'_>, debtor: &Debtor, result: &mut Erased) -> Result<(), Halt> {
    let mut all: Vec<Rows> = Vec::new();
    for row_type in session.model.rows.ids() {
        all.push(find_rows(session, debtor, row_type, &all)?);
    }
    for (row_type, rows) in session.model.rows.ids().map(|row_type| (row_type, &all[row_type.index()])).rev()
    {
        let (object, mut deleted) = (session.model.rows[row_type].name.clone(), 0);
        let keys: Vec<&str> = rows.keys().map(String::as_str).collect();
        for keys in keys.chunks(CHUNK) {
            go_on(session)?;
            let theirs = |key: &str, row: &RowState| rows.get(key).is_some_and(|ids| ids.contains(&*row.id));
            let (sent, refused) = session.publisher.erase(row_type, keys, &theirs)?;
            deleted += sent.saturating_sub(refused.len() as u64);
            result.refused.extend(refused.iter().filter_map(|row| Reject::of(&object, row)));
        }
        result.objects.insert(0, Deleted { object, deleted });
        if !result.refused.is_empty() {
            break;
        }
    }
    Ok(())
}

/// The debtor's own row, and every row below it. `above` has those of the earlier row types.
fn find_rows(
    session: &Session<'_>,
    debtor: &Debtor,
    row_type: RowTypeId,
    above: &[Rows],
) -> Result<Rows, Halt> {
    let (own, parents) = (own_row_type(&session.model), &session.model.rows[row_type].parents);
    let ids_of = |parent: RowTypeId| {
        let ids = above.get(parent.index()).into_iter().flat_map(|rows| rows.values().flatten());
        ids.chain((Some(parent) == own).then_some(&debtor.0)).map(String::as_str).collect()
    };
    let (parent_ids, mut rows): (Vec<BTreeSet<&str>>, _) =
        (parents.iter().map(|parent| ids_of(parent.row)).collect(), Rows::new());
    go_on(session)?;
    session.publisher.ledgers().for_each(row_type, |key, row| {
        let below = row.parents.iter().zip(&parent_ids).any(|(id, ids)| ids.contains(id.as_str()));
        if below || (Some(row_type) == own && key == debtor.0) {
            rows.entry(key.to_owned()).or_default().insert(row.id.to_string());
        }
    })?;
    Ok(rows)
}

impl fmt::Display for Erased {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = &self.debtor;
        match (self.erased, self.erased_before) {
            (false, true) => {
                return writeln!(
                    f,
                    "Debtor {id} may come back. `refresh --debtor {id}` reads their rows now."
                );
            }
            (false, false) => return writeln!(f, "Debtor {id} was not erased. Nothing has changed."),
            (true, false) if self.items == 0 && self.objects.iter().all(|object| object.deleted == 0) => {
                writeln!(
                    f,
                    "Nothing was stored of debtor {id}. If the number is wrong, give `erase --debtor {id} --undo`."
                )?;
            }
            _ => {
                let lines =
                    self.objects.iter().map(|object| [object.object.clone(), object.deleted.to_string()]);
                write!(f, "Debtor {id}\n{}", Table::new(["Object", ">Deleted at the Loader"], lines))?;
            }
        }
        for Reject { object, id, code, message, .. } in &self.refused {
            writeln!(
                f,
                "  {}",
                plain(&format!("The Loader refused to delete {object} {id}: {message} ({code})"))
            )?;
        }
        if !self.refused.is_empty() {
            writeln!(
                f,
                "The erasure is not complete. Clear the cause at the Loader, then give the command again."
            )?;
        }
        writeln!(f, "Their data has left the state, and runs drop their rows from now on.")?;
        match self.archive_expires {
            Some(day) => writeln!(
                f,
                "The last archived page that holds them is deleted by the first run on or after {day}."
            )?,
            None => writeln!(f, "No archived page holds them.")?,
        }
        writeln!(f, "While SAP still returns their rows, later runs archive pages that hold them.")
    }
}
