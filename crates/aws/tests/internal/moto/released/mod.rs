//! What a release left in a stack's table and bucket, and the events that it sent, still work.
//!
//! A run can outlive a deployment, and so can the definition of the state machine that it started under. So
//! the recording is of a stack in the middle of a run.

#[path = "../../../../../duebridge/tests/cli/releases.rs"]
mod releases;
mod snapshot;

use std::path::Path;
use std::time::Duration;

use duebridge_collector::operator::{self, Response};
use duebridge_control_api::Manifest;
use duebridge_engine::store::{Archive, Lease, Store, StoreError, WriteBatch};
use duebridge_sandbox::{Server, Utility};
use serde_json::{Value, json};

use super::stack::Stack;
use crate::tests::clock;
use crate::wire::{Command, Crash, Event, Refusal, Request, VERSION};

const HOUR: Duration = Duration::from_secs(3600);
const EVENTS: &str = "aws/events.json";

/// A stack after its first run, and a payment in SAP that only a reconciliation finds.
fn after_the_first_run() -> (Stack, Server) {
    let mut utility = Utility::empty(jiff::civil::date(2026, 3, 2));
    let account = utility.add_debtor("Stadtbad GmbH", "1000");
    let items = ["100", "240"].map(|amount| utility.invoice(account, amount).unwrap());
    utility.pay(items[0], "30").and_then(|_| utility.issue_plan(&items[1..], 3)).unwrap();
    let (stack, sandbox) = Stack::deploy(utility);
    let run = stack.run(&start("first", json!({})));
    assert_eq!(run["next"], "done", "{:?}", manifests(&stack, &run).pop());
    sandbox.lock().utility.pay(items[0], "70").unwrap();
    (stack, sandbox)
}

fn start(name: &str, input: Value) -> Value {
    let execution = format!("arn:aws:states:eu-central-1:111122223333:execution:stack:{name}");
    json!(Event::Start { input, execution, at: jiff::Timestamp::now() })
}

/// In format 1 it is three chunks, which are zeros but for their first bytes.
fn large_value() -> Vec<u8> {
    let mut value = vec![0; 700_004];
    for (start, mark) in [(0, b"one"), (350_000, b"two"), (700_000, b"end")] {
        value[start..][..mark.len()].copy_from_slice(mark);
    }
    value
}

fn put(store: &dyn Store, lease: &Lease, value: &[u8]) -> Result<(), StoreError> {
    let mut changes = WriteBatch::default();
    changes.then("test").put("large", value);
    store.write(Some(lease), &changes)
}

fn lease(holder: &str) -> Lease {
    Lease { name: "test".into(), holder: holder.into() }
}

/// One of each, in an order in which all succeed.
fn commands(run_id: &str, debtor: &str) -> Vec<Command> {
    let requests = [
        json!({"command": "check"}),
        json!({"command": "preview", "flags": {"reconcile": true}}),
        json!({"command": "status"}),
        json!({"command": "status", "object": "debtors", "id": debtor}),
        json!({"command": "rejects"}),
        json!({"command": "resend", "object": "debtors", "id": debtor}),
        json!({"command": "refresh", "debtor": debtor}),
        json!({"command": "erase", "debtor": debtor}),
    ];
    let perform = |request| Command::Perform(serde_json::from_value::<operator::Request>(request).unwrap());
    let own = [Command::StateMachine, Command::Manifests { run_id: run_id.to_owned() }];
    own.into_iter().chain(requests.map(perform)).collect()
}

#[test]
#[ignore = "run by cargo xtask record"]
fn record_this_release() {
    let (stack, sandbox) = after_the_first_run();
    let has_scratch_pages = || !stack.archive().list("scratch/", None, 1).unwrap().is_empty();
    let run = stack.run_until(&start("second", json!({"reconcile": true})), has_scratch_pages);
    assert_eq!(run["next"], "transform");

    // What no small run makes: a large value, and the loose chunks of a write that failed.
    let store = stack.store(clock());
    assert!(store.acquire(&lease("first"), HOUR).unwrap());
    put(&store, &lease("first"), &large_value()).unwrap();
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(9000).collect();
    put(&store, &lease("gone"), &noise).unwrap_err();
    snapshot::save(&stack, &sandbox, &releases::to_record("aws"));

    let step = json!(Event::Step(serde_json::from_value(run.clone()).unwrap()));
    let crash = Crash { error: Some("Sandbox.Timedout".into()), cause: Some("Task timed out".into()) };
    let crashed = Event::Crashed { run: serde_json::from_value(run.clone()).unwrap(), crash };
    let flags =
        json!({"since": "2026-03-01", "moved": "keep", "reconcile": true, "allow_mass_removal": true});
    let start = start("third", flags);
    assert_eq!([&stack.run(&step)["next"], &stack.run(&start)["next"]], ["done", "done"]);

    let debtor = sandbox.lock().loader.rows("debtors").into_keys().next().unwrap();
    let exchange = |command| {
        let event =
            json!(Event::Operator(Request { version: VERSION, command: json!(command), resume: None }));
        json!({"event": event, "answer": stack.invoke("operator", &event)})
    };
    let operator: Vec<_> =
        commands(run["run_id"].as_str().unwrap(), &debtor).into_iter().map(exchange).collect();
    let events = json!({"step": step, "crashed": crashed, "start": start, "operator": operator});
    std::fs::write(releases::to_record(EVENTS), format!("{events:#}\n")).unwrap();
}

/// The recorded stack and events, with SAP and the Loader as they were then.
fn restored(release: &Path) -> (Stack, Server, Value) {
    let (_, sandbox) = after_the_first_run();
    let stack = snapshot::restore(&release.join("aws"), &sandbox);
    (stack, sandbox, serde_json::from_slice(&std::fs::read(release.join(EVENTS)).unwrap()).unwrap())
}

fn manifests(stack: &Stack, run: &Value) -> Vec<Manifest> {
    duebridge_collector::manifests(&stack.store(clock()), run["run_id"].as_str().unwrap()).unwrap()
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_run_begun_by_a_release_is_finished_and_the_next_sends_only_the_rows_that_have_new_fields() {
    for release in releases::all() {
        let (stack, sandbox, events) = restored(&release);
        let with_new_fields = if release.ends_with("0.1.0") { [0, 0, 2, 0, 1] } else { [0; 5] };
        for (event, stored) in [("step", [0, 0, 1, 1, 0]), ("start", with_new_fields)] {
            let run = stack.run(&events[event]);
            assert_eq!(run["next"], "done", "{run}");
            let manifests = manifests(&stack, &run);
            assert_eq!(manifests.iter().map(|manifest| manifest.stored).collect::<Vec<_>>(), stored);
            assert!(manifests[0].watermark_from.is_some());
        }
        sandbox.lock().diff(&[]).assert_empty();
        let is_unpacked = |item: &Value| item["pk"]["S"].as_str().unwrap().starts_with('r');
        assert!(!snapshot::items(&stack).iter().any(is_unpacked));
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_crash_of_an_old_run_is_reported() {
    for release in releases::all() {
        let (stack, _sandbox, events) = restored(&release);
        let run = stack.run(&events["crashed"]);
        assert_eq!(run["next"], "failed");
        let error = manifests(&stack, &run).pop().unwrap().error.unwrap();
        assert!(
            error.contains("`transform`") && error.contains("Sandbox.Timedout: Task timed out"),
            "{error}"
        );
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn an_old_command_line_is_answered_and_an_old_stack_understood() {
    for release in releases::all() {
        let (stack, _sandbox, events) = restored(&release);
        assert_eq!([&stack.run(&events["step"])["next"], &stack.run(&events["start"])["next"]], ["done"; 2]);
        let exchanges = events["operator"].as_array().unwrap();
        assert!(exchanges.len() >= 10);
        for exchange in exchanges {
            let (event, old) = (&exchange["event"], &exchange["answer"]);
            let new = stack.invoke("operator", event);
            assert!(new.get("Ok").is_some() && has_the_fields_of(&new, old), "{old}\nis now\n{new}");
            if event["operator"]["command"].get("perform").is_some() {
                serde_json::from_value::<Result<Response, Refusal>>(old.clone()).unwrap().unwrap();
            }
        }
    }
}

/// Whether whatever could read `old` finds all of it in `new`, with the same types.
fn has_the_fields_of(new: &Value, old: &Value) -> bool {
    match (old, new) {
        (Value::Null, _) => true,
        (Value::Object(old), _) => {
            // That one has always been null when no archived page holds the debtor.
            let fits = |name: &str, new, old| name == "archive_expires" || has_the_fields_of(new, old);
            old.iter().all(|(name, old)| new.get(name).is_some_and(|new| fits(name, new, old)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().all(|old| new.iter().any(|new| has_the_fields_of(new, old)))
        }
        _ => std::mem::discriminant(old) == std::mem::discriminant(new),
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn an_old_lease_holds_until_it_expires_and_old_chunks_are_read_replaced_and_swept() {
    for release in releases::all() {
        let (stack, _sandbox, _) = restored(&release);
        let clock = clock();
        let store = stack.store(clock.clone());
        assert!(store.get("test", "large").unwrap() == Some(large_value()));
        assert!(!store.acquire(&lease("second"), HOUR).unwrap());
        while !store.migrate(&lease("first")).unwrap() {}
        assert!(store.get("test", "large").unwrap() == Some(large_value()));
        put(&store, &lease("first"), b"small").unwrap();

        let leftovers = || {
            let items = snapshot::items(&stack);
            let partitions = items.iter().map(|item| item["pk"]["S"].as_str().unwrap());
            partitions.filter(|name| name.starts_with("chunk") || *name == "loose").count()
        };
        store.medium().sweep().unwrap();
        assert!(leftovers() > 1, "loose chunks and their listing stay for a day");
        clock.advance(25 * HOUR);
        store.medium().sweep().unwrap();
        assert_eq!(leftovers(), 0);
        assert!(store.acquire(&lease("second"), HOUR).unwrap());
    }
}
