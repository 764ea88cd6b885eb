//! Compares what is open in SAP with what is open at the Loader.

use duebridge_control_api::Reconciliation;
use duebridge_engine::{Error, Progress, Total};
use duebridge_model::RowTypeId;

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

/// A line for each company code and currency. It uses up the Loader's sum.
pub(crate) fn lines(workspace: &mut Workspace, object: &str, codes: &[String]) -> Vec<Reconciliation> {
    let sap = workspace.pipeline.status().read_totals.get(object).cloned().unwrap_or_default().0;
    let loader = std::mem::take(&mut workspace.run.totals).0;
    let mut groups: Vec<(&String, &String)> =
        sap.iter().chain(&loader).map(|total| (&total.group, &total.currency)).collect();
    groups.retain(|(code, _)| codes.is_empty() || codes.contains(code));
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
            dunning: None,
        }
    };
    groups.into_iter().map(line).collect()
}
