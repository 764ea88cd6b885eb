use duebridge_sandbox::{Changes, Posting};

use crate::world::World;

#[test]
fn a_partial_payment_is_one_receivable_and_one_payment() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.pass_days(10);
    world.sap(|sap| sap.pay(item, "30")).unwrap();

    let run = world.run();
    assert_eq!(run.counts("open_items"), "received 2, merged 1, stored 1");
    assert_eq!(run.counts("payments"), "received 1, stored 1");
    assert_eq!(run["open_items"].in_window, Some(2));
    assert_eq!(
        (&world.row("open_items", item)["amount"], &world.row("open_items", item)["open_amount"]),
        (&"100.00".into(), &"70.00".into())
    );

    let run = world.run();
    assert_eq!(run.counts("open_items"), "received 1, unchanged 1", "only the paid part is in the delta");
    assert_eq!(run.counts("payments"), "received 1, unchanged 1");
    world.assert_in_step();
}

#[test]
fn a_first_run_and_plain_deltas_keep_the_loader_equal_to_sap() {
    let mut world = World::seeded(1, 600);
    (world.config.sap.page_size, world.config.delivery.batch_size, world.config.reconcile_every_days) =
        (70, 50, 0);
    assert_eq!(world.run()["open_items"].received, world.sap(|sap| sap.item_rows()) as u64);
    world.assert_in_step();
    for _ in 0..10 {
        world.advance(Changes::Visible);
        assert!(world.run()["open_items"].reconciliation.is_none());
        world.assert_in_step();
    }
}

#[test]
fn four_hosts_with_one_power_each_count_and_deliver_as_one_does() {
    let worlds = [World::seeded(2, 200), World::seeded(2, 200)].map(|mut world| {
        (world.config.sap.page_size, world.config.delivery.batch_size) = (60, 25);
        world.config.deep_reconcile_every_days = 2;
        world
    });
    for _ in 0..4 {
        let (whole, steps) = (worlds[0].run(), worlds[1].run_in_steps());
        for object in &worlds[0].config.objects {
            assert_eq!(whole.counts(object), steps.counts(object), "{object}");
            assert_eq!(worlds[0].sandbox().loader.rows(object), worlds[1].sandbox().loader.rows(object));
        }
        assert_eq!(whole["open_items"].reconciliation, steps["open_items"].reconciliation);
        worlds.iter().for_each(|world| world.advance(Changes::All));
    }
}

#[test]
fn a_variant_file_alone_adapts_to_another_entity_set_field_name_and_payment_reason() {
    let mut world = World::seeded(3, 200);
    {
        let options = &mut world.sandbox().sap.options;
        options.rename_sets.insert("BPItem".into(), "LineItem".into());
        options.rename_fields.insert("CAAmountInTransactionCurrency".into(), "Betrag".into());
        options.rename_fields.insert("CADocumentNumber".into(), "Belegnummer".into());
        options.payment_reason = "17".into();
    }
    assert!(world.fail().1.contains("BPItem"));

    world.config.variant = "ours.toml".into();
    world.variant = Some(
        r#"extends = "s4-fica"
        constants.payment_reasons = ["17"]
        raw.item.odata.set = "LineItem"
        raw.item.fields.CAAmountInTransactionCurrency.from = "Betrag"
        raw.item.fields.CADocumentNumber.from = "Belegnummer""#
            .into(),
    );
    assert!(world.run()["payments"].stored > 0);
    world.advance(Changes::Visible);
    world.run();
    world.assert_in_step();
}

#[test]
fn a_plan_and_its_original_items_change_in_the_same_run() {
    let (mut world, account, item) = World::with_invoice();
    world.config.reconcile_every_days = 0;
    world.run();
    world.pass_days(10);
    let plan = world.sap(|sap| sap.issue_plan(&[item], 4)).unwrap();
    world.run();
    assert_eq!(world.row("open_items", item)["installment_plan_id"], plan.to_string());
    assert_eq!(world.row("installment_plans", plan)["contract_account_id"], account.to_string());
    world.assert_in_step();

    world.pass_days(10);
    world.run();
    world.sap(|sap| sap.deactivate_plan(plan)).unwrap();
    world.run();
    assert_eq!(world.row("open_items", item)["status"], "open");
    world.assert_in_step();
}

#[test]
fn an_unmappable_sub_item_keeps_its_receivable_back_until_it_is_mended() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "30").and_then(|_| sap.set_unmappable(item, true))).unwrap();
    let run = world.run();
    assert_eq!(run.counts("open_items"), "received 2, merged 1, rejected_local 1");
    assert_eq!(run["open_items"].reasons[0].keys, [item.to_string()]);
    assert_eq!(world.row("open_items", item)["open_amount"], "100.00");

    world.pass_days(10);
    world.run();
    world.sap(|sap| sap.set_unmappable(item, false)).unwrap();
    world.pass_days(1);
    world.run();
    world.assert_in_step();
}

#[test]
fn a_partner_without_an_account_in_scope_never_reaches_the_loader() {
    let (mut world, account, _) = World::with_invoice();
    world.config.company_codes = vec!["1000".into()];
    world.sap(|sap| (sap.add_partner("Staff"), sap.add_debtor("Elsewhere", "2000")));
    assert_eq!(world.run().counts("debtors"), "received 1, stored 1");
    assert_eq!(
        world.sandbox().loader.rows("debtors").keys().collect::<Vec<_>>(),
        [&account.partner.to_string()]
    );
}

#[test]
fn an_account_of_another_company_code_is_fetched_by_key_when_an_item_names_it() {
    let mut world = World::empty();
    world.config.company_codes = vec!["1000".into()];
    let account = world.sap(|sap| sap.add_debtor("Elsewhere", "2000"));
    let posting = Posting { amounts: &["50"], company_code: Some("1000"), ..Posting::default() };
    let item = world.sap(|sap| sap.post(account, &posting)).unwrap()[0];
    let first = world.run();
    assert_eq!(first.counts("open_items"), "received 1, stored 1");
    assert_eq!((first["contract_accounts"].stored, first["debtors"].stored), (1, 1));
    world.assert_in_step();

    world.sap(|sap| sap.change_account(account, |it| it.direct_debit = true)).unwrap();
    world.run();
    assert_eq!(world.reasons(item), "direct_debit");
    world.assert_in_step();
}
