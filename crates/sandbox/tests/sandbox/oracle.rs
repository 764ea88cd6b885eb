use std::collections::BTreeSet;

use duebridge_sandbox::{Changes, Currency, OBJECTS, Posting, Reason, Sandbox, Shape, Statistical, Utility};
use jiff::civil::date;
use serde_json::{Value, json};

use crate::client::*;

fn expected(sandbox: &Sandbox, object: &str) -> Vec<Value> {
    sandbox.utility.expected(&[], sandbox.utility.today()).rows[object].values().cloned().collect()
}

#[test]
fn paying_30_on_100_lowers_sub_item_0_and_adds_a_cleared_one() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("Käthe Weiß", "1000");
    let item = sandbox.utility.invoice(account, "100").unwrap();
    sandbox.utility.set_today(date(2026, 3, 20));
    sandbox.utility.pay(item, "30").unwrap();

    let served = rows(&mut sandbox, ITEMS, "");
    assert_eq!(column(&served, "CAAmountInTransactionCurrency"), json!(["70.00", "30.00"]));
    assert_eq!(column(&served, "CAClearingDate"), json!([null, "2026-03-20"]));
    assert_eq!(column(&served, "CAClearingDocumentNumber"), json!(["", "009000000001"]));
    assert_eq!(served[0]["BusinessPartner"], "0000999996");
    assert_eq!(rows(&mut sandbox, PARTNERS, "")[0]["BusinessPartner"], "999996");
    assert_eq!(
        expected(&sandbox, "open_items"),
        [json!({
            "id": "4711001-0-1", "debtor_id": "999996", "contract_account_id": "20000001-999996",
            "company_code": "1000", "reference": "RE4711001", "text": "Rechnung", "posting_date": "2026-03-16",
            "due_date": "2026-03-30", "deferred_until": null, "currency": "EUR", "amount": "100.00",
            "open_amount": "70.00", "status": "open", "installment_plan_id": null, "dunning_blocked": false,
            "dunning_block_reasons": [], "kind": "receivable", "main_transaction": "0100", "sub_transaction": "0020",
        })]
    );
    assert_eq!(
        expected(&sandbox, "payments"),
        [json!({
            "id": "4711001-0-1-1-9000000001", "item_id": "4711001-0-1", "debtor_id": "999996", "date": "2026-03-20",
            "currency": "EUR", "amount": "30.00", "clearing_document": "9000000001",
        })]
    );
}

#[test]
fn the_latest_clearing_names_the_status_and_only_payments_are_payments() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    for reason in [Reason::Payment, Reason::Reversal, Reason::WriteOff, Reason::MassWriteOff, Reason::Other] {
        let item = sandbox.utility.invoice(account, "100").unwrap();
        sandbox.utility.pay(item, "1").unwrap();
        sandbox.utility.clear(item, reason).unwrap();
    }
    let statuses = column(&expected(&sandbox, "open_items"), "status");
    assert_eq!(statuses, json!(["paid", "reversed", "written_off", "written_off", "cleared"]));
    assert_eq!(expected(&sandbox, "payments").len(), 6);
}

#[test]
fn a_returned_debit_reopens_the_item_and_every_amount_is_remembered() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let item = sandbox.utility.invoice(account, "100").unwrap();
    let debit = sandbox.utility.pay(item, "30").unwrap();
    sandbox.utility.pay(item, "70").unwrap();
    sandbox.utility.return_debit(item, debit).unwrap();

    assert_eq!(column(&expected(&sandbox, "payments"), "amount"), json!(["70.00"]));
    let history: Vec<String> = sandbox
        .utility
        .amount_history(&item.to_string())
        .iter()
        .map(|(all, open)| format!("{open}/{all}"))
        .collect();
    assert_eq!(history, ["100.00/100.00", "70.00/100.00", "0.00/100.00", "30.00/100.00"]);

    deliver(&mut sandbox, &[]);
    assert!(sandbox.invented_amounts().is_empty());
    post(
        &mut sandbox,
        "open_items",
        json!([{"id": item.to_string(), "amount": "130.00", "open_amount": "100.00"}]),
    );
    assert_eq!(sandbox.invented_amounts().len(), 1);
}

#[test]
fn installments_go_into_the_plan_and_clear_the_originals_with_them() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let originals =
        sandbox.utility.post(account, &Posting { amounts: &["20", "80"], ..Posting::default() }).unwrap();
    let plan = sandbox.utility.issue_plan(&originals, 3).unwrap();
    let debit = sandbox.utility.pay_installment(plan, None).unwrap();

    let items = expected(&sandbox, "open_items");
    assert_eq!(column(&items, "open_amount"), json!(["0.00", "66.67"]));
    assert_eq!(column(&items, "status"), json!(["paid", "in_installment_plan"]));
    assert_eq!(column(&items, "installment_plan_id"), json!([null, "8000000001"]));
    assert_eq!(column(&expected(&sandbox, "payments"), "amount"), json!(["20.00", "13.33"]));
    assert_eq!(
        expected(&sandbox, "installment_plans")[0]["installments"],
        json!([
            {"due_date": "2026-03-23", "amount": "33.33", "open_amount": "0.00"},
            {"due_date": "2026-04-23", "amount": "33.33", "open_amount": "33.33"},
            {"due_date": "2026-05-23", "amount": "33.34", "open_amount": "33.34"},
        ])
    );

    sandbox.utility.return_debit(originals[0], debit).unwrap();
    assert_eq!(column(&expected(&sandbox, "open_items"), "open_amount"), json!(["20.00", "80.00"]));
    assert_eq!(expected(&sandbox, "installment_plans")[0]["installments"][0]["open_amount"], "33.33");

    sandbox.utility.deactivate_plan(plan).unwrap();
    assert_eq!(column(&expected(&sandbox, "open_items"), "status"), json!(["open", "open"]));
    assert_eq!(expected(&sandbox, "installment_plans")[0]["status"], "deactivated");
}

#[test]
fn totals_count_fees_and_credits_in_each_currencys_digits_but_no_collective_bill() {
    let mut sandbox = empty();
    let utility = &mut sandbox.utility;
    let account = utility.add_debtor("A", "1000");
    let item = utility.invoice(account, "100").unwrap();
    utility.issue_collective_bill(&[item]).unwrap();
    utility.invoice(account, "-0.1").unwrap();
    utility
        .post(account, &Posting { amounts: &["2.50"], statistical: Statistical::Fee, ..Posting::default() })
        .unwrap();
    for (currency, amount) in [(Currency::Jpy, "100"), (Currency::Kwd, "1.25")] {
        utility
            .post(account, &Posting { amounts: &[amount], currency: Some(currency), ..Posting::default() })
            .unwrap();
    }
    assert_eq!(
        json!(utility.open_totals(&[])),
        json!([
            {"company_code": "1000", "currency": "EUR", "count": 3, "amount": "102.40"},
            {"company_code": "1000", "currency": "JPY", "count": 1, "amount": "100"},
            {"company_code": "1000", "currency": "KWD", "count": 1, "amount": "1.250"},
        ])
    );
}

#[test]
fn only_partners_with_an_account_in_scope_or_named_by_an_item_are_debtors() {
    let mut utility = Utility::empty(TODAY);
    utility.add_partner("Staff");
    utility.add_debtor("Ours", "1000");
    utility.add_debtor("Theirs", "2000");
    let named = utility.add_debtor("Named", "2000");
    utility
        .post(named, &Posting { amounts: &["1"], company_code: Some("1000"), ..Posting::default() })
        .unwrap();

    let debtors: Vec<Value> = utility.expected(&["1000"], TODAY).rows["debtors"].values().cloned().collect();
    assert_eq!(column(&debtors, "name"), json!(["Ours", "Named"]));
}

#[test]
fn a_debtors_address_is_the_standard_one_of_the_day_else_the_highest() {
    let mut utility = Utility::empty(TODAY);
    let partner = utility.add_debtor("A", "1000").partner;
    utility.move_house(partner, date(2026, 4, 1)).unwrap();
    let rewrite = |addresses: &mut Vec<duebridge_sandbox::Address>| {
        let mut letters = addresses[1].clone();
        (letters.id, letters.usages[0].kind) = (100_000, "POST".into());
        addresses.push(letters);
        for (address, street) in addresses.iter_mut().zip(["Old", "New", "Letters"]) {
            (address.street, address.house_number) = (street.into(), "1".into());
        }
    };
    utility.change_addresses(partner, rewrite).unwrap();
    let street =
        |utility: &Utility, day| utility.expected(&[], day).rows["debtors"]["999996"]["street"].clone();

    assert_eq!(street(&utility, date(2026, 3, 31)), "Old 1");
    assert_eq!(street(&utility, date(2026, 4, 1)), "New 1");
    utility.change_addresses(partner, |addresses| addresses[1].usages.clear()).unwrap();
    assert_eq!(street(&utility, date(2026, 4, 1)), "Letters 1");
    utility.change_addresses(partner, Vec::clear).unwrap();
    assert_eq!(street(&utility, TODAY), Value::Null);
}

#[test]
fn an_archived_item_may_stay_at_the_loader_but_a_vanished_open_one_may_not() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let [paid, open, stale] =
        ["10", "20", "30"].map(|amount| sandbox.utility.invoice(account, amount).unwrap());
    sandbox.utility.pay(paid, "10").unwrap();
    sandbox.utility.pay(open, "5").unwrap();
    deliver(&mut sandbox, &[]);

    sandbox.utility.archive(paid.document).unwrap();
    sandbox.diff(&[]).assert_empty();
    sandbox.utility.vanish(open.document).unwrap();
    sandbox.utility.clear(stale, Reason::Reversal).unwrap();
    sandbox.utility.archive(stale.document).unwrap();

    let diff = sandbox.diff(&[]);
    let ids: Vec<&str> = diff.differences.iter().map(|difference| difference.id.as_str()).collect();
    assert_eq!(ids, ["4711002-0-1", "4711003-0-1", "4711002-0-1-1-9000000002"]);
    assert_eq!(
        diff.differences[1].to_string(),
        r#"open_items 4711003-0-1: open_amount is "30.00", ought to be "0.00"; status is "open", ought to be "reversed""#
    );
}

#[test]
fn an_event_that_sap_would_not_book_is_refused_and_changes_nothing() {
    let mut utility = Utility::empty(TODAY);
    let account = utility.add_debtor("A", "1000");
    let item = utility.invoice(account, "100").unwrap();
    let before = utility.expected(&[], TODAY);

    assert!(utility.pay(item, "100.01").unwrap_err().to_string().contains("100.00 open"));
    for amount in ["1.005", "1,50", "99999999999999999999"] {
        assert!(utility.invoice(account, amount).unwrap_err().to_string().contains("no amount in EUR"));
    }
    assert!(utility.archive(item.document).is_err());
    assert!(utility.return_debit(item, 1).is_err());
    assert!(utility.issue_plan(&[item, item], 2).is_err());
    assert!(utility.issue_plan(&[item], 0).is_err());
    assert_eq!(utility.expected(&[], TODAY), before);
}

#[test]
fn a_seed_always_gives_the_same_utility_and_another_seed_another() {
    let world = |seed| {
        let mut sandbox = seeded(seed, 200);
        sandbox.utility.advance(Changes::All);
        (
            get(&mut sandbox, ITEMS, "").body,
            get(&mut sandbox, PARTNERS, "$expand=to_BusinessPartnerAddress").body,
        )
    };
    assert!(world(1) == world(1));
    assert!(world(1) != world(2));
}

#[test]
fn ninety_days_hold_every_kind_of_event_and_the_loader_takes_the_result() {
    let mut sandbox = seeded(7, 300);
    let kinds: BTreeSet<&str> =
        (0..90).flat_map(|_| sandbox.utility.advance(Changes::All).into_keys()).collect();
    assert_eq!(kinds.len(), 28, "{kinds:?}");

    deliver(&mut sandbox, &["1000"]);
    assert!(OBJECTS.iter().all(|object| sandbox.loader.count(object) > 0));
    sandbox.diff(&["1000"]).assert_empty();
    assert_eq!(sandbox.loader.open_totals(), sandbox.utility.open_totals(&["1000"]));
    assert_eq!(sandbox.loader.violations(), []);
}

#[test]
fn the_benchmark_shape_has_exactly_the_open_items_asked_for() {
    let utility = Utility::flat(&Shape::new(1, TODAY, 1_003));
    let expected = utility.expected(&[], TODAY);
    assert_eq!((utility.item_rows(), utility.open_items().count()), (1_003, 1_003));
    assert_eq!(OBJECTS.map(|object| expected.rows[object].len()), [101, 101, 1_003, 0, 0]);
}
