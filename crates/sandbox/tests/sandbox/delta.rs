//! Holds the generator to its promise: without the invisible changes, the dates give every change away.

use std::collections::BTreeSet;

use duebridge_sandbox::{Changes, Sandbox};
use serde_json::Value;

use crate::client::*;

const ACCOUNTS: &str =
    "/s4/sap/opu/odata4/sap/api_contractaccount/srvd_a2x/sap/contractaccount/0001/ContractAccountPartner";

/// The values of `field` in the rows that carry today in one of the date fields.
fn dated_today(sandbox: &mut Sandbox, path: &str, field: &str, dates: [&str; 2]) -> BTreeSet<String> {
    let today = sandbox.utility.today();
    let literal = if path == PARTNERS { format!("datetime'{today}T00:00:00'") } else { today.to_string() };
    let query = format!("$select={field}&$filter={} ge {literal} or {} ge {literal}", dates[0], dates[1]);
    rows(sandbox, path, &query)
        .iter()
        .map(|row| row[field].as_str().unwrap().trim_start_matches('0').into())
        .collect()
}

/// The reasons against dunning also follow from the calendar and from other documents.
fn own_fields(row: &Value) -> Value {
    let mut row = row.clone();
    row.as_object_mut().unwrap().retain(|field, _| !field.starts_with("dunning_block"));
    row
}

/// How many rows changed in ten days with no date in SAP to show for it.
fn unseen_changes(seed: u64, changes: Changes) -> usize {
    let mut sandbox = seeded(seed, 100);
    let mut before = sandbox.utility.expected(&[], TODAY);
    let mut unseen = 0;
    for _ in 0..10 {
        sandbox.utility.advance(changes);
        let master = ["CreationDate", "LastChangeDate"];
        let plan_dates = ["CAInstallmentPlanIssueDate", "CAInstlmntPlanDactvtnEntryDate"];
        let mut seen =
            dated_today(&mut sandbox, ITEMS, "CADocumentNumber", ["CAPostingDate", "CAClearingDate"]);
        seen.extend(dated_today(&mut sandbox, PLANS, "CAInstallmentPlan", plan_dates));
        seen.extend(dated_today(&mut sandbox, PARTNERS, "BusinessPartner", master));
        seen.extend(dated_today(&mut sandbox, ACCOUNTS, "ContractAccount", master));
        let new_debtors = dated_today(&mut sandbox, ACCOUNTS, "BusinessPartner", master);

        let after = sandbox.utility.expected(&[], sandbox.utility.today());
        for (object, rows) in &after.rows {
            for id in rows.keys().chain(before.rows[object].keys()).collect::<BTreeSet<_>>() {
                let versions = [before.rows[object].get(id), rows.get(id)].map(|row| row.map(own_fields));
                let mut plans =
                    versions.iter().flatten().filter_map(|row| row["installment_plan_id"].as_str());
                let shown = seen.contains(id.split('-').next().unwrap())
                    || plans.any(|plan| seen.contains(plan))
                    || (versions[0].is_none() && new_debtors.contains(id));
                unseen += usize::from(versions[0] != versions[1] && !shown);
            }
        }
        before = after;
    }
    unseen
}

#[test]
fn visible_days_leave_a_date_on_every_change_and_the_others_do_not() {
    for seed in 0..8 {
        assert_eq!(unseen_changes(seed, Changes::Visible), 0, "seed {seed}");
    }
    assert!(unseen_changes(0, Changes::All) > 10);
}
