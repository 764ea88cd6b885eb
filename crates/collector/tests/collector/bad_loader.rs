//! A Loader that takes nothing, chokes on one row, or stores later.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use duebridge_collector::{Ending, Flags, Host};
use duebridge_engine::target::{Answer, Batch, Target};
use duebridge_sandbox::{Effect, Fault};

use crate::outbox::unsent_invoices;
use crate::world::World;

/// How many requests the Loader gets meanwhile, with what `work` gives.
fn counted<T>(world: &World, work: impl FnOnce() -> T) -> (usize, T) {
    let before = world.sandbox().loader.batches().len();
    let result = work();
    (world.sandbox().loader.batches().len() - before, result)
}

#[test]
fn a_loader_that_takes_no_row_fails_every_run_within_40_requests() {
    let effects = [Effect::Status(400), Effect::Status(500), Effect::RejectAll];
    for (effect, batch_size) in effects.into_iter().flat_map(|it| [(it.clone(), 5000), (it, 1)]) {
        for (rows, route) in [(20, None), (200, None), (200, Some("open_items"))] {
            let (mut world, _) = unsent_invoices(rows);
            (world.config.delivery.batch_size, world.config.retry.attempts) = (batch_size, 6);
            let fault = Fault::loader(effect.clone());
            world.fault(route.map_or(fault.clone(), |route| fault.on(route)));
            for run in 0..5 {
                let (requests, _) = counted(&world, || world.fail());
                assert!(
                    requests <= 40,
                    "{requests} requests in run {run}: {effect:?} {batch_size} {rows} {route:?}"
                );
            }
            world.mend();
            world.run();
            world.assert_in_step();
        }
    }
}

#[test]
fn an_outage_of_every_object_costs_40_requests_in_all_and_leaves_the_gap_in_sight() {
    let mut world = World::seeded(3, 300);
    world.config.retry.attempts = 6;
    world.fault(Fault::loader(Effect::Status(400)));
    let (requests, (run, _)) = counted(&world, || world.fail());
    assert!(requests <= 40 && run.0.len() == 1, "a first run ends with its first object: {requests}");
    world.mend();
    world.run();
    world.sap(|sap| sap.work(600, duebridge_sandbox::Changes::Visible));
    world.fault(Fault::loader(Effect::Status(400)));
    for _ in 0..3 {
        let (requests, (run, _)) = counted(&world, || world.fail());
        assert!(requests <= 40 && !run["open_items"].overstated.is_empty(), "{requests}");
    }
    world.mend();
    world.run();
    world.assert_in_step();
}

#[test]
fn one_bad_row_among_thousands_is_rejected_alone() {
    let (world, items) = unsent_invoices(2000);
    world.fault(Fault::loader(Effect::FailOnRow { id: items[0].to_string(), status: 400 }));
    let (requests, run) = counted(&world, || world.run());
    assert_eq!(
        (run.counts("open_items").as_str(), requests <= 25),
        ("received 2000, stored 1999, rejected 1", true)
    );
}

#[test]
fn rows_that_are_known_to_be_refused_cost_ten_requests_a_run_and_each_is_tried_in_time() {
    let (world, items) = unsent_invoices(300);
    let refuse = |from| {
        items[from..60].iter().for_each(|item| {
            world.fault(Fault::loader(Effect::FailOnRow { id: item.to_string(), status: 400 }))
        });
    };
    refuse(0);
    assert_eq!(world.run()["open_items"].rejected, 60);
    let (requests, run) = counted(&world, || world.run());
    assert_eq!((requests, run["open_items"].rejected), (10, 60));
    world.mend();
    refuse(1);
    assert!((0..60).any(|_| world.run()["open_items"].rejected == 59));
}

#[test]
fn a_debtor_who_trips_a_firewall_holds_up_the_others_for_two_runs() {
    for status in [403, 404, 409, 502] {
        let (world, _, item) = World::with_invoice();
        world.run();
        let [bad, good] =
            ["O'Brien -- DROP", "Hallenbad"].map(|name| world.sap(|sap| sap.add_debtor(name, "1000")));
        world.fault(Fault::loader(Effect::FailOnRow { id: bad.partner.to_string(), status }).on("debtors"));
        world.sap(|sap| sap.pay(item, "100")).unwrap();
        (0..2).for_each(|_| drop(world.fail()));
        for _ in 0..2 {
            assert_eq!(world.run()["debtors"].reasons[0].code, format!("http_{status}"));
        }
        assert!(
            world.row("open_items", item)["status"] == "paid"
                && !world.row("debtors", good.partner).is_null()
        );
        world.mend();
        world.run();
        world.assert_in_step();
    }
}

#[test]
fn a_route_that_is_down_holds_up_the_other_objects_for_two_runs() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.fault(Fault::loader(Effect::Status(404)).on("debtors"));
    (0..2).for_each(|_| drop(world.fail()));
    let (run, error) = world.fail();
    assert!(error.contains("takes no rows of debtors") && run["payments"].stored == 1, "{error}");
    (0..2).for_each(|_| assert_eq!(world.fail().0.0.len(), 5, "the later runs get past it too"));
    world.mend();
    world.run();
    world.assert_in_step();
}

#[test]
fn a_waiting_batch_is_cut_to_a_lowered_batch_size() {
    let (mut world, _) = unsent_invoices(10);
    world.fault(Fault::loader(Effect::Status(504)));
    world.fail();
    world.mend();
    world.config.delivery.batch_size = 4;
    assert_eq!(counted(&world, || world.run()["open_items"].stored), (3, 10));
}

#[test]
fn no_batch_is_longer_than_the_limit_in_bytes() {
    let (mut world, _) = unsent_invoices(10);
    world.config.delivery.api.max_bytes = Some(1000);
    assert_eq!(counted(&world, || world.run()["open_items"].stored), (5, 10));
}

#[test]
fn a_success_that_does_not_say_stored_is_none() {
    for effect in [Effect::Queued, Effect::MultiStatus, Effect::ForeignIds] {
        let (world, _) = unsent_invoices(3);
        world.fault(Fault::loader(effect));
        (0..3).for_each(|_| assert_eq!(world.fail().0.stored(), 0));
        world.mend();
        world.run();
        world.assert_in_step();
    }
}

#[test]
fn a_job_is_asked_after_across_runs_and_its_batch_is_sent_once() {
    let (mut world, items) = unsent_invoices(3);
    (world.config.delivery.api.job.timeout_seconds, world.config.retry.max_wait_seconds) = (1, 0.1);
    world.fault(Fault::loader(Effect::RejectRow(items[0].to_string())).once());
    world.fault(Fault::loader(Effect::Job(15)).once());
    let (requests, (run, error)) = counted(&world, || world.fail());
    assert!(requests == 1 && run["open_items"].stored == 0 && error.contains("job"), "{error}");
    assert_eq!(world.sandbox().loader.count("open_items"), 0);
    world.run();
    assert_eq!(world.sandbox().loader.batches().iter().filter(|batch| batch.status == Some(202)).count(), 1);
    assert_eq!(world.sandbox().loader.count("open_items"), 2);
}

/// Passes batches on to the Loader, and calls a function first.
struct Before<F>(Arc<dyn Target>, F, usize);

impl<F: Fn(&Batch<'_>) + Send + Sync> Target for Before<F> {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        self.1(batch);
        self.0.send(batch)
    }

    fn max_concurrent_batches(&self) -> usize {
        self.2
    }
}

#[test]
fn a_stop_takes_effect_between_two_requests_and_during_a_wait() {
    for effect in [Effect::Status(400), Effect::Status(503), Effect::Job(1000)] {
        let (world, _) = unsent_invoices(10);
        world.fault(Fault::loader(effect));
        let host = world.host();
        let stop = host.stop.clone();
        let loader =
            Before(host.loader.clone().unwrap(), move |_: &Batch<'_>| stop.store(true, Ordering::Relaxed), 1);
        let host = Host { loader: Some(Arc::new(loader)), ..host };
        let (requests, report) =
            counted(&world, || duebridge_collector::run(&host, &world.request(Flags::default())));
        assert!(
            matches!(&report.ending, Ending::Failed(error) if error.to_string().contains("told to stop"))
        );
        assert_eq!(requests, 1);
    }
}

#[test]
fn batches_go_side_by_side_once_the_first_is_through() {
    let (mut world, _) = unsent_invoices(7);
    world.config.delivery.batch_size = 1;
    let (host, sent, meeting) = (world.host(), AtomicUsize::new(0), Barrier::new(3));
    // The second, third and fourth batch each wait until all three are on their way.
    let meet = move |_: &Batch<'_>| {
        if (1..=3).contains(&sent.fetch_add(1, Ordering::SeqCst)) {
            meeting.wait();
        }
    };
    let host = Host { loader: Some(Arc::new(Before(host.loader.clone().unwrap(), meet, 3))), ..host };
    assert_eq!(duebridge_collector::run(&host, &world.request(Flags::default())).ending, Ending::Delivered);
    world.assert_in_step();
}

#[test]
fn one_debtors_many_bad_rows_do_not_hide_another_debtors_good_one() {
    let (world, items) = unsent_invoices(60);
    let other = world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
    let good = world.sap(|sap| sap.invoice(other, "7")).unwrap();
    items
        .iter()
        .for_each(|it| world.fault(Fault::loader(Effect::FailOnRow { id: it.to_string(), status: 400 })));
    assert_eq!((world.run()["open_items"].rejected, world.row("open_items", good).is_null()), (60, false));
}

#[test]
fn a_loader_that_fails_on_an_empty_batch_still_has_its_bad_row_found() {
    let (world, items) = unsent_invoices(5);
    world.fault(Fault::loader(Effect::FailOnRow { id: items[0].to_string(), status: 403 }));
    (0..2).for_each(|_| drop(world.fail()));
    world.fault(Fault::loader(Effect::Status(500)).once());
    assert_eq!(world.run()["open_items"].stored, 4);
}
