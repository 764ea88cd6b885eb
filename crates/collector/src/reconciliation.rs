//! Compares what is open in SAP with what is open at the Loader.

use duebridge_control_api::{Dunning, Reconciliation, Share};
use duebridge_engine::{Error, Progress, Total};
use duebridge_model::{RowType, RowTypeId};

use crate::workspace::Workspace;

/// Sums the rows that the Loader has accepted, for as long as there is time.
pub(crate) fn sum_loader(workspace: &mut Workspace, row_type: RowTypeId) -> Result<Progress, Error> {
    loop {
        let run = &mut workspace.run;
        run.summed_to =
            workspace.pipeline.ledgers().sum_some(row_type, run.summed_to.as_deref(), &mut run.totals)?;
        if run.summed_to.is_none() {
            return Ok(Progress::Done);
        } else if workspace.settings.is_out_of_time() {
            return workspace.save().map(|()| Progress::More);
        }
    }
}

/// A line for each company code and currency. A configured code without any open item has one without a currency.
pub(crate) fn lines(workspace: &Workspace, row: &RowType, codes: &[String]) -> Vec<Reconciliation> {
    let sap = workspace.pipeline.status().read_totals.get(&row.name).cloned().unwrap_or_default().0;
    let loader = workspace.run.totals.0.clone();
    let mut groups: Vec<(&String, &String)> =
        sap.iter().chain(&loader).map(|total| (&total.group, &total.currency)).collect();
    // A row of which not even the company code is known may belong to any line.
    let nowhere = sap.iter().filter(|total| total.group.is_empty()).map(|total| total.unreadable);
    let reasons =
        workspace.pipeline.status().tallies.get(&row.name).into_iter().flat_map(|tally| &tally.reasons);
    let keyless = reasons.filter(|reason| reason.code == "unreadable_key").map(|reason| reason.count);
    let unplaced: u64 = nowhere.chain(keyless).sum();
    groups.retain(|(code, _)| codes.is_empty() || codes.contains(code));
    let no_currency = String::new();
    let empty: Vec<_> = codes.iter().filter(|code| groups.iter().all(|(has, _)| has != code)).collect();
    groups.extend(empty.into_iter().map(|code| (code, &no_currency)));
    groups.sort();
    groups.dedup();
    let line = |(code, currency): (&String, &String)| {
        let find = |totals: &[Total]| {
            totals.iter().find(|total| (&total.group, &total.currency) == (code, currency)).cloned()
        };
        let (sap, loader) = (find(&sap).unwrap_or_default(), find(&loader).unwrap_or_default());
        // A sum of nothing has no digits of its own.
        let zero = rust_decimal::Decimal::new(0, sap.amount.scale().max(loader.amount.scale()));
        let written = |amount: rust_decimal::Decimal| if amount.is_zero() { zero } else { amount };
        Reconciliation {
            company_code: code.clone(),
            currency: currency.clone(),
            sap_count: sap.count,
            sap_amount: written(sap.amount),
            loader_count: loader.count,
            loader_amount: written(loader.amount),
            explained: written(loader.explained),
            unreadable: unplaced + if code.is_empty() { 0 } else { sap.unreadable },
            dunning: row.blocking.as_ref().map(|_| dunning(&loader, zero)),
        }
    };
    groups.into_iter().map(line).collect()
}

/// `zero` has the digits that the amounts are written with.
pub(crate) fn dunning(total: &Total, zero: rust_decimal::Decimal) -> Dunning {
    let nothing = Share { count: 0, amount: zero };
    let mut dunning =
        Dunning { dunnable: nothing.clone(), blocked: nothing.clone(), reasons: Default::default() };
    for (reasons, share) in &total.by_reasons {
        let add = |to: &mut Share| {
            (to.count, to.amount) = (to.count + share.count, to.amount.saturating_add(share.amount))
        };
        add(if reasons.is_empty() { &mut dunning.dunnable } else { &mut dunning.blocked });
        for reason in reasons.split_ascii_whitespace() {
            add(dunning.reasons.entry(reason.to_owned()).or_insert_with(|| nothing.clone()));
        }
    }
    dunning
}
