//! An open row whose current version cannot be delivered is blocked, and deletes that are too many are held.

use duebridge_collector::Flags;
use duebridge_sandbox::{Effect, Fault, ItemId, Lock};

use crate::world::World;

fn allowed() -> Flags {
    Flags { allow_mass_removal: true, ..Flags::default() }
}

#[test]
fn an_item_whose_new_version_is_unmappable_is_stale_until_it_is_mended() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "100").and_then(|_| sap.set_unmappable(item, true))).unwrap();
    let run = world.run();
    assert_eq!((world.reasons(item), run["open_items"].overstated.len()), ("stale".into(), 0));
    world.sap(|sap| sap.set_unmappable(item, false)).unwrap();
    world.run();
    world.assert_in_step();
}

#[test]
fn a_row_that_the_loader_will_not_even_block_is_reported_as_overstated_by_every_run() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.fault(Fault::loader(Effect::RejectRow(item.to_string())));
    for _ in 0..2 {
        assert_eq!(world.run()["open_items"].overstated[0].to_string(), "1 row with 100.00 EUR in 1000");
    }
    world.mend();
    assert!(world.run()["open_items"].overstated.is_empty());
    world.assert_in_step();
}

#[test]
fn the_items_of_a_company_code_that_is_taken_out_are_stale_until_it_is_back() {
    let (mut world, _, kept) = World::with_invoice();
    let account = world.sap(|sap| sap.add_debtor("Hallenbad", "2000"));
    let item = world.sap(|sap| sap.invoice(account, "7")).unwrap();
    world.run();
    world.config.company_codes = vec!["1000".into()];
    world.run();
    assert_eq!([world.reasons(kept), world.reasons(item)], ["", "stale"]);
    world.config.company_codes.clear();
    world.run();
    world.assert_in_step();
}

#[test]
fn a_plan_whose_document_is_gone_is_stale() {
    let (world, _, item) = World::with_invoice();
    let plan = world.sap(|sap| sap.issue_plan(&[item], 3)).unwrap();
    world.run();
    world.sap(|sap| sap.hide_company_code("1000"));
    world.pass_days(1);
    world.run();
    assert_eq!(world.row("installment_plans", plan)["dunning_block_reasons"], serde_json::json!(["stale"]));
}

/// Invoices of these amounts in company code 2000, of which the first `gone` vanish. Says how many deletes are held.
fn held_of(amounts: &[&str], gone: usize) -> u64 {
    let (world, _, _) = World::with_invoice();
    let account = world.sap(|sap| sap.add_debtor("Hallenbad", "2000"));
    let items: Vec<ItemId> =
        amounts.iter().map(|it| world.sap(|sap| sap.invoice(account, it)).unwrap()).collect();
    world.run();
    items[..gone].iter().for_each(|item| world.sap(|sap| sap.vanish(item.document)).unwrap());
    world.pass_days(1);
    let held = world.run()["open_items"].held;
    if held > 0 {
        assert_eq!(world.reasons(items[0]), "stale");
        world.run_with(allowed());
    }
    world.assert_in_step();
    held
}

#[test]
fn the_guard_counts_rows_money_and_whole_company_codes() {
    assert_eq!([held_of(&["1"; 4], 4), held_of(&["1"; 5], 5), held_of(&["1"; 6], 5)], [0, 5, 0]);
    assert_eq!([held_of(&["1"; 30], 20), held_of(&["1"; 30], 21), held_of(&["1"; 210], 21)], [0, 21, 0]);
    assert_eq!(held_of(&[&["25000"; 21][..], &["1"; 300]].concat(), 21), 21);
}

#[test]
fn returned_payments_are_deleted_however_many_they_are() {
    let (world, account, _) = World::with_invoice();
    let paid: Vec<_> = world.sap(|sap| {
        let mut pay = |_| sap.invoice(account, "9").and_then(|item| Ok((item, sap.pay(item, "9")?))).unwrap();
        (0..120).map(&mut pay).collect()
    });
    world.run();
    paid.into_iter().for_each(|(item, clearing)| world.sap(|sap| sap.return_debit(item, clearing)).unwrap());
    assert_eq!(world.run().counts("payments"), "carried 120, stored 120");
    world.assert_in_step();
}

#[test]
fn new_row_ids_wait_with_the_deletes_of_the_old_ones_and_a_rollback_undoes_it() {
    let (mut world, account, item) = World::with_invoice();
    (0..30).for_each(|_| drop(world.sap(|sap| sap.invoice(account, "9"))));
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    world.run();
    let new_ids = "rows.open_items.id = \"'n' + number\"\nrows.payments.fields.item_id = \"'n' + number\"";
    world.extend_variant(new_ids);
    world.run();
    assert_eq!(world.sandbox().loader.count("open_items"), 31);
    assert_eq!(world.reasons(item), "stale");

    world.extend_variant("");
    world.run();
    world.assert_in_step();

    world.extend_variant(new_ids);
    world.run_with(allowed());
    let rows = world.sandbox().loader.rows("open_items");
    assert!(rows.len() == 31 && rows.keys().all(|id| id.starts_with('n')));
    assert_eq!(world.sandbox().loader.count("payments"), 1);
}

#[test]
fn a_row_that_was_sent_before_the_variant_could_block_is_blocked_too() {
    let (mut world, _, item) = World::with_invoice();
    let without = |object| {
        format!(
            "[rows.{object}]\nblocking = false\nfields = {{ dunning_blocked = 'false', dunning_block_reasons = false }}\n"
        )
    };
    world.sandbox().loader.options.strictness = duebridge_sandbox::Strictness::AcceptsPartial;
    world.extend_variant(&(without("open_items") + &without("installment_plans")));
    world.run();
    world.sap(|sap| sap.pay(item, "100").and_then(|_| sap.set_unmappable(item, true))).unwrap();
    world.extend_variant("");
    assert!(world.run()["open_items"].overstated.is_empty());
    assert_eq!(world.reasons(item), "stale");
}

#[test]
fn ids_that_change_with_the_items_key_do_not_double_the_debt() {
    let (mut world, _, item) = World::with_invoice();
    world.run();
    world.extend_variant("items.document.from.item.key = ['CADocumentNumber']");
    world.run();
    assert!(world.row("open_items", item).is_null());
    assert_eq!(world.sandbox().loader.count("open_items"), 1);
    world.extend_variant("");
    world.run();
    world.assert_in_step();
}

#[test]
fn the_rows_of_an_object_that_is_taken_out_are_stale_until_it_is_back() {
    let (mut world, _, item) = World::with_invoice();
    let plan = world.sap(|sap| sap.issue_plan(&[item], 3)).unwrap();
    world.run();
    let plans = world.config.objects.pop().unwrap();
    world.run();
    assert_eq!(world.row("installment_plans", plan)["dunning_block_reasons"], serde_json::json!(["stale"]));
    world.config.objects.push(plans);
    world.run();
    world.assert_in_step();
}

#[test]
fn a_run_that_cannot_deliver_a_paid_item_says_what_is_overstated() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.fault(Fault::loader(Effect::Status(403)).on("open_items"));
    assert_eq!(world.fail().0["open_items"].overstated[0].to_string(), "1 row with 100.00 EUR in 1000");
}

#[test]
fn a_deep_reconciliation_sends_a_stale_block_again() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.set_unmappable(item, true)).unwrap();
    world.run();
    world.sandbox().loader.wipe();
    world.run_with(Flags { reconcile: true, ..Flags::default() });
    assert_eq!(world.reasons(item), "stale");
}

#[test]
fn a_plan_that_the_loader_will_not_block_is_overstated_with_its_amount() {
    let (world, _, item) = World::with_invoice();
    let plan = world.sap(|sap| sap.issue_plan(&[item], 3)).unwrap();
    world.run();
    world.sap(|sap| sap.hide_company_code("1000"));
    world.fault(Fault::loader(Effect::RejectRow(plan.to_string())));
    world.pass_days(1);
    assert_eq!(world.run()["installment_plans"].overstated[0].to_string(), "1 row with 100.00 EUR in 1000");
}

#[test]
fn a_row_whose_answer_was_lost_before_its_route_went_down_counts_as_overstated() {
    let (world, _, item) = World::with_invoice();
    world.sap(|sap| sap.set_lock(Lock::dunning(item))).unwrap();
    world.run();
    world.sap(|sap| sap.lift_lock(Lock::dunning(item))).unwrap();
    world.fault(Fault::loader(Effect::NoAnswerAfter).on("open_items"));
    world.fail();
    assert_eq!(world.reasons(item), "");
    world.mend();
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.fault(Fault::loader(Effect::Status(404)).on("open_items"));
    (0..2).for_each(|_| drop(world.fail()));
    assert_eq!(world.fail().0["open_items"].overstated.iter().map(|rows| rows.count).sum::<u64>(), 1);
}

#[test]
fn a_row_that_the_loader_may_have_in_two_versions_is_overstated_with_the_dunnable_ones_amount() {
    let (world, _, item) = World::with_invoice();
    let payment = world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.run();
    world.sap(|sap| sap.return_debit(item, payment)).unwrap();
    world.fault(Fault::loader(Effect::NoAnswerAfter).on("open_items"));
    world.fail();
    assert_eq!(world.row("open_items", item)["open_amount"], "100.00");
    world.mend();
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    world.fault(Fault::loader(Effect::Status(500)).on("open_items"));
    (0..2).for_each(|_| drop(world.fail()));
    for _ in 0..3 {
        assert_eq!(world.fail().0["open_items"].overstated[0].to_string(), "1 row with 100.00 EUR in 1000");
    }
}
