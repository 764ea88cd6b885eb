use duebridge_sandbox::Changes;

use crate::world::World;

#[test]
fn a_partial_payment_is_one_receivable_and_one_payment() {
    let world = World::empty();
    let account = world.sap(|sap| sap.add_debtor("Stadtbad", "1000"));
    let item = world.sap(|sap| sap.invoice(account, "100")).unwrap();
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
    assert_eq!(run.counts("open_items"), "received 2, merged 1, unchanged 1");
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
