//! Two attempts at one step of a run.

use std::sync::{Arc, Mutex};

use duebridge_clock::Clock;
use duebridge_collector::{Flags, Next, RunError};
use duebridge_engine::PipelineState;
use duebridge_engine::store::{Store, WriteBatch};

use crate::world::World;

#[test]
fn a_step_writes_nothing_once_it_has_been_made_again() {
    let (world, ..) = World::with_invoice();
    let (request, mut slow) = (world.request(Flags::default()), world.host());
    assert_ne!(duebridge_collector::step(&slow, &request, Some(slow.clock.now())), Ok(Next::Done));
    let state = |store: &dyn Store| format!("{:?}", PipelineState::load(store, "sap", "loader").unwrap());
    let after_the_retry = Arc::new(Mutex::new(None));
    let (retry, same_request, seen) = (world.host(), request.clone(), after_the_retry.clone());
    slow.progress = Some(Arc::new(move |_| {
        seen.lock().unwrap().get_or_insert_with(|| {
            assert_ne!(
                duebridge_collector::step(&retry, &same_request, Some(retry.clock.now())),
                Ok(Next::Done)
            );
            state(&*retry.store)
        });
    }));
    let refusal = duebridge_collector::step(&slow, &request, None).unwrap_err();
    assert!(matches!(&refusal, RunError::Unavailable(text) if text.contains("another writer")), "{refusal}");
    assert_eq!(after_the_retry.lock().unwrap().take(), Some(state(&*world.store)));

    assert_eq!(duebridge_collector::step(&world.host(), &request, None), Ok(Next::Done));
    world.assert_in_step();
}

#[test]
fn a_scan_finds_a_vanished_document_although_a_crash_has_kept_the_last_scans_keys() {
    let (world, _, item) = World::with_invoice();
    for _ in 0..2 {
        world.run();
        world.pass_days(1);
    }
    world.sap(|sap| sap.vanish(item.document)).unwrap();
    let seen = || world.store.scan("seen/item", "", None, 9).unwrap();
    let (mut kept, host, request) = (seen(), world.host(), world.request(Flags::default()));
    assert!(!kept.is_empty());
    while duebridge_collector::step(&host, &request, Some(world.clock.now())).unwrap() != Next::Done {
        if seen().is_empty() {
            let mut writes = WriteBatch::default();
            kept.drain(..).for_each(|(key, value)| writes.then("seen/item").put(&key, &value));
            world.store.write(None, &writes).unwrap();
        }
    }
    assert!(kept.is_empty() && world.row("open_items", item).is_null());
}
