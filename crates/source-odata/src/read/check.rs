//! Tries each service that a run would read, without loading anything.

use std::collections::BTreeSet;
use std::sync::Arc;

use duebridge_engine::source::{Mode, Read, RunContext};
use duebridge_model::RawTypeId;

use super::phases::{Fetch, odata};
use super::query::{Selection, entity_query};
use super::sample;
use crate::{Client, Cursor, Error, ErrorKind, Filter, Literal};

/// What was checked, with what was found or with the cause of its failure and the remedy.
type Checks = Vec<(String, Result<String, String>)>;

pub fn check_services(client: &Client, selection: &Selection, run: &Arc<RunContext>) -> Checks {
    let model = run.pool.model();
    let raws: BTreeSet<RawTypeId> = run.rows.iter().flat_map(|&row| model.rows[row].reads.clone()).collect();
    let mut checks = Checks::new();
    let mut sound = BTreeSet::new();
    for raw_type in raws.into_iter().filter(|&raw| model.raws[raw].odata.is_some()) {
        let read = Read { raw_type, load: 0, run: run.clone() };
        let query = entity_query(read.raw(), Fetch::Rows);
        let name = format!("SAP {}", query.set);
        let outcome = client.metadata(&query).and_then(|metadata| {
            let mut problems = metadata.problems(&query);
            for problem in metadata.filter_problems(&query, &filtered_by(&read, selection)) {
                if !problems.iter().any(|known| known.path == problem.path) {
                    problems.push(problem);
                }
            }
            checks.extend(problems.iter().map(|problem| (name.clone(), Err(problem.to_string()))));
            problems.is_empty().then(|| first_rows(client, selection, &read)).transpose()
        });
        // More attempts would only wait again, or have SAP lock the user.
        let hopeless = matches!(&outcome, Err(error) if matches!(error.kind(), ErrorKind::Authentication | ErrorKind::Unavailable));
        sound.extend(matches!(outcome, Ok(Some(_))).then_some(raw_type));
        checks.extend(outcome.map_err(|error| error.to_string()).transpose().map(|outcome| (name, outcome)));
        if hopeless {
            return checks;
        }
    }
    for &row_type in
        run.rows.iter().filter(|&&row| model.rows[row].reads.iter().all(|raw| sound.contains(raw)))
    {
        let outcome =
            sample::completeness(client, selection, run, row_type).map_err(|error| error.to_string());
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
        .chain(odata.company_code.filter(|_| !selection.company_codes.is_empty()))
        .chain(odata.reconcile.iter().flat_map(|how| [how.status, how.cleared_on]))
        .chain(rereads.map(|reread| reread.field))
        .chain(raw.debtor);
    Filter::And(
        fields
            .map(|field| Filter::Eq(raw.fields[field].from.clone(), Literal::Text(String::new())))
            .collect(),
    )
}

/// Asks as a first run does, and as a delta does.
fn first_rows(client: &Client, selection: &Selection, read: &Read) -> Result<String, Error> {
    let query = entity_query(read.raw(), Fetch::Rows);
    let mut any = false;
    for mode in [Mode::Full, Mode::Delta] {
        let page =
            client.page(&query, selection.filter_in(mode, read, Fetch::Rows).as_ref(), &Cursor::default())?;
        any |= page.rows().next().is_some() || page.next.is_some();
    }
    let rows = if any {
        "rows arrive"
    } else {
        "it has NO rows, so check `company_codes` and the user's authorization"
    };
    Ok(format!("fields, key and filters fit $metadata; {rows}"))
}
