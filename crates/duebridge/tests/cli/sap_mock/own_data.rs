//! The V4 services, which need none of SAP's files.

use duebridge_sandbox::real_today;
use serde_json::json;

use super::{Collector, sap_url};

const OBJECTS: [&str; 2] = ["open_items", "payments"];
const AMOUNTS: [&str; 3] = ["amount", "open_amount", "status"];

#[test]
#[ignore = "run by cargo xtask interop"]
fn receivables_and_payments_arrive_the_same_at_any_page_size() {
    for page_size in [1, 3, 5000] {
        let collector = Collector::new("1000", &OBJECTS, page_size);
        assert_eq!(collector.run(&[]), json!([5, 3]));
        let items = json!({
            "101-0-1": ["100.00", "70.00", "open"],
            "102-0-1": ["30.30", "0.00", "paid"],
            "102-0-2": ["-0.10", "-0.10", "open"],
            "102-0-3": ["5.00", "0.00", "written_off"],
            "103-0-1": ["90.00", "90.00", "in_installment_plan"],
        });
        assert_eq!(collector.columns("open_items", &AMOUNTS), items);
        let payments = json!({
            "101-0-1-1-901": ["1003764", "30.00", "2024-02-01"],
            "102-0-1-0-902": ["1003765", "10.10", "2024-02-01"],
            "102-0-1-1-903": ["1003765", "20.20", "2024-02-01"],
        });
        assert_eq!(collector.columns("payments", &["debtor_id", "amount", "date"]), payments);
        assert_eq!(collector.run(&["--reconcile"]), json!([0, 0]));
    }
}

/// The only test that reads company code 2000, which it changes.
#[test]
#[ignore = "run by cargo xtask interop"]
fn a_partial_payment_posted_today_arrives_with_the_next_delta() {
    let collector = Collector::new("2000", &OBJECTS, 5000);
    assert_eq!(collector.run(&[]), json!([1, 0]));

    // The mock server keeps separate data for each client.
    let items = format!(
        "{}/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001/BPItem",
        sap_url()
    );
    let open = format!(
        "{items}(CADocumentNumber='000000000104',CARepetitionItemNumber='000',CABPItemNumber='0001',CASubItemNumber='000')?sap-client=100"
    );
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let mut paid: serde_json::Value =
        serde_json::from_reader(agent.get(&open).call().unwrap().into_body().into_reader()).unwrap();
    let clearing = json!({
        "CASubItemNumber": "001", "CAAmountInTransactionCurrency": 49.5, "CAClearingStatus": "9", "CAClearingReason": "01",
        "CAClearingDocumentNumber": "000000000905", "CAClearingDate": real_today(),
    });
    paid.as_object_mut().unwrap().extend(clearing.as_object().unwrap().clone());
    agent
        .post(format!("{items}?sap-client=100"))
        .content_type("application/json")
        .send(paid.to_string())
        .unwrap();
    agent
        .patch(&open)
        .content_type("application/json")
        .send(r#"{"CAAmountInTransactionCurrency":150.5}"#)
        .unwrap();

    assert_eq!(collector.run(&[]), json!([1, 1]));
    assert_eq!(collector.columns("open_items", &AMOUNTS), json!({"104-0-1": ["200.00", "150.50", "open"]}));
    assert_eq!(collector.columns("payments", &["amount"]), json!({"104-0-1-1-905": ["49.50"]}));
}
