//! Locks, budget billing and the other things that decide whether SAP would dun.

use std::collections::BTreeSet;

use duebridge_sandbox::{Changes, Dunning, ItemId, Lock, Locked, Process, Reason, Sandbox, Terms, Utility};
use jiff::ToSpan;
use serde_json::{Value, json};

use crate::client::*;

fn reasons(utility: &Utility, item: ItemId, days_ahead: i32) -> String {
    Vec::from_iter(Dunning::new(utility, &[], TODAY + days_ahead.days()).item(item)).join(" ")
}

#[test]
fn a_lock_is_a_row_until_it_is_lifted() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let item = sandbox.utility.invoice(account, "100").unwrap();
    let locks =
        [Lock::payments(item), Lock::dunning(account), Lock::dunning(Locked::Partner(account.partner))];
    locks.iter().for_each(|lock| sandbox.utility.set_lock(*lock).unwrap());

    let served = rows(&mut sandbox, LOCKS, "");
    assert_eq!(
        served[0],
        json!({
            "CABusinessLockObject": "0000047110010000001000", "CABusinessLockObjectCategory": "02",
            "CABusinessProcess": "10", "CABusinessLockReason": "A", "CABusinessLockValidFrom": "0001-01-01",
            "CABusinessLockValidTo": "9999-12-31", "BusinessPartner": "0000999996", "ContractAccount": "000020000001",
        })
    );
    assert_eq!(column(&served, "ContractAccount"), json!(["000020000001", "000020000001", ""]));

    sandbox.sap.options.page_cap = 2;
    let link = body(&get(&mut sandbox, LOCKS, ""))["@odata.nextLink"].as_str().unwrap().to_owned();
    sandbox.utility.lift_lock(locks[0]).unwrap();
    assert_eq!(rows(&mut sandbox, LOCKS, link.split_once('?').unwrap().1), served[2..]);
    assert_eq!(rows(&mut sandbox, LOCKS, "$filter=CABusinessProcess eq '10'").len(), 0);
    assert!(sandbox.utility.lift_lock(locks[0]).is_err());
}

#[test]
fn a_lock_holds_on_its_days_for_its_process_and_its_open_sub_item() {
    let mut utility = Utility::empty(TODAY);
    let account = utility.add_debtor("A", "1000");
    let [item, other] = ["100", "50"].map(|amount| utility.invoice(account, amount).unwrap());
    utility.pay(item, "30").unwrap();
    utility.set_lock(Lock::dunning(Locked::Item(item, 1))).unwrap();
    utility.set_lock(Lock { process: Process::Interest, ..Lock::dunning(account) }).unwrap();
    utility.set_lock(Lock::dunning(item).valid(TODAY + 1.day(), TODAY + 2.days())).unwrap();
    assert_eq!([0, 1, 2, 3].map(|days| reasons(&utility, item, days)), ["", "lock", "lock", ""]);
    assert_eq!(reasons(&utility, other, 1), "");

    utility.change_account(account, |terms| terms.direct_debit = true).unwrap();
    utility.set_lock(Lock::payments(item)).unwrap();
    assert_eq!([item, other].map(|id| reasons(&utility, id, 0)), ["", "direct_debit"]);
}

#[test]
fn an_items_terms_block_it_only_while_something_is_owed() {
    type Change = fn(&mut Terms);
    let cases: [(Change, &str); 8] = [
        (|terms| terms.deferred_until = Some(TODAY), "deferred"),
        (|terms| terms.deferred_until = Some(TODAY - 1.day()), ""),
        (|terms| terms.direct_debit = true, "direct_debit"),
        (|terms| terms.collection_agency = true, "in_collection"),
        (|terms| terms.collection_case = true, "in_collection"),
        (|terms| terms.under_review = true, "under_review"),
        (|terms| terms.clearing_restriction = Some('8'), "not_yet_payable"),
        (|terms| terms.clearing_restriction = Some('2'), ""),
    ];
    for (change, reason) in cases {
        let mut utility = Utility::empty(TODAY);
        let account = utility.add_debtor("A", "1000");
        let item = utility.invoice(account, "100").unwrap();
        utility.change_terms(item, change).unwrap();
        assert_eq!(reasons(&utility, item, 0), reason);
        utility.clear(item, Reason::Payment).unwrap();
        assert_eq!(reasons(&utility, item, 0), "");
    }
}

#[test]
fn a_down_payment_follows_a_paid_request_and_is_no_credit_to_offset() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let requests = sandbox.utility.post_budget_billing(account, "80", 2).unwrap();
    let debit = sandbox.utility.pay(requests[0], "80").unwrap();
    let follow_on = "$filter=CADocumentNumberOfOriginItem eq '000004711001' and CAClearingDate eq null";
    assert_eq!(
        column(&rows(&mut sandbox, ITEMS, follow_on), "CAAmountInTransactionCurrency"),
        json!(["-80.00"])
    );
    assert_eq!(Vec::from_iter(sandbox.utility.open_items()), requests[1..]);
    assert_eq!(reasons(&sandbox.utility, requests[1], 0), "");

    sandbox.utility.return_debit(requests[0], debit).unwrap();
    assert_eq!(rows(&mut sandbox, ITEMS, follow_on).len(), 0);
    let reset = rows(&mut sandbox, ITEMS, "$filter=CAClearingPostingIsReset eq true");
    assert_eq!(column(&reset, "CARepetitionItemNumber"), json!(["001"]));

    for (credit, reason) in [("-79.99", ""), ("-0.01", "unapplied_credit")] {
        sandbox.utility.invoice(account, credit).unwrap();
        assert_eq!(reasons(&sandbox.utility, requests[1], 0), reason);
    }
}

#[test]
fn a_realistic_utility_has_its_size_every_reason_and_mostly_direct_debits() {
    let mut sandbox = realistic(1, 3_000);
    assert!((2_700..3_300).contains(&sandbox.utility.item_rows()), "{}", sandbox.utility.item_rows());
    (0..20).for_each(|_| drop(sandbox.utility.advance(Changes::All)));
    sandbox.utility.work(3_000, Changes::All);
    let dunning = Dunning::new(&sandbox.utility, &[], sandbox.utility.today());
    let all: Vec<_> = sandbox.utility.open_items().map(|item| dunning.item(item)).collect();
    let met: BTreeSet<_> = all.iter().flatten().collect();
    assert_eq!(met.len(), 13, "{met:?}");
    assert!(all.iter().filter(|reasons| reasons.contains("direct_debit")).count() > all.len() * 2 / 5);
    assert!(all.iter().filter(|reasons| reasons.is_empty()).count() > all.len() / 10);
}

#[test]
fn an_index_finds_what_a_search_of_all_items_finds() {
    let mut sandbox = realistic(2, 400);
    sandbox.utility.work(200, Changes::All);
    let day = TODAY - 5.days();
    for filter in [
        format!("CAPostingDate ge {day} or CAClearingDate ge {day}"),
        format!(
            "CAClearingDate gt {day} and CAClearingDate lt {TODAY} and CADocumentNumber gt '000004711020'"
        ),
        format!("CAPostingDate ge {}", TODAY - 1.year()),
        "CAClearingPostingIsReset eq true or ContractAccount eq '000020000002'".to_owned(),
    ] {
        let found = rows(&mut sandbox, ITEMS, &format!("$filter={filter}"));
        assert!(!found.is_empty(), "{filter}");
        assert_eq!(found, rows(&mut sandbox, ITEMS, &format!("$filter=not (not ({filter}))")), "{filter}");
    }
}

fn book(sandbox: &mut Sandbox, method: &str, route: &str, content: Value) -> Value {
    body(
        &sandbox
            .handle(method, &format!("/sandbox/{route}"), &[], content.to_string().as_bytes())
            .reply()
            .unwrap(),
    )
}

#[test]
fn a_script_books_single_events_through_the_admin_routes() {
    let mut sandbox = empty();
    let account = sandbox.utility.add_debtor("A", "1000");
    let posted = book(&mut sandbox, "POST", &format!("accounts/{account}/invoice"), json!({"amount": "80"}));
    let item = ItemId::parse(posted["item"].as_str().unwrap()).unwrap();
    let lock = json!({"on": "account", "id": account.to_string(), "until": TODAY});
    book(&mut sandbox, "POST", "locks", lock.clone());
    book(&mut sandbox, "PATCH", &format!("accounts/{account}"), json!({"direct_debit": true}));
    book(&mut sandbox, "PATCH", &format!("partners/{}", account.partner), json!({"died": TODAY}));
    book(&mut sandbox, "PATCH", &format!("items/{item}"), json!({"deferred_until": TODAY}));
    book(&mut sandbox, "POST", &format!("items/{item}/promise"), json!({}));
    assert_eq!(reasons(&sandbox.utility, item, 0), "deceased deferred direct_debit lock promise_to_pay");

    book(&mut sandbox, "DELETE", "locks", lock);
    let payment = book(&mut sandbox, "POST", &format!("items/{item}/payment"), json!({}));
    assert_eq!(reasons(&sandbox.utility, item, 0), "");
    book(&mut sandbox, "POST", &format!("items/{item}/return"), payment);
    assert_eq!(reasons(&sandbox.utility, item, 0), "deceased deferred direct_debit promise_to_pay");

    let refused = book(&mut sandbox, "PATCH", &format!("items/{item}"), json!({"defered_until": TODAY}));
    assert!(refused["message"].as_str().unwrap().contains("unknown field `defered_until`"));
}
