use std::sync::Arc;

use duebridge_collector::{Ending, Flags};
use duebridge_control_api::ReasonKind;
use duebridge_http_client::{Request, Response, Transport, TransportError};
use duebridge_sandbox::{Changes, Effect, Fault, ItemId};

use crate::world::World;

#[test]
fn through_ninety_days_of_every_kind_of_change_the_loader_equals_sap_after_each_reconciliation() {
    let mut world = World::seeded(11, 300);
    world.config.sap.page_size = 120;
    for day in 0..=90 {
        let run = world.run();
        let sap = world.sap(|sap| sap.open_totals(&[]));
        let reported = run["open_items"].reconciliation.clone().unwrap();
        assert_eq!(reported.len(), sap.len());
        for (line, sap) in reported.iter().zip(&sap) {
            assert_eq!((&line.company_code, &line.currency), (&sap.company_code, &sap.currency));
            assert_eq!((line.sap_count, line.sap_amount), (sap.count, sap.amount), "day {day}");
            assert_eq!((line.loader_count, line.loader_amount), (sap.count, sap.amount), "day {day}");
        }
        assert_eq!(world.sandbox().loader.open_totals(), sap, "day {day}");
        // Only a deep one, every seventh day, sees addresses and changes to cleared items.
        if day % 7 == 0 {
            world.assert_in_step();
        }
        world.advance(Changes::All);
    }
    assert!(world.sandbox().invented_amounts().is_empty());
}

#[test]
fn a_returned_debit_that_the_service_does_not_mark_is_found_by_the_daily_reconciliation() {
    let (world, _, item) = World::with_invoice();
    world.sandbox().sap.options.drop_fields.insert("CAClearingPostingIsReset".to_owned());
    let payment = world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.pass_days(10);
    world.run();
    world.sap(|sap| sap.return_debit(item, payment)).unwrap();
    assert_eq!(world.run().stored(), 0, "none is due twice on one day");

    world.pass_days(1);
    let run = world.run();
    assert_eq!(
        (run.counts("open_items").as_str(), run.counts("payments").as_str()),
        ("received 1, stored 1", "carried 1, stored 1")
    );
    assert_eq!(world.sandbox().loader.count("payments"), 0);
    world.assert_in_step();
}

#[test]
fn a_vanished_open_item_goes_with_its_payments_and_an_archived_one_stays_with_them() {
    let (world, account, vanishing) = World::with_invoice();
    let archived = world.sap(|sap| sap.invoice(account, "40")).unwrap();
    world.sap(|sap| sap.pay(vanishing, "30").and_then(|_| sap.pay(archived, "40"))).unwrap();
    world.run();
    world.sap(|sap| sap.vanish(vanishing.document).and_then(|()| sap.archive(archived.document))).unwrap();

    let run = world.run_with(Flags { reconcile: true, ..Flags::default() });
    assert_eq!(
        (run.counts("open_items").as_str(), run.counts("payments").as_str()),
        ("carried 1, stored 1", "carried 1, stored 1")
    );
    assert!(world.row("open_items", vanishing).is_null());
    assert_eq!(world.row("open_items", archived)["status"], "paid");
    assert_eq!(world.sandbox().loader.count("payments"), 1);
}

/// 150 partly paid invoices in company code 2000, and two open ones in 1000.
fn two_companies() -> (World, [ItemId; 2]) {
    let (world, account, first) = World::with_invoice();
    let second = world.sap(|sap| {
        let other = sap.add_debtor("Hallenbad", "2000");
        for _ in 0..150 {
            sap.invoice(other, "10").and_then(|item| sap.pay(item, "1")).unwrap();
        }
        sap.invoice(account, "5").unwrap()
    });
    world.pass_days(10);
    world.run();
    world.pass_days(1);
    (world, [first, second])
}

#[test]
fn a_lost_authorization_holds_its_deletes_delivers_the_rest_and_ends_when_the_rows_are_back() {
    let (world, [paid, vanished]) = two_companies();
    world.sap(|sap| {
        sap.hide_company_code("2000");
        sap.pay(paid, "100").and_then(|_| sap.vanish(vanished.document)).unwrap();
    });
    let run = world.run();
    assert_eq!(run.counts("open_items"), "received 1, carried 151, stored 2, held 150");
    assert_eq!(run.counts("payments"), "received 1, carried 150, stored 1, held 150");
    assert_eq!(
        (run["open_items"].reasons[0].kind, run["open_items"].reasons[0].code.as_str()),
        (ReasonKind::MassRemoval, "2000")
    );
    assert!(
        run["open_items"].reconciliation.as_ref().unwrap().iter().all(|line| line.unexplained().is_zero())
    );
    assert_eq!(world.run()["open_items"].held, 150);

    world.sap(|sap| sap.show_company_code("2000"));
    let back = world.run_with(Flags { allow_mass_removal: true, ..Flags::default() });
    assert_eq!((back.stored(), back["open_items"].held, back["payments"].held), (150, 0, 0));
    world.assert_in_step();
}

#[test]
fn an_allowed_mass_removal_deletes_payments_before_their_items() {
    let (world, _) = two_companies();
    world.sap(|sap| sap.hide_company_code("2000"));
    world.run();
    let run = world.run_with(Flags { allow_mass_removal: true, ..Flags::default() });
    assert_eq!(
        [run.counts("open_items"), run.counts("payments")],
        ["received 2, carried 150, stored 150, unchanged 2", "carried 150, stored 150"]
    );
    let counts = ["debtors", "open_items", "payments"].map(|object| world.sandbox().loader.count(object));
    assert_eq!(counts, [2, 2, 0]);
}

#[test]
fn a_scan_that_does_not_finish_deletes_nothing() {
    let (mut world, [_, vanished]) = two_companies();
    world.config.sap.page_size = 20;
    world.sap(|sap| sap.vanish(vanished.document)).unwrap();
    world.read_in_turn();
    world.fault(Fault::sap(Effect::LogonPage).on("BPItem").after(4));
    assert!(world.fail().1.contains("authentication"));
    assert_eq!(world.sandbox().loader.count("open_items"), 152);
}

#[test]
fn reconciling_what_is_unchanged_sends_nothing_and_archives_no_item() {
    use duebridge_engine::store::Archive;
    let (world, _) = two_companies();
    let traces = || {
        let pages = world.raw.list("raw/", None, 100).unwrap();
        (pages.iter().filter(|name| name.contains("-item-")).count(), world.sandbox().loader.batches().len())
    };
    let before = traces();
    assert_eq!(world.run().counts("open_items"), "received 152, unchanged 152");
    assert_eq!(traces(), before);
}

#[test]
fn a_returned_payment_whose_delete_was_rejected_goes_although_its_item_vanished_and_came_back() {
    let (world, _, item) = World::with_invoice();
    let debit = world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.run();
    let payment = world.sandbox().loader.rows("payments").into_keys().next().unwrap();
    world.fault(Fault::loader(Effect::RejectRow(payment)));
    let next_day = |change: &dyn Fn(&mut duebridge_sandbox::Utility)| {
        world.pass_days(1);
        world.sap(change);
        world.run();
    };
    next_day(&|sap| sap.return_debit(item, debit).unwrap());
    next_day(&|sap| sap.hide_company_code("1000"));
    world.mend();
    next_day(&|sap| sap.show_company_code("1000"));
    world.assert_in_step();
}

#[test]
fn a_payment_that_was_returned_while_its_document_was_hidden_is_deleted_when_that_is_back() {
    let (world, account, _) = World::with_invoice();
    let posting = duebridge_sandbox::Posting { amounts: &["60", "80"], ..Default::default() };
    let paid = world.sap(|sap| sap.post(account, &posting)).unwrap()[0];
    let payment = world.sap(|sap| sap.pay(paid, "60")).unwrap();
    world.run();
    world.sap(|sap| sap.hide_company_code("1000"));
    world.pass_days(1);
    world.run();
    assert_eq!(world.sandbox().loader.count("payments"), 1);

    world.sap(|sap| sap.show_company_code("1000"));
    world.sap(|sap| sap.return_debit(paid, payment)).unwrap();
    world.pass_days(1);
    world.run();
    assert_eq!(world.sandbox().loader.count("payments"), 0);
    world.assert_in_step();
}

#[test]
fn what_an_unfinished_run_has_missed_is_not_held_against_the_next_scan() {
    let (world, _) = two_companies();
    world.sap(|sap| sap.hide_company_code("2000"));
    let (host, request) = (world.host(), world.request(Flags::default()));
    let is_queued = || !world.store.scan("wanted/item", "", None, 1).unwrap().is_empty();
    while !is_queued() {
        duebridge_collector::step(&host, &request, Some(duebridge_clock::Clock::now(&*world.clock))).unwrap();
    }
    duebridge_collector::fail(&host, &request, "cut off");
    world.sap(|sap| sap.show_company_code("2000"));
    world.run();
    world.assert_in_step();
}

/// SAP gives this status and body whenever it is asked for a document by its key.
struct ByKey(Arc<dyn Transport>, u16, &'static str);

impl Transport for ByKey {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        if request.url.contains("CADocumentNumber%20eq") {
            return Ok(Response::new(self.1, Vec::new(), self.2.into()));
        }
        self.0.call(request)
    }
}

#[test]
fn a_document_that_vanishes_between_the_delta_and_its_read_by_key_does_not_keep_its_old_amount() {
    let (mut world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    world.proxy = Some(|wire| Arc::new(ByKey(wire, 200, r#"{"value": []}"#)));
    world.run();
    assert!(world.row("open_items", item).is_null());
    world.proxy = None;
    world.run();
    assert_eq!(world.row("open_items", item)["open_amount"], "70.00");
}

#[test]
fn a_document_that_has_changed_and_cannot_be_read_by_key_is_blocked_until_it_can() {
    let (mut world, account, paid) = World::with_invoice();
    let [hidden, untouched] = ["5", "7"].map(|amount| world.sap(|sap| sap.invoice(account, amount)).unwrap());
    world.run();
    world.sap(|sap| sap.pay(paid, "30")).unwrap();
    world.sap(|sap| sap.vanish(hidden.document)).unwrap();
    world.proxy = Some(|wire| Arc::new(ByKey(wire, 500, "")));
    let reasons = |world: &World| [paid, hidden, untouched].map(|item| world.reasons(item));
    for (reconcile, expected) in [(false, ["stale", "", ""]), (true, ["stale", "stale", ""])] {
        assert!(matches!(world.attempt(Flags { reconcile, ..Flags::default() }).ending, Ending::Failed(_)));
        assert_eq!(reasons(&world), expected);
    }
    world.proxy = None;
    world.run();
    world.assert_in_step();
}
