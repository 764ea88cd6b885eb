use std::path::Path;
use std::thread;

use duebridge_control::{App, Settings};
use duebridge_storage::postgres::Pool;
use serde_json::json;

use crate::world::{HANDLER, World, description, manifest, merged};

on_both_databases!(a_newer_format_is_refused_untouched, a_refused_write_spoils_none_that_came_with_it);

pub fn execute(world: &World, statement: &str) {
    match &world.database {
        Some(url) => Pool::connect(url, 1).unwrap().get().unwrap().batch_execute(statement).unwrap(),
        None => rusqlite::Connection::open(world.folder.path().join("control.sqlite"))
            .unwrap()
            .execute_batch(statement)
            .unwrap(),
    }
}

fn a_newer_format_is_refused_untouched(world: World) {
    execute(&world, "UPDATE control_meta SET value = '999' WHERE name = 'format'");
    for _ in 0..2 {
        assert!(App::open(world.settings()).err().unwrap().to_string().contains("has format 999"));
    }
}

fn a_refused_write_spoils_none_that_came_with_it(world: World) {
    world.deploy(json!({}));
    let (employee, collector) = (&world.employee, &world.collector);
    thread::scope(|scope| {
        for writer in 0..8 {
            scope.spawn(move || {
                for index in 0..10 {
                    collector.report(&merged(
                        manifest(3, "debtors", "running"),
                        json!({"run_id": format!("{writer}-{index}")}),
                    ));
                    employee.post("/api/data-handlers", &description()).expect(409);
                }
            });
        }
    });
    assert_eq!(world.list("runs").len(), 80);

    // The manifest is written before the event that fails, and must go with it.
    execute(&world, "ALTER TABLE control_events RENAME TO moved");
    assert_eq!(
        collector.post("/api/data-handler-runs", &manifest(4, "debtors", "failed")).expect(503)["code"],
        "unavailable"
    );
    execute(&world, "ALTER TABLE moved RENAME TO control_events");
    assert_eq!((world.list("runs").len(), &employee.get(HANDLER).body["status"]), (80, &json!("active")));
}

fn opens_from_many_threads(database: Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let open = || {
        let app = App::open(Settings { database: database.clone(), ..Settings::new(folder.path()) })?;
        app.variants
            .get(&duebridge_control::Actor::operator(), "s4-fica", None)
            .map(|variant| variant.versions)
    };
    let seen = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(open)).map(|opened| opened.join().unwrap().unwrap())
    });
    assert!(seen.iter().all(|versions| versions.len() == 1 && *versions == seen[0]));
}

#[test]
fn servers_that_start_together_share_one_new_sqlite_file() {
    opens_from_many_threads(None);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn servers_that_start_together_share_one_new_postgres_database() {
    opens_from_many_threads(Some(duebridge_testkit::test_database()));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn servers_share_a_postgres_database_through_pgbouncer() {
    opens_from_many_threads(Some(duebridge_testkit::pooled_test_database()));
}

#[test]
fn no_file_holds_a_token() {
    let world = World::new(None);
    let secret = world.employee.token.rsplit('_').next().unwrap();
    for file in std::fs::read_dir(world.folder.path()).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(secret));
    }
}

#[test]
fn the_checked_in_openapi_document_is_the_served_one() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/control-plane.openapi.json");
    let served = World::new(None).employee.get("/api/openapi.json").text;
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&file, &served).unwrap();
    }
    let checked_in = std::fs::read_to_string(file).unwrap();
    assert!(
        checked_in == served,
        "the API has changed; if that is meant, run this test with UPDATE_SNAPSHOTS=1"
    );
}
