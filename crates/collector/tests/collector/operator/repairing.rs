//! `refresh` and `resend`, and what they share with `erase`.

use std::time::Duration;

use duebridge_collector::RunError;
use duebridge_engine::store::Lease;
use duebridge_sandbox::{Changes, Effect, Fault};
use serde_json::json;

use super::{about, column};
use crate::world::World;

#[test]
fn refresh_sends_what_no_delta_sees_of_one_debtor_and_moves_no_watermark() {
    let (mut world, account, item) = World::with_invoice();
    world.config.reconcile_every_days = 0;
    let other = world.sap(|sap| sap.add_debtor("Freibad", "1000"));
    let [gone, others] = [account, other].map(|account| world.sap(|sap| sap.invoice(account, "7")).unwrap());
    let debit = world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.run();
    world.pass_days(10);
    world.run();
    world
        .sap(|sap| {
            sap.move_house(account.partner, sap.today())?;
            sap.return_debit(item, debit)?;
            sap.vanish(gone.document).and(sap.vanish(others.document))
        })
        .unwrap();
    let before = world.ask(json!({"command": "status"}));

    let result = world.ask(about("refresh", format!("{:010}", account.partner)));
    assert_eq!(column(&result, "stored"), [1, 0, 2, 1, 0]);
    assert_eq!(world.row("open_items", item)["open_amount"], "100.00");
    assert!(world.row("open_items", gone).is_null() && !world.row("open_items", others).is_null());
    assert_eq!(world.ask(json!({"command": "status"})), before);
    assert_eq!(column(&world.ask(about("refresh", account.partner)), "stored"), [0; 5]);
    world.ask(about("refresh", other.partner));
    world.assert_in_step();
    assert_eq!(world.run().stored(), 0);
    assert!(matches!(world.text(about("refresh", 42)), (1, text) if text.contains("nothing")));
}

#[test]
fn refreshing_every_debtor_equals_a_reconciliation() {
    let mut world = World::seeded(5, 120);
    world.config.company_codes = vec!["1000".into()];
    world.run();
    world.run();
    (0..3).for_each(|_| world.advance(Changes::All));
    let debtors = world.sap(|sap| sap.expected(&["1000"], sap.today())).rows["debtors"].clone();
    debtors.keys().for_each(|debtor| drop(world.ask(about("refresh", debtor))));
    world.assert_in_step();
    assert!(world.sandbox().loader.violations().is_empty());
}

#[test]
fn refresh_holds_a_mass_removal_and_erase_does_not() {
    let (world, account, _) = World::with_invoice();
    (0..120).for_each(|_| assert!(world.sap(|sap| sap.invoice(account, "1")).is_ok()));
    world.run();
    world.sap(|sap| sap.hide_company_code("1000"));
    let (status, out) = super::give(&world.host(), about("refresh", account.partner), true).unwrap();
    assert!(status == 1 && column(&serde_json::from_str(&out).unwrap(), "held")[2] == 121, "{out}");
    assert_eq!(world.sandbox().loader.count("open_items"), 121);
    assert_eq!(column(&world.ask(about("erase", account.partner)), "deleted"), [1, 1, 121, 0, 0]);
}

#[test]
fn resend_fills_a_loader_that_has_lost_its_rows_after_settling_the_outbox() {
    let world = World::seeded(6, 150);
    world.run();
    world.advance(Changes::Visible);
    world.fault(Fault::loader(Effect::Status(503)).on("open_items"));
    world.fail();
    assert!(world.refusal(json!({"command": "resend"})).to_string().contains("503"));
    world.mend();
    world.ask(json!({"command": "resend"}));
    world.sandbox().loader.wipe();
    world.run();
    world.assert_in_step();
    assert_eq!(world.run().stored(), 0);
}

#[test]
fn resend_takes_one_object_or_one_row() {
    let (world, account, item) = World::with_invoice();
    world.sap(|sap| sap.invoice(account, "5")).unwrap();
    world.run();
    let one = |id: String| json!({"command": "resend", "object": "open_items", "id": id});
    for (request, rows) in
        [(one(item.to_string()), 1), (json!({"command": "resend", "object": "open_items"}), 2)]
    {
        assert_eq!(column(&world.ask(request), "marked"), [rows]);
        let run = world.run();
        assert_eq!((run["open_items"].stored, run.stored()), (rows, rows));
    }
    assert!(matches!(world.refusal(one("1-0-1".into())), RunError::Failed(_)));
}

#[test]
fn a_command_that_writes_is_refused_during_a_run_and_after_a_move() {
    let (mut world, account, _) = World::with_invoice();
    let store = world.watched();
    world.run();
    let before = world.everything(&store);
    let requests =
        [about("refresh", account.partner), json!({"command": "resend"}), about("erase", account.partner)];
    let lease = Lease { name: "run".into(), holder: "another".into() };
    assert!(world.store.acquire(&lease, Duration::from_secs(60)).unwrap());
    requests.iter().for_each(|request| assert_eq!(world.refusal(request.clone()), RunError::Busy));
    world.store.release(&lease).unwrap();
    assert!(matches!(world.refusal(about("erase", " ")), RunError::Config(_)));
    world.config.delivery.url.push_str("/live");
    for request in requests {
        assert!(matches!(world.refusal(request), RunError::Config(error) if error.contains("--moved")));
    }
    assert_eq!(world.everything(&store), before);
}

#[test]
fn refresh_tries_the_debtors_refused_rows_again_and_nobody_elses() {
    let (world, account, item) = World::with_invoice();
    let others = world.sap(|sap| {
        let other = sap.add_debtor("Hallenbad", "1000");
        sap.invoice(other, "7").unwrap()
    });
    world.run();
    for item in [item, others] {
        world.sap(|sap| sap.pay(item, "5")).unwrap();
        world.fault(Fault::loader(Effect::RejectRow(item.to_string())));
    }
    world.run();
    world.mend();
    world.ask(about("refresh", account.partner));
    assert_eq!(
        [item, others].map(|item| world.row("open_items", item)["open_amount"].clone()),
        ["95.00", "7.00"]
    );
}

#[test]
fn a_refresh_fails_if_it_leaves_a_paid_item_dunnable() {
    let (world, account, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.fault(Fault::loader(Effect::RejectRow(item.to_string())));
    let (status, text) = world.text(about("refresh", account.partner));
    assert!(status == 1 && text.contains("open_items: OUT OF DATE AND NOT BLOCKED"), "{text}");
}
