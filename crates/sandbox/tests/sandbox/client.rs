//! The plainest client there can be.

use duebridge_sandbox::{Outcome, Reply, Sandbox, Shape, Utility};
use jiff::civil::{Date, date};
use serde_json::{Value, json};

pub const TODAY: Date = date(2026, 3, 16);
pub const PARTNERS: &str = "/s4/sap/opu/odata/sap/API_BUSINESS_PARTNER/A_BusinessPartner";
pub const ITEMS: &str =
    "/s4/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001/BPItem";
pub const PLANS: &str =
    "/s4/sap/opu/odata4/sap/z_installmentplan/srvd_a2x/sap/installmentplan/0001/InstallmentPlan";
pub const LOCKS: &str = "/s4/sap/opu/odata4/sap/z_businesslock/srvd_a2x/sap/businesslock/0001/BusinessLock";

pub fn empty() -> Sandbox {
    Sandbox::new(Utility::empty(TODAY))
}

pub fn seeded(seed: u64, items: usize) -> Sandbox {
    Sandbox::new(Utility::seeded(&Shape::new(seed, TODAY, items)))
}

pub fn realistic(seed: u64, items: usize) -> Sandbox {
    Sandbox::new(Utility::realistic(&Shape::new(seed, TODAY, items)))
}

pub fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}

pub fn body(reply: &Reply) -> Value {
    serde_json::from_slice(&reply.body).unwrap()
}

pub fn try_get(sandbox: &mut Sandbox, path: &str, query: &str) -> Outcome {
    let key = sandbox.sap_secret("")["api_key"].as_str().unwrap().to_owned();
    let headers = [("APIKey", key.as_str()), ("Accept", "application/json;IEEE754Compatible=true")];
    sandbox.handle("GET", &format!("{path}?{}", query.replace(' ', "%20")), &headers, b"")
}

pub fn get(sandbox: &mut Sandbox, path: &str, query: &str) -> Reply {
    try_get(sandbox, path, query).reply().unwrap()
}

pub fn rows(sandbox: &mut Sandbox, path: &str, query: &str) -> Vec<Value> {
    let page = body(&get(sandbox, path, query));
    page["value"].as_array().or(page["d"]["results"].as_array()).unwrap_or_else(|| panic!("{page}")).clone()
}

pub fn try_post(sandbox: &mut Sandbox, object: &str, key: &str, rows: Value) -> Outcome {
    let bearer = format!("Bearer {}", Sandbox::loader_secret()["token"].as_str().unwrap());
    let headers = [("Authorization", bearer.as_str()), ("Idempotency-Key", &format!("\"{key}\""))];
    let batch = json!({"rows": rows}).to_string();
    sandbox.handle("POST", &format!("/loader/v1/batches/{object}"), &headers, batch.as_bytes())
}

/// Under a fresh key.
pub fn post(sandbox: &mut Sandbox, object: &str, rows: Value) -> Reply {
    let key = format!("key-{}", sandbox.loader.batches().len());
    try_post(sandbox, object, &key, rows).reply().unwrap()
}

/// Sends every expected row, parents first.
pub fn deliver(sandbox: &mut Sandbox, company_codes: &[&str]) {
    let expected = sandbox.utility.expected(company_codes, sandbox.utility.today());
    for object in duebridge_sandbox::OBJECTS {
        let reply = post(sandbox, object, expected.rows[object].values().cloned().collect());
        assert_eq!(body(&reply)["rejected"], json!([]));
    }
}
