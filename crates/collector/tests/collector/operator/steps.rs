//! A command that has no time for more than one chunk in each step ends as it does in one go.

use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_collector::operator::{Continuation, Dependencies, Request, Response, perform_step};
use duebridge_collector::{Ending, Flags, RunError};
use duebridge_engine::store::{MemoryStore, Store};
use duebridge_sandbox::Changes;
use serde_json::{Value, json};

use super::{NoSecrets, about};
use crate::world::World;

struct Steps<'a> {
    world: &'a World,
    request: Request,
    scratch: Arc<dyn Store>,
    continuation: Value,
}

impl<'a> Steps<'a> {
    fn new(world: &'a World, request: &Value) -> Self {
        let request = serde_json::from_value(request.clone()).unwrap();
        Self { world, request, scratch: Arc::new(MemoryStore::new()), continuation: json!({}) }
    }

    fn step(&mut self) -> Result<Option<Response>, RunError> {
        let (scratch, deadline) = (Some(self.scratch.clone()), Some(self.world.clock.now()));
        let dependencies =
            Dependencies { secrets: &NoSecrets, loader: &|_, _| unreachable!(), scratch, deadline };
        let mut continuation: Continuation = serde_json::from_value(self.continuation.take()).unwrap();
        let outcome = perform_step(&self.world.host(), &self.request, &dependencies, &mut continuation);
        self.continuation = json!(continuation);
        outcome
    }

    /// The result as `--json` shows it, and the number of steps.
    fn finish(mut self) -> (Value, usize) {
        let (steps, response) = (1..1000).find_map(|steps| Some((steps, self.step().unwrap()?))).unwrap();
        (json!(response).as_object().unwrap().values().next().unwrap().clone(), steps)
    }
}

/// The batches are so small that the journal is longer than one chunk of a search.
fn after_a_day() -> (World, String) {
    let mut world = World::seeded(3, 150);
    world.config.delivery.batch_size = 2;
    world.run();
    world.advance(Changes::Visible);
    let items = world.sandbox().loader.rows("open_items");
    let debtor = items.values().next().unwrap()["debtor_id"].as_str().unwrap().to_owned();
    (world, debtor)
}

#[test]
fn each_long_command_gives_in_steps_what_it_gives_at_once() {
    let ((at_once, debtor), (in_steps, _)) = (after_a_day(), after_a_day());
    let requests = [
        json!({"command": "preview", "flags": {"reconcile": true}}),
        about("refresh", &debtor),
        json!({"command": "resend"}),
        about("erase", &debtor),
    ];
    for request in requests {
        let (result, steps) = Steps::new(&in_steps, &request).finish();
        assert_eq!(result, at_once.ask(request.clone()), "{request}");
        assert!(steps > 1, "{request}");
        for object in duebridge_sandbox::OBJECTS {
            assert_eq!(in_steps.sandbox().loader.rows(object), at_once.sandbox().loader.rows(object));
        }
    }
    let history = json!({"command": "history", "debtor": debtor});
    assert_eq!(
        super::give(&in_steps.host(), history.clone(), true),
        super::give(&at_once.host(), history, true)
    );
    assert_eq!(in_steps.run().stored(), at_once.run().stored());
}

#[test]
fn no_run_starts_between_two_steps_until_the_command_has_been_left_for_five_minutes() {
    let (world, debtor) = after_a_day();
    let mut steps = Steps::new(&world, &about("refresh", &debtor));
    assert!(steps.step().unwrap().is_none());
    assert_eq!(world.attempt(Flags::default()).ending, Ending::Failed(RunError::Busy));
    world.clock.advance(std::time::Duration::from_secs(5 * 60));
    world.run();
    world.assert_in_step();
    assert!(steps.step().unwrap_err().to_string().contains("give the command again"));
}

#[test]
fn a_preview_that_a_run_has_overtaken_gives_no_figures() {
    let (world, _) = after_a_day();
    let mut steps = Steps::new(&world, &json!({"command": "preview"}));
    assert!(steps.step().unwrap().is_none());
    world.run();
    assert!(steps.step().unwrap_err().to_string().contains("would not add up"));
}
