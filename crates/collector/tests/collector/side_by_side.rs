//! Several requests to SAP at once.

use std::sync::Arc;

use duebridge_collector::Host;
use duebridge_http_client::{Request, Response, Transport, TransportError};
use duebridge_sandbox::{Changes, Effect, Fault, Login};
use duebridge_testkit::ManualThreads;

use crate::world::World;

fn utility(requests: usize) -> World {
    let mut world = World::seeded(5, 2500);
    (world.config.sap.page_size, world.config.sap.max_concurrent_requests) = (100, requests);
    world.config.retry.attempts = 6;
    world
}

fn early_pages(world: &World) -> usize {
    world.queries("BPItem", || drop(world.run())).iter().filter(|query| query.contains("$skip")).count()
}

#[test]
fn four_readers_give_the_batches_that_one_gives() {
    let [one, four] = [1, 4].map(|requests| {
        let world = utility(requests);
        let early = early_pages(&world);
        world.advance(Changes::All);
        world.run();
        world.assert_in_step();
        let rows = world.sandbox().loader.batches().iter().flat_map(|it| it.rows.clone()).collect::<Vec<_>>();
        (early, rows)
    });
    assert!(one.0 <= 1 && four.0 > 20, "{} and {} pages were asked for early", one.0, four.0);
    assert_eq!(one.1, four.1);
}

#[test]
fn no_row_is_lost_when_rows_leave_between_the_requests() {
    let world = utility(4);
    let mut documents: Vec<u64> = world.sap(|sap| sap.open_items().map(|item| item.document).collect());
    documents.dedup();
    let mut early_ones = documents.into_iter().take(60);
    world.sandbox().sap.before_request(move |sap, request| {
        if request.query.contains("skip") {
            early_ones.by_ref().take(5).for_each(|document| drop(sap.vanish(document)));
        }
    });
    world.run();
    let open: Vec<_> = world.sap(|sap| sap.open_items().collect());
    assert!(open.iter().all(|item| !world.row("open_items", item).is_null()));
}

#[test]
fn a_system_that_pushes_back_gets_one_request_at_a_time() {
    let world = utility(4);
    world.fault(Fault::sap(Effect::RetryAfter(1)).on("BPItem").after(2).times(1));
    world.fault(Fault::sap(Effect::RetryAfter(1)).on("BPItem").after(6).times(1));
    let host = Host { overlap: Some(Arc::new(ManualThreads::default())), ..world.host() };
    let run = || drop(duebridge_collector::run(&host, &world.request(Default::default())));
    let early = world.queries("BPItem", run).iter().filter(|query| query.contains("$skip")).count();
    assert!(early < 15, "{early} pages were asked for early");
    world.assert_in_step();
}

#[test]
fn a_wrong_password_is_not_tried_side_by_side() {
    let world = utility(16);
    world.sandbox().sap.options.login = Login::Basic;
    world.sandbox().sap.options.password_expired = true;
    world.fail();
    assert!(world.sandbox().sap.load.failed_logons <= 2);
}

#[test]
fn a_service_that_fails_on_skip_is_read_one_page_at_a_time() {
    struct FailsOnSkip(Arc<dyn Transport>);
    impl Transport for FailsOnSkip {
        fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
            match request.url.contains("skip=") {
                true => Ok(Response::new(500, Vec::new(), Vec::new())),
                false => self.0.call(request),
            }
        }
    }
    let mut world = utility(4);
    world.proxy = Some(|wire| Arc::new(FailsOnSkip(wire)));
    world.run();
    world.assert_in_step();
}
