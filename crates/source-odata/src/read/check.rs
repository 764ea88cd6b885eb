//! Tries each service that a run would read, without loading anything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use duebridge_engine::source::{Mode, Read, RunContext};
use duebridge_model::{Need, RawTypeId, ReadWhole};

use super::phases::{Fetch, odata};
use super::query::{Selection, condition, entity_query};
use super::{optional, sample};
use crate::{Client, Cursor, EntityQuery, Error, ErrorKind, Filter, Kind, Literal};

/// What was checked, with what was found or with the cause of its failure and the remedy.
type Checks = Vec<(String, Result<String, String>)>;

pub fn check_services(client: &Client, selection: &Selection, run: &Arc<RunContext>) -> Checks {
    let model = run.pool.model();
    let raws: BTreeSet<RawTypeId> = run.rows.iter().flat_map(|&row| model.rows[row].reads.clone()).collect();
    let mut checks = Checks::new();
    let mut sound = BTreeMap::new();
    for raw_type in raws.into_iter().filter(|&raw| model.raws[raw].odata.is_some()) {
        let read = Read { raw_type, load: 0, run: run.clone() };
        let name = format!("SAP {}", odata(read.raw()).set);
        let mut lacking = Vec::new();
        let outcome = client.metadata(&entity_query(read.raw(), Fetch::Rows, &[])).and_then(|metadata| {
            lacking = optional::lacking(read.raw(), &metadata);
            let query = entity_query(read.raw(), Fetch::Rows, &lacking);
            let mut problems = metadata.problems(&query);
            for problem in metadata.filter_problems(&query, &filtered_by(&read, selection)) {
                if !problems.iter().any(|known| known.path == problem.path) {
                    problems.push(problem);
                }
            }
            checks.extend(problems.iter().map(|problem| (name.clone(), Err(problem.to_string()))));
            if !problems.is_empty() {
                return Ok(None);
            }
            checks.extend(
                optional::complaint(read.raw(), &lacking).map(|complaint| (name.clone(), Err(complaint))),
            );
            let found = first_rows(client, selection, &read, &query)?;
            checks.extend(
                refused_rows(client, selection, &read, &query)?
                    .into_iter()
                    .chain(empty_company_codes(client, selection, &read, &query)?)
                    .map(|why| (name.clone(), Err(why))),
            );
            Ok(Some(found))
        });
        // More attempts would only wait again, or have SAP lock the user.
        let hopeless = matches!(&outcome, Err(error) if matches!(error.kind(), ErrorKind::Authentication | ErrorKind::Unavailable));
        sound.extend(matches!(outcome, Ok(Some(_))).then_some((raw_type, lacking)));
        checks.extend(
            outcome
                .map_err(|error| read.raw().explain_failure(&error.to_string()))
                .transpose()
                .map(|outcome| (name, outcome)),
        );
        if hopeless {
            return checks;
        }
    }
    for &row_type in run.rows.iter().filter(|&&row| {
        model.rows[row]
            .reads
            .iter()
            .all(|raw| sound.contains_key(raw) || model.raws[*raw].need != Need::Required)
    }) {
        let outcome =
            sample::completeness(client, selection, run, row_type, &sound).map_err(|error| error.to_string());
        checks.extend(
            outcome.transpose().map(|outcome| (format!("SAP's {}", model.rows[row_type].name), outcome)),
        );
    }
    checks
}

/// Every field that some read filters by, besides the key.
fn filtered_by(read: &Read, selection: &Selection) -> Filter {
    let raw = read.raw();
    let odata = odata(raw);
    let rereads = read
        .run
        .pool
        .model()
        .items
        .iter()
        .flat_map(|item| &item.rereads)
        .filter(|reread| reread.raw == read.raw_type);
    let fields = (odata.delta.iter().copied())
        .chain(odata.filter.iter().map(|(field, _)| *field))
        .chain(odata.conditions.iter().map(|condition| condition.field))
        .chain(odata.company_code.filter(|_| !selection.company_codes.is_empty()))
        .chain(odata.reconcile.iter().flat_map(|how| [how.status, how.cleared_on]))
        .chain(rereads.map(|reread| reread.field))
        .chain(raw.debtor.filter(|_| odata.read_whole != ReadWhole::Always));
    Filter::And(
        fields
            .map(|field| Filter::Eq(raw.fields[field].from.clone(), Literal::Text(String::new())))
            .collect(),
    )
}

/// Asks as a first run does, and as a delta does.
fn first_rows(
    client: &Client,
    selection: &Selection,
    read: &Read,
    query: &EntityQuery,
) -> Result<String, Error> {
    let mut any = false;
    for mode in [Mode::Full, Mode::Delta] {
        let page =
            client.page(query, selection.filter_in(mode, read, Fetch::Rows).as_ref(), &Cursor::default())?;
        any |= page.rows().next().is_some() || page.next.is_some();
    }
    let rows = if any {
        "rows arrive"
    } else {
        "it has NO rows, so check `company_codes` and the user's authorization"
    };
    Ok(format!("fields, key and filters fit $metadata; {rows}"))
}

/// The messages of the kinds of row that must not exist, and of which SAP has some.
fn refused_rows(
    client: &Client,
    selection: &Selection,
    read: &Read,
    query: &EntityQuery,
) -> Result<Vec<String>, Error> {
    let rows = read.run.rows.iter().map(|&row_type| &read.run.pool.model().rows[row_type]);
    let refusals = rows.filter(|row| row.source == Some(read.raw_type)).flat_map(|row| &row.refusals);
    let mut found = Vec::new();
    for refusal in refusals.filter(|refusal| !refusal.find.is_empty()) {
        if refusal.find.iter().any(|it| query.fields[it.field].kind == Kind::Omitted) {
            continue;
        }
        let conditions = refusal.find.iter().map(|it| condition(read.raw(), it));
        let filter = Filter::And(
            selection.filter_in(Mode::Full, read, Fetch::Rows).into_iter().chain(conditions).collect(),
        );
        let page = client.page(query, Some(&filter), &Cursor::default())?;
        if page.rows().next().is_some() || page.next.is_some() {
            found.push(format!("a row is refused as `{}`: {}", refusal.code, refusal.message));
        }
    }
    Ok(found)
}

/// A message for each company code in which the source of a balance has no row.
fn empty_company_codes(
    client: &Client,
    selection: &Selection,
    read: &Read,
    query: &EntityQuery,
) -> Result<Vec<String>, Error> {
    let mut rows = read.run.rows.iter().map(|&row_type| &read.run.pool.model().rows[row_type]);
    let has_balance = rows.any(|row| row.source == Some(read.raw_type) && row.has_balance());
    let mut found = Vec::new();
    for code in selection.company_codes.iter().filter(|_| has_balance) {
        let only = Selection { sap: selection.sap.clone(), company_codes: vec![code.clone()] };
        let page =
            client.page(query, only.filter_in(Mode::Full, read, Fetch::Rows).as_ref(), &Cursor::default())?;
        if page.rows().next().is_none() && page.next.is_none() {
            found.push(format!(
                "the company code {code} matches no row. Correct `company_codes`, or the user's authorization"
            ));
        }
    }
    Ok(found)
}
