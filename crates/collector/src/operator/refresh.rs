//! `refresh`: a run that asks SAP for one debtor instead of for a delta.

use std::fmt;

use duebridge_engine::Commit;
use duebridge_engine::store::Group;
use duebridge_model::{RawType, RawTypeId, field};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::counts::Counts;
use super::debtor::{Debtor, require_debtors};
use super::errand::{Errand, walk};
use crate::error::Halt;
use crate::itinerary::{Read, Task};
use crate::read::{self, ERASED, Wanted};
use crate::session::Session;
use crate::text::Table;
use crate::{Flags, Host, RunError};

#[derive(Debug, Clone, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct RefreshRequest {
    /// The business partner's number, with or without leading zeros
    #[arg(long, value_name = "ID")]
    debtor: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refreshed {
    debtor: String,
    /// Whether SAP returned any row.
    pub(super) found: bool,
    objects: Vec<Counts>,
}

pub(super) fn refresh(
    host: &Host,
    request: &RefreshRequest,
    deadline: Option<Timestamp>,
) -> Result<Refreshed, RunError> {
    let debtor = Debtor::parse(&request.debtor)?;
    Errand { name: "refresh", sends: true, flags: Flags::default(), deadline }.run(host, |session| {
        require_debtors(&session.model)?;
        if host.store.get(ERASED, &debtor.0)?.is_some() {
            let id = &debtor.0;
            let error = format!(
                "debtor {id} is erased. If that was a mistake, give `erase --debtor {id} --undo` first"
            );
            return Err(RunError::Failed(error).into());
        }
        walk(session, |session, _, task| match task {
            Task::Fetch(raw, read @ (Read::Probe | Read::Wanted)) => {
                ask(session, &debtor, raw, read).map(|()| true)
            }
            _ => Ok(matches!(task, Task::Want(_) | Task::Pending | Task::Remove)),
        })?;
        let objects = Counts::of_session(session);
        Ok(Refreshed {
            debtor: debtor.0.clone(),
            found: objects.iter().any(|counts| counts.received > 0),
            objects,
        })
    })
}

/// Adds what is the debtor's to the list that this read works through.
fn ask(session: &mut Session<'_>, debtor: &Debtor, raw: RawTypeId, read: Read) -> Result<(), Halt> {
    let (model, mut commit) = (session.model.clone(), Commit::default());
    let (raw, codes) = (&model.raws[raw], &session.host.config.company_codes);
    let (Some(odata), Some(named_in)) = (&raw.odata, raw.debtor) else { return Ok(()) };
    let list = commit.before.then(&read::wanted_spaces(raw)[usize::from(read == Read::Probe)]);
    let mut fields = vec![read::forms(&raw.fields[named_in], &debtor.0)];
    if odata.whole_documents && read == Read::Wanted {
        return ask_for_stored_documents(session, debtor, raw, named_in, list)
            .and_then(|()| session.save(commit));
    }
    // A read by key ignores the company codes, since it is meant for parents that an item names.
    if let Some(code) = odata.company_code.filter(|_| !odata.whole_documents && !codes.is_empty()) {
        fields.push((raw.fields[code].from.clone(), codes.clone()));
        ask_for_stored_rows(session, debtor, raw, &odata.key, list)?;
    }
    Wanted { fields, missed: false }.put(&format!("debtor{}", read::document_key(&debtor.0)), list);
    session.save(commit)
}

/// SAP may no longer have them, or have them under another partner.
fn ask_for_stored_documents(
    session: &Session<'_>,
    debtor: &Debtor,
    raw: &RawType,
    named_in: usize,
    list: &mut Group,
) -> Result<(), Halt> {
    let Some((home, slot)) = raw.snapshots().next() else { return Ok(()) };
    for (_, item) in debtor.items(session, home)? {
        if let Some(row) = item.elements(slot).find(|row| debtor.is(field(row, raw.fields[named_in].slot))) {
            read::want_document(raw, field(row, read::number_field(raw).slot).as_str(), true, list);
        }
    }
    Ok(())
}

/// They may be of another company code.
fn ask_for_stored_rows(
    session: &Session<'_>,
    debtor: &Debtor,
    raw: &RawType,
    key_fields: &[usize],
    list: &mut Group,
) -> Result<(), Halt> {
    for item_type in raw.items().filter(|&item_type| !raw.collects_into(item_type)) {
        for (key, item) in debtor.items(session, item_type)? {
            let fields = key_fields.iter().map(|&index| {
                let value = item.value(session.model.items[item_type].fields.slot(&raw.fields[index].name)?);
                (!value.as_str().is_empty()).then(|| read::forms(&raw.fields[index], value.as_str()))
            });
            if let Some(fields) = fields.collect() {
                Wanted { fields, missed: false }.put(&key, list);
            }
        }
    }
    Ok(())
}

impl fmt::Display for Refreshed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.objects.iter().map(|c| {
            let [read, stored, unchanged, held, rejected, dropped] =
                [c.received, c.stored, c.unchanged, c.held, c.rejected, c.rejected_local]
                    .map(|count| count.to_string());
            [c.object.clone(), read, stored, unchanged, held, rejected, dropped]
        });
        let headings = ["Object", ">Read", ">Stored", ">Unchanged", ">Held", ">Rejected", ">Dropped"];
        write!(f, "Debtor {}\n{}", self.debtor, Table::new(headings, lines))?;
        self.objects.iter().try_for_each(|counts| counts.write_notes(f))?;
        if !self.found {
            writeln!(
                f,
                "SAP returned nothing for this debtor. Check the number, and what the SAP user may see."
            )?;
        }
        Ok(())
    }
}
