//! Two attempts at one step of a run.

use std::sync::{Arc, Mutex};

use duebridge_collector::{Flags, Next, RunError};
use duebridge_engine::PipelineState;
use duebridge_engine::store::Store;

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
