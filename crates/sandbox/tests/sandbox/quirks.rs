//! Services that are missing, break OData's rules or take their time.

use std::time::Duration;

use duebridge_sandbox::{Login, Sandbox};
use serde_json::{Value, json};

use crate::client::*;

/// Four documents of 100.00, the last in another company code.
fn system(sap: Value) -> Sandbox {
    let mut sandbox = empty();
    for company_code in ["1000", "1000", "1000", "2000"] {
        let account = sandbox.utility.add_debtor("A", company_code);
        sandbox.utility.invoice(account, "100").unwrap();
    }
    sandbox.configure(serde_json::from_value(json!({"sap": sap})).unwrap()).unwrap();
    sandbox
}

/// The last digit of each row's document.
fn documents(sandbox: &mut Sandbox, query: &str) -> String {
    let served = rows(sandbox, ITEMS, query);
    served.iter().map(|row| row["CADocumentNumber"].as_str().unwrap().chars().last().unwrap()).collect()
}

#[test]
fn one_service_can_be_missing_forbidden_or_empty() {
    let mut sandbox = system(json!({
        "missing_sets": ["BusinessLock"], "forbidden_sets": ["A_BusinessPartner"], "empty_sets": ["BPItem"],
    }));
    let metadata = LOCKS.replace("/BusinessLock", "/$metadata");
    assert_eq!([LOCKS, &metadata, PARTNERS].map(|path| get(&mut sandbox, path, "").status), [404, 404, 403]);
    assert_eq!(documents(&mut sandbox, ""), "");
}

#[test]
fn a_service_can_ignore_the_order_or_the_company_code() {
    let mut sandbox = system(json!({"quirks": {"ignores_orderby": true, "ignores_company_code": true}}));
    assert_eq!(documents(&mut sandbox, "$orderby=CADocumentNumber&$filter=CompanyCode eq '1000'"), "1423");
    sandbox.sap.options.page_cap = 2;
    let link = body(&get(&mut sandbox, ITEMS, ""))["@odata.nextLink"].as_str().unwrap().to_owned();
    assert_eq!(documents(&mut sandbox, link.split_once('?').unwrap().1), "23");
    sandbox.sap.options.quirks.sets.insert("BusinessLock".into());
    assert_eq!(documents(&mut sandbox, ""), "12");
}

#[test]
fn a_service_can_drop_zeros_that_its_filter_still_needs() {
    let mut sandbox = system(json!({"quirks": {"drops_zeros": true}}));
    assert_eq!(rows(&mut sandbox, ITEMS, "")[0]["CADocumentNumber"], "4711001");
    assert_eq!(documents(&mut sandbox, "$filter=CADocumentNumber gt '4711002'"), "");
    assert_eq!(documents(&mut sandbox, "$filter=CADocumentNumber ge '000004711003'"), "34");
}

#[test]
fn a_service_can_repeat_a_key_fail_on_a_document_and_refuse_options() {
    let mut sandbox = system(json!({"quirks": {
        "twin": {"document": 4_711_001, "units": 700}, "failing_document": 4_711_003,
        "refuses_or_across_fields": true, "refuses_count": true,
    }}));
    let amounts = column(&rows(&mut sandbox, ITEMS, "$top=3"), "CAAmountInTransactionCurrency");
    assert_eq!(amounts, json!(["100.00", "7.00", "100.00"]));
    for (query, status) in [
        ("$top=4", 500),
        ("$top=1&$count=true", 400),
        ("$top=1&$filter=CAPostingDate ge 2026-01-01 or CAClearingDate ge 2026-01-01", 400),
        ("$top=1&$filter=(CompanyCode eq '1' or CompanyCode eq '2') and CAClearingDate eq null", 200),
    ] {
        assert_eq!(get(&mut sandbox, ITEMS, query).status, status, "{query}");
    }
}

#[test]
fn a_session_spares_logons_and_failed_logons_are_counted() {
    let mut sandbox = system(json!({"session_cookie": true, "api_key": false}));
    let first = get(&mut sandbox, ITEMS, "");
    let cookie = first.header("set-cookie").unwrap().split(';').next().unwrap();
    sandbox.handle("GET", ITEMS, &[("Cookie", cookie)], b"");
    assert_eq!((sandbox.sap.load.total.requests, sandbox.sap.load.logons), (2, 1));

    sandbox.sap.options.login = Login::Basic;
    sandbox.sap.options.password_expired = true;
    let refused = sandbox.handle("GET", ITEMS, &[], b"").reply().unwrap();
    assert!(body(&refused)["error"]["message"].as_str().unwrap().contains("password has expired"));
    assert_eq!(sandbox.sap.load.failed_logons, 1);
}

#[test]
fn a_request_costs_a_fixed_time_and_a_time_per_row_and_waits_for_a_work_process() {
    let mut sandbox =
        system(json!({"cost": {"request_millis": 100, "row_micros": 5_000, "work_processes": 2}}));
    let wait = |sandbox: &mut Sandbox| try_get(sandbox, ITEMS, "").delay.as_millis();
    assert_eq!([(); 5].map(|()| wait(&mut sandbox)), [120, 120, 240, 240, 360]);
    sandbox.sap.pass_time(Duration::from_millis(300));
    assert_eq!(wait(&mut sandbox), 120);

    let load = sandbox.sap.load.clone();
    assert_eq!((load.total.rows, load.work_micros, load.most_at_once), (24, 720_000, 2));
    assert_eq!(load.objects["BPItem"].bytes, 6 * get(&mut sandbox, ITEMS, "").body.len() as u64);
}
