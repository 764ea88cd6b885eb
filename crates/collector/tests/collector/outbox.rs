use duebridge_collector::Flags;
use duebridge_sandbox::{Batch, Effect, Fault, ItemId};

use crate::world::{Run, World};

/// A debtor whom the Loader has, with `count` invoices that it does not.
pub fn unsent_invoices(count: usize) -> (World, Vec<ItemId>) {
    let mut world = World::empty();
    world.config.reconcile_every_days = 0;
    let account = world.sap(|sap| sap.add_debtor("Stadtbad", "1000"));
    world.run();
    let items = (0..count).map(|_| world.sap(|sap| sap.invoice(account, "100")).unwrap()).collect();
    (world, items)
}

fn item_batches(world: &World) -> Vec<Batch> {
    world.sandbox().loader.batches().iter().filter(|batch| batch.object == "open_items").cloned().collect()
}

#[test]
fn an_unanswered_batch_goes_again_under_its_key_before_anything_newer_and_counts_once() {
    for effect in [
        Effect::NoAnswerAfter,
        Effect::Status(401),
        Effect::Status(404),
        Effect::Status(409),
        Effect::Status(503),
    ] {
        let (world, items) = unsent_invoices(3);
        world.fault(Fault::loader(effect).on("open_items"));
        assert_eq!(world.fail().0.0.len(), 3, "later objects get no manifest");
        assert_eq!(world.fail().0.0[0].object, "debtors", "settling the outbox is the first object's");
        world.mend();
        world.sap(|sap| sap.pay(items[0], "100")).unwrap();

        assert_eq!(world.run().counts("open_items"), "received 3, stored 3");
        let batches = item_batches(&world);
        let (newer, repeats) = batches.split_last().unwrap();
        assert!(repeats.iter().all(|batch| (&batch.key, &batch.rows) == (&repeats[0].key, &repeats[0].rows)));
        assert!(newer.key != repeats[0].key && newer.rows.len() == 1);
        world.assert_in_step();
    }
}

#[test]
fn a_batch_behind_one_that_failed_is_neither_lost_nor_counted_twice() {
    let effects = [
        Effect::NoAnswerAfter,
        Effect::Status(401),
        Effect::Status(500),
        Effect::Status(400),
        Effect::LogonPage,
    ];
    for (effect, healthy) in effects.into_iter().flat_map(|effect| (0..3).map(move |at| (effect.clone(), at)))
    {
        let (mut world, account, _) = World::with_invoice();
        (0..30).for_each(|_| _ = world.sap(|sap| sap.invoice(account, "100")).unwrap());
        (world.config.sap.page_size, world.config.delivery.batch_size) = (6, 6);
        world.fault(Fault::loader(effect.clone()).on("open_items").after(healthy).times(2));
        let first = world.attempt(Flags::default()).manifests;
        assert!(!world.sandbox().faults.fired().is_empty());
        world.mend();
        let stored = Run(first).stored() + world.run().stored();
        assert_eq!(stored, 33, "{effect:?} after {healthy}");
        world.assert_in_step();
    }
}

#[test]
fn a_refused_batch_is_halved_down_to_the_row_at_fault() {
    for status in [400, 413, 422] {
        let (world, items) = unsent_invoices(20);
        world.fault(Fault::loader(Effect::FailOnRow { id: items[13].to_string(), status }));
        let run = world.run();
        assert_eq!(run.counts("open_items"), "received 20, stored 19, rejected 1");
        assert_eq!(run["open_items"].reasons[0].keys, [items[13].to_string()]);
        assert!(item_batches(&world).len() <= 11);
    }
}

#[test]
fn a_rejected_row_is_tried_once_a_run_under_a_new_key_long_after_its_window() {
    let (world, items) = unsent_invoices(2);
    world.fault(Fault::loader(Effect::RejectRow(items[0].to_string())));
    let since = world.run()["open_items"].reasons[0].since;
    world.pass_days(10);
    assert_eq!(world.run().counts("open_items"), "received 2, unchanged 1, rejected 1");
    let run = world.run();
    assert_eq!(
        (run.counts("open_items").as_str(), run["open_items"].reasons[0].since),
        ("carried 1, rejected 1", since)
    );
    world.mend();
    assert_eq!(world.run().counts("open_items"), "carried 1, stored 1");
    let keys: std::collections::HashSet<_> =
        item_batches(&world).into_iter().map(|batch| batch.key).collect();
    assert_eq!((keys.len(), item_batches(&world).len()), (4, 4));
    assert_eq!(world.run().counts("open_items"), "");
}

#[test]
fn children_are_held_until_their_rejected_parent_is_accepted() {
    let (world, account, item) = World::with_invoice();
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    world.fault(Fault::loader(Effect::RejectRow(account.partner.to_string())));
    let run = world.run();
    assert_eq!(
        [&run["contract_accounts"], &run["open_items"], &run["payments"]].map(|manifest| manifest.held),
        [1; 3]
    );
    world.mend();
    world.pass_days(10);
    assert_eq!(world.run().stored(), 4);
    world.assert_in_step();
}

#[test]
fn after_a_reply_that_does_not_add_up_a_row_goes_again_even_if_it_is_back_to_what_was_accepted() {
    let (mut world, items) = unsent_invoices(1);
    world.run();
    let payment = world.sap(|sap| sap.pay(items[0], "100")).unwrap();
    world.fault(Fault::loader(Effect::Miscount).once());
    assert!(world.fail().1.contains("does not account"));
    assert_eq!(world.row("open_items", items[0])["status"], "paid");

    world.sap(|sap| sap.return_debit(items[0], payment)).unwrap();
    world.config.reconcile_every_days = 1;
    assert_eq!(world.run().counts("open_items"), "received 1, stored 1");
    world.assert_in_step();
}

#[test]
fn a_failure_says_once_what_becomes_of_the_batch() {
    for (effect, fate) in [
        (Effect::Status(404), "The batch is kept"),
        (Effect::Status(500), "The batch is kept"),
        (Effect::LogonPage, "The batch was given up"),
    ] {
        let (world, _) = unsent_invoices(1);
        world.fault(Fault::loader(effect));
        let error = world.fail().1;
        assert!(error.contains(fate) && error.matches("next time").count() == 1, "{error}");
    }
}

#[test]
fn a_row_that_always_draws_a_500_is_rejected_after_two_failed_runs() {
    for count in [1, 20] {
        let (world, items) = unsent_invoices(count);
        world.fault(Fault::loader(Effect::FailOnRow { id: items[0].to_string(), status: 500 }));
        (0..2).for_each(|_| assert!(world.fail().1.contains("is kept")));
        let run = world.run();
        assert_eq!((run["open_items"].stored, run["open_items"].rejected), (count as u64 - 1, 1));
        assert_eq!(world.run()["open_items"].rejected, 1);
        world.mend();
        world.run();
        world.assert_in_step();
    }
}

#[test]
fn a_loader_that_answers_500_to_everything_has_no_row_blamed_for_it() {
    let (world, _) = unsent_invoices(8);
    world.fault(Fault::loader(Effect::Status(500)));
    for _ in 0..12 {
        assert!(world.fail().0.0.iter().all(|manifest| manifest.rejected == 0));
    }
    world.mend();
    assert_eq!(world.run()["open_items"].stored, 8);
    world.assert_in_step();
}

#[test]
fn rows_of_a_batch_whose_file_is_lost_are_sent_all_the_same() {
    let (mut world, _) = unsent_invoices(3);
    world.fault(Fault::loader(Effect::Status(503)));
    world.fail();
    world.mend();
    world.outbox = Default::default();
    assert_eq!(world.run()["open_items"].stored, 3);
    world.assert_in_step();
}

#[test]
fn a_step_that_is_made_again_after_it_gave_a_batch_up_fails_again() {
    let (world, _) = unsent_invoices(3);
    world.fault(Fault::loader(Effect::Miscount).on("open_items").once());
    let (host, request) = (world.host(), world.request(Default::default()));
    let [first, again] = [(); 2].map(|()| duebridge_collector::step(&host, &request, None));
    assert!(first.is_err() && again == first, "{first:?}, then {again:?}");
    duebridge_collector::fail(&host, &request, "given up");
    assert_eq!(world.run().counts("open_items"), "received 3, stored 3");
}
