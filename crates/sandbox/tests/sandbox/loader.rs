use duebridge_sandbox::{Reply, Sandbox, Strictness, Violation};
use serde_json::{Value, json};

use crate::client::*;

/// The code of the first rejection, or `accepted`.
fn verdict(reply: &Reply) -> String {
    assert_eq!(reply.status, 200);
    body(reply)["rejected"][0]["code"].as_str().unwrap_or("accepted").to_owned()
}

fn send(sandbox: &mut Sandbox, object: &str, row: Value) -> String {
    verdict(&post(sandbox, object, json!([row])))
}

fn violations(sandbox: &Sandbox) -> Vec<Violation> {
    sandbox.loader.violations().iter().map(|breach| breach.violation).collect()
}

fn account(debtor: &str) -> Value {
    json!({"id": "7", "debtor_id": debtor, "account_number": "7"})
}

#[test]
fn a_child_comes_after_its_parent_and_goes_before_it() {
    let mut sandbox = empty();
    let delete = |id: &str| json!({"id": id, "deleted": true});
    assert_eq!(send(&mut sandbox, "contract_accounts", account("1")), "unknown_debtor");
    post(&mut sandbox, "debtors", json!([{"id": "1", "name": "A"}, {"id": "2", "name": "B"}]));
    assert_eq!(send(&mut sandbox, "contract_accounts", account("1")), "accepted");
    assert_eq!(send(&mut sandbox, "debtors", json!({"id": "1", "name": "C"})), "accepted");
    assert_eq!(send(&mut sandbox, "debtors", delete("1")), "has_children");

    assert_eq!(send(&mut sandbox, "contract_accounts", account("2")), "accepted");
    assert_eq!(send(&mut sandbox, "debtors", delete("1")), "accepted");
    assert_eq!(send(&mut sandbox, "contract_accounts", delete("7")), "accepted");
    assert_eq!(send(&mut sandbox, "debtors", delete("2")), "accepted");
    assert_eq!(send(&mut sandbox, "debtors", delete("2")), "accepted");
    assert_eq!(sandbox.loader.count("debtors"), 0);
    assert_eq!(violations(&sandbox), [Violation::ChildBeforeParent, Violation::ParentDeletedFirst]);
}

#[test]
fn a_parent_of_a_kind_that_the_loader_does_not_take_is_not_checked() {
    let mut sandbox = empty();
    sandbox.loader.options.objects = vec!["contract_accounts".into(), "meters".into()];
    assert_eq!(send(&mut sandbox, "contract_accounts", account("1")), "accepted");
    assert_eq!(send(&mut sandbox, "meters", json!({"id": "M"})), "accepted");
    assert_eq!(post(&mut sandbox, "debtors", json!([])).status, 404);
}

#[test]
fn a_missing_or_misshapen_field_rejects_its_row_alone() {
    let mut sandbox = empty();
    let rows = json!([
        {"id": "1", "name": "A", "credit_limit": "10.50", "company_codes": ["1000"], "customer_since": "2026-01-31"},
        {"id": "2", "name": null},
        {"id": "3", "name": "A", "credit_limit": 10.5},
        {"id": "4", "name": "A", "customer_since": "20260131"},
        {"id": "5", "name": "A", "email": ""},
    ]);
    let reply = body(&post(&mut sandbox, "debtors", rows));
    assert_eq!(reply["accepted"], 1);
    assert_eq!(
        reply["rejected"][0],
        json!({"id": "2", "code": "missing_field", "message": "name is required"})
    );
    assert_eq!(violations(&sandbox), [Violation::MalformedRow; 3]);
}

#[test]
fn a_key_gives_its_first_answer_again_and_refuses_other_bytes() {
    let mut sandbox = empty();
    let named = |name: &str| json!([{"id": "1", "name": name}]);
    let first = try_post(&mut sandbox, "debtors", "a", named("A"));
    post(&mut sandbox, "debtors", named("B"));

    assert_eq!(try_post(&mut sandbox, "debtors", "a", named("A")), first);
    assert_eq!(try_post(&mut sandbox, "debtors", "a", named("C")).reply().unwrap().status, 422);
    assert_eq!(sandbox.loader.row("debtors", "1").unwrap()["name"], "B");
    assert_eq!(
        sandbox.loader.batches().iter().map(|batch| batch.replayed).collect::<Vec<_>>(),
        [false, false, true, false]
    );
    assert_eq!(violations(&sandbox), [Violation::KeyReused]);
}

#[test]
fn an_empty_batch_is_taken_and_a_faulty_one_is_refused_whole() {
    let mut sandbox = empty();
    sandbox.loader.options.max_rows = 2;
    let row = |id: &str| json!({"id": id, "name": "A"});
    assert_eq!(body(&post(&mut sandbox, "debtors", json!([]))), json!({"accepted": 0, "rejected": []}));
    assert_eq!(post(&mut sandbox, "debtors", json!([row("1"), row("1")])).status, 400);
    assert_eq!(post(&mut sandbox, "debtors", json!([row("1"), {"id": 2}])).status, 400);
    assert_eq!(post(&mut sandbox, "debtors", json!([row("1"), row("2"), row("3")])).status, 413);
    assert_eq!(try_post(&mut sandbox, "debtors", "", json!([row("1")])).reply().unwrap().status, 400);
    assert_eq!(sandbox.handle("POST", "/loader/v1/batches/debtors", &[], b"{}").reply().unwrap().status, 401);
    assert_eq!(sandbox.loader.count("debtors"), 0);
    assert_eq!(
        violations(&sandbox),
        [Violation::DuplicateId, Violation::MalformedBatch, Violation::MissingKey]
    );
}

#[test]
fn each_kind_of_target_treats_partial_and_changed_rows_its_own_way() {
    let whole = |name: &str| json!({"id": "1", "name": name, "postal_code": "01067", "city": "Dresden", "country": "DE"});
    for (strictness, verdicts) in [
        (Strictness::RejectsPartial, ["missing_field", "accepted", "accepted"]),
        (Strictness::AcceptsPartial, ["accepted", "accepted", "accepted"]),
        (Strictness::CreateOnly, ["missing_field", "accepted", "already_exists"]),
    ] {
        let mut sandbox = empty();
        sandbox.loader.options.strictness = strictness;
        let states = [json!({"id": "1", "city": "Dresden"}), whole("A"), whole("B")];
        assert_eq!(states.map(|row| send(&mut sandbox, "debtors", row)), verdicts);
    }
}

#[test]
fn another_envelope_holds_the_same_rows() {
    let mut sandbox = empty();
    let envelope = json!({
        "path": "/import/{object}/bulk", "object_names": {"debtors": "customers"}, "auth_header": "X-Token",
        "auth_prefix": "", "idempotency_header": "X-Request-Id", "rows": "records", "id": "external_id",
        "accepted": "ok", "rejected": "errors", "rejected_id": "ref", "rejected_code": "kind", "rejected_message": "text",
    });
    sandbox.configure(serde_json::from_value(json!({"loader": {"envelope": envelope}})).unwrap()).unwrap();
    let secret = Sandbox::loader_secret();
    let headers = [("X-Token", secret["token"].as_str().unwrap()), ("X-Request-Id", "a")];
    let batch = br#"{"records": [{"external_id": "1", "name": "A"}, {"external_id": "2"}]}"#;
    let reply = sandbox.handle("POST", "/loader/v1/import/customers/bulk", &headers, batch).reply().unwrap();

    assert_eq!(
        body(&reply),
        json!({"ok": 1, "errors": [{"ref": "2", "kind": "missing_field", "text": "name is required"}]})
    );
    assert_eq!(sandbox.loader.row("debtors", "1"), Some(json!({"id": "1", "name": "A"})));
}

#[test]
fn a_loader_that_keeps_no_rows_still_sums_them() {
    let mut sandbox = seeded(1, 100);
    sandbox.loader.options.keep_rows = false;
    deliver(&mut sandbox, &[]);
    assert_eq!(sandbox.loader.open_totals(), sandbox.utility.open_totals(&[]));
    assert!(sandbox.loader.batches().iter().all(|batch| batch.rows.is_empty()));
}
