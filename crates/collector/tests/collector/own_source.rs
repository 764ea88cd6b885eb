//! A customer's own source of receivables is kept as right as the bundled one.

use std::sync::Arc;

use duebridge_collector::Flags;
use duebridge_http_client::{Request, Response, Transport, TransportError};
use duebridge_sandbox::{AccountId, ItemId, Lock};
use serde_json::{Value, json};

use crate::operator::{about, column};
use crate::world::{START, World};

const BILLS: &str = r#"
format = 1

[raw.item]
debtor = "BusinessPartner"

[raw.item.odata]
version = 4
service = "/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001"
set = "BPItem"
key = ["CADocumentNumber", "CARepetitionItemNumber", "CABPItemNumber", "CASubItemNumber"]
delta = ["CAPostingDate", "CAClearingDate"]
company_code = "CompanyCode"
HOW

[raw.item.fields]
CADocumentNumber = { type = "text", pad = 12 }
CARepetitionItemNumber = "text"
CABPItemNumber = "text"
CASubItemNumber = "text"
CompanyCode = "text"
BusinessPartner = { type = "text", pad = 10 }
CAPostingDate = "date"
CAClearingDate = "date"
CAClearingStatus = "text"
CAAmountInTransactionCurrency = "decimal"
TransactionCurrency = "text"

[items.document]
key = ["number"]
from.item.key = ["unpad(CADocumentNumber)"]
from.item.collect.lines = { key = ["CABPItemNumber", "CASubItemNumber"], copy = true SNAPSHOT }

[blocking.dunning]
flag = "dunning_blocked"
reasons = "dunning_block_reasons"
when.small = "CAAmountInTransactionCurrency < 1"

[rows.bills]
from = "document"
each = "lines"
id = "join('-', number, unpad(CABPItemNumber), unpad(CASubItemNumber))"
blocking = "dunning"
fields.dunning_blocked = "false"
fields.open = "CAClearingStatus == '' ? CAAmountInTransactionCurrency : 0"
balance = { when = "CAClearingStatus == ''", amount = "open", group = "CompanyCode", currency = "TransactionCurrency" }
"#;

const READ_WHOLE: [&str; 2] = ["read_whole = 'deep'", ""];
const DOCUMENTS: [&str; 2] = ["whole_documents = true", ", snapshot = true"];

/// Some days after a first run, so that no delta brings these invoices of one debtor.
fn with_bills([how, snapshot]: [&str; 2], count: usize) -> (World, AccountId, Vec<ItemId>) {
    let mut world = World::empty();
    let account = world.sap(|sap| sap.add_debtor("Stadtbad", "1000"));
    let items = (0..count).map(|_| world.sap(|sap| sap.invoice(account, "100")).unwrap()).collect();
    world.sandbox().loader.options.objects = vec!["bills".to_owned()];
    (world.config.variant, world.config.objects) = ("bills.toml".to_owned(), vec!["bills".to_owned()]);
    (world.config.sap.overlap_days, world.config.deep_reconcile_every_days) = (0, 100);
    world.variant = Some(BILLS.replace("HOW", how).replace("SNAPSHOT", snapshot));
    for _ in 0..2 {
        world.run();
        world.pass_days(2);
    }
    (world, account, items)
}

fn deep() -> Flags {
    Flags { reconcile: true, ..Flags::default() }
}

/// How many bills the Loader has, and how many of them it may dun.
fn bills(world: &World) -> (usize, usize) {
    let rows = world.sandbox().loader.rows("bills");
    (rows.len(), rows.values().filter(|row| row["dunning_blocked"] == false).count())
}

#[test]
fn bills_that_vanish_in_masses_are_blocked_until_they_return_or_may_go() {
    for how in [READ_WHOLE, DOCUMENTS] {
        let (world, _, items) = with_bills(how, 30);
        world.sap(|sap| sap.hide_company_code("1000"));
        for flags in [deep(), Flags::default()] {
            assert_eq!((world.run_with(flags)["bills"].held, bills(&world)), (30, (30, 0)), "{how:?}");
        }
        assert_eq!(column(&world.ask(json!({"command": "status"})), "mass_removal"), [30]);
        world.sap(|sap| sap.show_company_code("1000"));
        world.run();
        assert_eq!(bills(&world), (30, 30), "{how:?}");

        items[2..].iter().for_each(|item| world.sap(|sap| sap.vanish(item.document)).unwrap());
        world.run_with(deep());
        assert_eq!(bills(&world), (30, 2), "{how:?}");
        world.run_with(Flags { allow_mass_removal: true, ..Flags::default() });
        assert_eq!(bills(&world), (2, 2), "{how:?}");
    }
}

#[test]
fn a_bill_of_a_company_code_that_was_taken_out_stays_up_to_date_or_is_blocked() {
    for how in ["", READ_WHOLE[0], "read_whole = 'always'"] {
        let (mut world, ..) = with_bills([how, ""], 1);
        let account = world.sap(|sap| sap.add_debtor("Hallenbad", "2000"));
        let [paid, gone, refreshed] = [0; 3].map(|_| world.sap(|sap| sap.invoice(account, "7")).unwrap());
        for codes in [&["1000", "2000"][..], &["1000"]] {
            world.config.company_codes = codes.iter().map(ToString::to_string).collect();
            world.run();
        }
        let new = world.sap(|sap| sap.invoice(account, "9")).unwrap();
        world.sap(|sap| sap.pay(paid, "7")).unwrap();
        world.run();
        let open = |item: ItemId| world.row("bills", format!("{}-1-0", item.document))["open"].clone();
        assert_eq!([paid, gone, new].map(open), [json!("0"), json!("7.00"), json!(null)], "{how}");
        if !how.is_empty() {
            world.sap(|sap| sap.vanish(gone.document)).unwrap();
            world.run_with(deep());
            assert_eq!(bills(&world), (4, 3), "{how}");
            world.sap(|sap| sap.vanish(refreshed.document)).unwrap();
            world.ask(about("refresh", account.partner));
            assert_eq!(bills(&world), (4, 2), "{how}");
        }
    }
}

#[test]
fn a_refresh_deletes_the_debtors_bills_that_are_gone_and_nobody_elses() {
    for how in [READ_WHOLE, DOCUMENTS] {
        let (world, account, items) = with_bills(how, 3);
        let other = world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
        let others = world.sap(|sap| sap.invoice(other, "7")).unwrap();
        world.run();
        for item in [items[0], others] {
            world.sap(|sap| sap.vanish(item.document)).unwrap();
        }
        for _ in 0..2 {
            world.ask(about("refresh", account.partner));
            assert_eq!(bills(&world), (3, 3), "{how:?}");
            assert!(world.row("bills", format!("{}-1-0", items[0].document)).is_null());
        }
    }
}

#[test]
fn without_reconcile_a_deep_reconciliation_compares_all_documents_and_keeps_the_archived() {
    let (world, _, items) = with_bills(DOCUMENTS, 4);
    world.sap(|sap| sap.pay(items[0], "100")).unwrap();
    world.run();
    world.pass_days(2);
    world.run();
    world.sap(|sap| {
        sap.archive(items[0].document).unwrap();
        sap.vanish(items[1].document).unwrap();
        let today = sap.today();
        sap.set_today(START);
        sap.pay(items[2], "100").unwrap();
        sap.set_today(today);
    });
    let open =
        || items.iter().map(|item| world.row("bills", format!("{}-1-0", item.document))["open"].clone());
    world.run();
    assert_eq!(open().filter(|open| open == "100.00").count(), 3);
    world.run_with(deep());
    assert_eq!(Vec::from_iter(open()), [json!("0"), json!(null), json!("0"), json!("100.00")]);
}

#[test]
fn while_a_weekly_source_of_facts_has_deletes_held_every_run_reads_it_whole() {
    let (mut world, account, _) = World::with_invoice();
    world.extend_variant(
        "raw.lock.optional = false\nraw.lock.odata.read_whole = 'deep'\nraw.lock.odata.delta = ['CABusinessLockValidFrom']",
    );
    let items: Vec<_> = (0..20).map(|_| world.sap(|sap| sap.invoice(account, "5")).unwrap()).collect();
    items.iter().for_each(|&item| world.sap(|sap| sap.set_lock(Lock::dunning(item))).unwrap());
    world.run();
    items.iter().for_each(|&item| world.sap(|sap| sap.lift_lock(Lock::dunning(item))).unwrap());
    for flags in [deep(), Flags::default()] {
        let run = world.run_with(flags);
        let held = run.0.iter().flat_map(|manifest| &manifest.reasons).filter(|reason| reason.code == "lock");
        assert_eq!((held.map(|reason| reason.count).sum::<u64>(), &*world.reasons(items[0])), (20, "lock"));
    }
    assert_eq!(
        column(&world.ask(json!({"command": "status"})), "mass_removal")
            .iter()
            .filter(|it| **it == 20)
            .count(),
        1
    );
    world.run_with(Flags { allow_mass_removal: true, ..Flags::default() });
    assert_eq!(world.reasons(items[0]), "");
}

#[test]
fn without_reconcile_a_start_date_leaves_no_old_bill_out() {
    let (mut world, _, _) = with_bills(DOCUMENTS, 0);
    let account = world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
    world.sap(|sap| sap.invoice(account, "7")).unwrap();
    world.pass_days(5);
    world.config.sap.start_date = Some(world.sap(|sap| sap.today()));
    world.run();
    assert_eq!(bills(&world), (1, 1));
}

/// Shows every row as that of the partner 42.
struct Moving(Arc<dyn Transport>);

impl Transport for Moving {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let response = self.0.call(request)?;
        let Ok(mut body) = serde_json::from_slice::<Value>(&response.body) else { return Ok(response) };
        let rows = body.get_mut("value").and_then(Value::as_array_mut);
        let Some(rows) = rows else { return Ok(response) };
        if request.url.contains("BusinessPartner%20eq") {
            rows.retain(|_| request.url.contains("CADocumentNumber%20eq"));
        }
        rows.iter_mut().for_each(|row| row["BusinessPartner"] = "0000000042".into());
        Ok(Response::new(200, Vec::new(), body.to_string().into()))
    }
}

#[test]
fn a_bill_that_moves_to_another_debtor_survives_a_refresh_unless_they_are_erased() {
    let (mut world, account, _) = with_bills(READ_WHOLE, 2);
    world.proxy = Some(|wire| Arc::new(Moving(wire)));
    world.ask(about("refresh", account.partner));
    assert_eq!(bills(&world), (2, 2));

    let (mut world, ..) = with_bills(READ_WHOLE, 2);
    world.ask(about("erase", 42));
    world.proxy = Some(|wire| Arc::new(Moving(wire)));
    world.run_with(Flags { since: Some(START), ..Flags::default() });
    assert_eq!(bills(&world), (0, 0));
}
