use duebridge_config::from_value;
use duebridge_control_api::Manifest;
use serde_json::json;

#[test]
fn four_fields_make_a_manifest_and_a_missing_one_is_named() {
    let mut document =
        json!({"data_handler_id": "a", "run_id": "r", "object": "debtors", "status": "delivered"});
    let manifest: Manifest = from_value(document.clone()).unwrap();
    assert!(manifest.validate().is_ok() && manifest.adds_up());
    assert!(!Manifest { received: u64::MAX, carried: 1, ..manifest }.adds_up());
    document["run_id"] = json!(null);
    assert_eq!(from_value::<Manifest>(document).unwrap_err().errors[0].field, "run_id");
}

#[test]
fn amounts_are_exact_text() {
    let line = json!({"company_code": "1000", "currency": "EUR", "sap_count": 2, "sap_amount": "12345678901234567.89",
        "loader_count": 1, "loader_amount": "12345678901234560.00", "explained": "7.00", "unreadable": 0});
    let mut document = json!({"data_handler_id": "a", "run_id": "r", "object": "open_items", "status": "delivered",
        "reconciliation": [line]});
    let manifest: Manifest = from_value(document.clone()).unwrap();
    assert_eq!(serde_json::to_value(&manifest).unwrap()["reconciliation"][0], line);
    assert_eq!(manifest.reconciliation.unwrap()[0].unexplained().to_string(), "0.89");
    document["reconciliation"][0]["sap_amount"] = json!(0.1);
    assert_eq!(from_value::<Manifest>(document).unwrap_err().errors[0].field, "reconciliation[0].sap_amount");
}
