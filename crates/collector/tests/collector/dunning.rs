//! Whatever SAP records against dunning reaches the Loader, and what cannot be read blocks.

use duebridge_sandbox::{Changes, Effect, Fault, Lock, Locked, Posting, Shape, Utility};
use jiff::ToSpan;
use serde_json::json;

use crate::world::{START, World};

const LOCKS: &str = "BusinessLock";

/// Without overlap and reconciliation, so that only the change itself can bring an item up.
fn quiet(world: &mut World) {
    (world.config.sap.overlap_days, world.config.reconcile_every_days) = (0, 0);
    world.pass_days(2);
    world.run();
    world.pass_days(1);
}

#[test]
fn a_lock_reaches_exactly_the_items_that_it_concerns_and_so_does_its_lifting() {
    let (mut world, account, item) = World::with_invoice();
    let sibling = world.sap(|sap| sap.invoice(account, "5")).unwrap();
    let other = world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
    world.sap(|sap| sap.invoice(other, "7")).unwrap();
    quiet(&mut world);
    for (lock, of_sibling, stored) in [
        (Lock::dunning(item), "", 1),
        (Lock::dunning(account), "lock", 2),
        (Lock::dunning(Locked::Partner(account.partner)), "lock", 2),
    ] {
        world.sap(|sap| sap.set_lock(lock)).unwrap();
        assert_eq!(world.run().stored(), stored);
        assert_eq!([world.reasons(item), world.reasons(sibling)], ["lock", of_sibling]);
        world.sap(|sap| sap.lift_lock(lock)).unwrap();
        assert_eq!(world.run().stored(), stored);
        world.assert_in_step();
    }
}

#[test]
fn a_lock_that_is_dated_ahead_starts_and_ends_with_no_change_in_sap() {
    let (mut world, account, item) = World::with_invoice();
    world.sap(|sap| sap.set_lock(Lock::dunning(account).valid(START + 5.days(), START + 6.days()))).unwrap();
    quiet(&mut world);
    let by_day = [(); 4].map(|()| {
        world.pass_days(1);
        world.run();
        world.reasons(item)
    });
    assert_eq!(by_day, ["", "lock", "lock", ""]);
}

#[test]
fn a_credit_blocks_an_older_item_which_never_goes_out_as_dunnable() {
    let (mut world, account, item) = World::with_invoice();
    (world.config.sap.page_size, world.config.delivery.batch_size) = (2, 1);
    world.sap(|sap| {
        (0..4).for_each(|_| drop(sap.invoice(account, "500")));
        sap.invoice(account, "-100").unwrap();
    });
    world.run();
    assert_eq!(world.reasons(item), "unapplied_credit");
    let sandbox = world.sandbox();
    let sent = sandbox.loader.batches().iter().flat_map(|batch| &batch.rows);
    assert!(sent.filter(|row| row["id"] == item.to_string()).all(|row| row["dunning_blocked"] == true));
}

#[test]
fn without_the_lock_service_amounts_flow_and_items_are_unknown_until_it_is_declared_unused() {
    let (mut world, _, item) = World::with_invoice();
    world.sandbox().sap.options.missing_sets.insert(LOCKS.into());
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    let (run, error) = world.fail();
    assert!(error.contains("raw.lock.unused = true"), "{error}");
    assert_eq!((run["payments"].stored, world.reasons(item)), (1, "unknown".into()));
    assert_eq!(world.row("open_items", item)["open_amount"], "70.00");
    let (status, out) = world.text(json!({"command": "check"}));
    assert!(status == 1 && out.contains("raw.lock.unused = true"), "{out}");

    world.extend_variant("raw.lock.unused = true");
    world.run();
    world.assert_in_step();
}

#[test]
fn a_service_that_lacks_a_field_blocks_until_it_has_it_and_then_everything_is_read_again() {
    let (mut world, _, item) = World::with_invoice();
    world.config.reconcile_every_days = 0;
    world.sap(|sap| sap.change_terms(item, |terms| terms.under_review = true)).unwrap();
    world.pass_days(20);
    world.sandbox().sap.options.drop_fields.insert("CAWorkflowCheckReason".into());
    let (_, error) = world.fail();
    assert!(error.contains("CAWorkflowCheckReason") && error.contains("unused"), "{error}");
    assert_eq!(world.reasons(item), "unknown");
    world.sandbox().sap.options.drop_fields.clear();
    world.run();
    assert_eq!(world.reasons(item), "under_review");
}

#[test]
fn the_locks_that_were_last_read_serve_for_a_day() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sandbox().sap.options.forbidden_sets.insert(LOCKS.into());
    world.fail();
    assert_eq!(world.reasons(item), "");
    world.pass_days(2);
    world.fail();
    assert_eq!(world.reasons(item), "unknown");
    world.sandbox().sap.options.forbidden_sets.clear();
    world.run();
    world.assert_in_step();
}

#[test]
fn locks_that_vanish_all_at_once_stay_in_force() {
    let (world, account, _) = World::with_invoice();
    let items: Vec<_> = (0..20).map(|_| world.sap(|sap| sap.invoice(account, "9")).unwrap()).collect();
    items.iter().for_each(|&item| world.sap(|sap| sap.set_lock(Lock::dunning(item))).unwrap());
    world.run();
    world.sandbox().sap.options.empty_sets.insert(LOCKS.into());
    let run = world.run();
    assert!(run["open_items"].reasons.iter().any(|reason| (&*reason.code, reason.count) == ("lock", 20)));
    world.assert_in_step();
}

#[test]
fn a_plan_service_that_fails_does_not_stop_a_payment() {
    let (world, account, item) = World::with_invoice();
    world.run();
    world.sandbox().sap.options.forbidden_sets.insert("InstallmentPlan".into());
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    let (run, error) = world.fail();
    assert!(error.contains("403"), "{error}");
    assert_eq!((run["payments"].stored, &world.row("open_items", item)["status"]), (1, &json!("paid")));

    world.sandbox().sap.options.forbidden_sets.clear();
    world.fault(Fault::sap(Effect::Status(503)).on("A_BusinessPartner"));
    let next = world.sap(|sap| sap.invoice(account, "8")).unwrap();
    world.fail();
    assert_eq!(world.reasons(next), "unknown");
    world.mend();
    world.run();
    world.assert_in_step();
}

#[test]
fn a_template_is_unmappable_and_fails_the_check() {
    let (world, _, item) = World::with_invoice();
    world.sandbox().sap.options.installment_template = true;
    let plan = world.sap(|sap| sap.issue_plan(&[item], 3)).unwrap();
    let run = world.run();
    assert_eq!(run["installment_plans"].reasons[0].code, "repetition_template");
    assert!(world.row("installment_plans", plan).is_null());
    let (status, out) = world.text(json!({"command": "check"}));
    assert!(status == 1 && out.contains("I_CADocumentBPItemLogical"), "{out}");
}

#[test]
fn a_realistic_utility_is_blocked_as_its_books_say_and_the_sign_off_adds_up() {
    let mut world = World::new(Utility::realistic(&Shape::new(3, START, 300)));
    world.config.deep_reconcile_every_days = 1;
    for _ in 0..6 {
        let run = world.run();
        world.assert_in_step();
        let lines = run["open_items"].reconciliation.clone().unwrap();
        let blocked: u64 = lines.iter().map(|line| line.dunning.as_ref().unwrap().blocked.count).sum();
        let rows = world.sandbox().loader.rows("open_items");
        let is_owed = |amount: &str| !amount.starts_with('-') && amount.contains(|c| "123456789".contains(c));
        let owed = rows.values().filter(|row| is_owed(row["open_amount"].as_str().unwrap()));
        assert_eq!(blocked, owed.filter(|row| row["dunning_blocked"] == true).count() as u64);
        assert!(blocked > 0);
        (0..4).for_each(|_| world.advance(Changes::All));
    }
}

#[test]
fn a_document_key_may_have_several_fields() {
    let (mut world, account, _) = World::with_invoice();
    let old = world.sap(|sap| sap.invoice(account, "5")).unwrap();
    world.extend_variant(
        r#"raw.item.odata.key = ["CADocumentNumber", "CARepetitionItemNumber", "CABPItemNumber", "CASubItemNumber"]
           items.document.key = ["number", "repetition"]
           items.document.from.item.key = ["unpad(CADocumentNumber)", "unpad(CARepetitionItemNumber)"]
           items.document.from.lock.key = ["unpad(substring(CABusinessLockObject, 0, 12))", "'0'"]
           items.plan.from.item = false
           items.plan.reread = false
           items.plan.complete = false
           items.plan.from.lock = false
           rows.installment_plans = false"#,
    );
    world.config.objects.retain(|object| object != "installment_plans");
    world.pass_days(20);
    world.run();
    world.sap(|sap| sap.invoice(account, "1")).unwrap();
    assert_eq!(world.run().counts("open_items"), "received 1, stored 1");
    world.sap(|sap| sap.vanish(old.document)).unwrap();
    world.pass_days(1);
    world.run();
    assert!(world.row("open_items", old).is_null());
}

#[test]
fn an_account_of_another_company_code_is_followed_once_an_item_names_it() {
    let (mut world, _, _) = World::with_invoice();
    world.config.company_codes = vec!["1000".into()];
    let [named, other] = ["Hallenbad", "Freibad"].map(|name| world.sap(|sap| sap.add_debtor(name, "2000")));
    let posting = Posting { company_code: Some("1000"), amounts: &["7"], ..Posting::default() };
    let item = world.sap(|sap| sap.post(named, &posting)).unwrap()[0];
    world.run();
    world.run();
    assert_eq!(world.reasons(item), "");
    for account in [named, other] {
        world.sap(|sap| sap.change_account(account, |terms| terms.direct_debit = true)).unwrap();
    }
    world.run();
    assert_eq!(world.reasons(item), "direct_debit");
    assert!(world.row("debtors", other.partner).is_null());
}

#[test]
fn locks_that_were_read_count_for_nothing_once_they_are_declared_unused() {
    let (mut world, account, item) = World::with_invoice();
    world.sap(|sap| sap.change_account(account, |terms| terms.direct_debit = true)).unwrap();
    world.sap(|sap| sap.set_lock(Lock::payments(account))).unwrap();
    world.run();
    assert_eq!(world.reasons(item), "");
    world.extend_variant("raw.lock.unused = true");
    world.run();
    assert_eq!(world.reasons(item), "direct_debit");
}

#[test]
fn a_full_read_that_is_resumed_days_later_sends_what_is_true_then() {
    let (mut world, account, item) = World::with_invoice();
    let other = world.sap(|sap| (0..8).map(|_| sap.invoice(account, "5").unwrap()).last().unwrap());
    world.config.sap.page_size = 3;
    world.read_in_turn();
    world.fault(Fault::sap(Effect::Status(503)).on("BPItem").after(2));
    world.fail();
    world.mend();
    world.pass_days(2);
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.sap(|sap| sap.change_account(account, |terms| terms.direct_debit = true)).unwrap();
    world.pass_days(10);
    assert_eq!(world.run()["open_items"].reconciliation, None);
    assert_eq!(world.reasons(other), "direct_debit");
    world.assert_in_step();
    assert!(world.run()["open_items"].reconciliation.is_some());
}

#[test]
fn a_plan_that_was_issued_before_the_plans_could_first_be_read_blocks_its_item() {
    let (mut world, _, item) = World::with_invoice();
    (world.config.sap.overlap_days, world.config.reconcile_every_days) = (0, 0);
    world.pass_days(2);
    world.fault(Fault::sap(Effect::Status(503)).on("InstallmentPlan"));
    world.fail();
    world.mend();
    world.sap(|sap| sap.issue_plan(&[item], 3)).unwrap();
    world.run();
    assert_eq!(world.reasons(item), "installment_plan");
}

#[test]
fn a_plan_is_blocked_while_the_plans_cannot_be_read_and_other_items_are_not() {
    let (world, account, item) = World::with_invoice();
    let plan = world.sap(|sap| sap.issue_plan(&[item], 3)).unwrap();
    let other = world.sap(|sap| sap.invoice(account, "8")).unwrap();
    world.run();
    world.fault(Fault::sap(Effect::Status(503)).on("InstallmentPlan"));
    world.fail();
    assert_eq!(world.row("installment_plans", plan)["dunning_block_reasons"], json!(["unknown"]));
    assert_eq!(world.reasons(other), "");
    world.mend();
    world.run();
    world.assert_in_step();
}
