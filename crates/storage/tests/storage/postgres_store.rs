use std::time::Duration;

use duebridge_engine::store::{Store, StoreError, WriteBatch};
use duebridge_storage::postgres::{Pool, PostgresStore};
use duebridge_storage::{open, open_read_only};
use duebridge_testkit::contract::{check_archive, check_lease_expiry, check_store};
use duebridge_testkit::test_database;

use crate::{HOUR, lease, names_in, put};

fn count(url: &str, from: &str) -> i64 {
    Pool::connect(url, 1)
        .unwrap()
        .get()
        .unwrap()
        .query_one(&format!("SELECT count(*) FROM {from}"), &[])
        .unwrap()
        .get(0)
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn it_keeps_the_contract_with_the_outbox_in_the_database() {
    let folder = tempfile::tempdir().unwrap();
    let storage = open(folder.path(), Some(&test_database()), "handler").unwrap();
    check_store(&*storage.store);
    check_lease_expiry(&*storage.store, &std::thread::sleep);
    check_archive(&*storage.outbox);
    assert!(names_in(folder.path()).is_empty());
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn namespaces_that_start_at_once_share_the_tables_and_nothing_else() {
    let url = &test_database();
    std::thread::scope(|scope| {
        for namespace in ["", "a", "ab", "a/items", "ä", "items"] {
            scope.spawn(move || {
                let store = PostgresStore::open(url, namespace).unwrap();
                assert!(store.acquire(&lease(namespace), HOUR).unwrap());
                put(&store, "key", namespace.as_bytes()).unwrap();
                assert_eq!(store.scan("items", "", None, 9).unwrap(), [("key".into(), namespace.into())]);
            });
        }
    });
    assert_eq!((count(url, "duebridge_store_format"), count(url, "duebridge_records")), (1, 6));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_newer_format_is_refused() {
    let url = test_database();
    PostgresStore::open(&url, "a").unwrap();
    Pool::connect(&url, 1)
        .unwrap()
        .get()
        .unwrap()
        .batch_execute("UPDATE duebridge_store_format SET version = 2")
        .unwrap();
    for refusal in
        [PostgresStore::open(&url, "a").err(), open_read_only("absent".as_ref(), Some(&url), "a").err()]
    {
        assert!(matches!(refusal, Some(StoreError::Unreadable(text)) if text.contains("Upgrade Duebridge")));
    }
    assert_eq!(count(&url, "duebridge_store_format WHERE version = 2"), 1);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn reading_creates_no_table_and_changes_nothing() {
    let url = test_database();
    let reader = || open_read_only("absent".as_ref(), Some(&url), "a").unwrap().store;
    assert_eq!(reader().get("items", "key").unwrap(), None);
    assert_eq!(count(&url, "pg_tables WHERE tablename LIKE 'duebridge%'"), 0);
    put(&PostgresStore::open(&url, "a").unwrap(), "key", b"value").unwrap();
    assert!(put(&*reader(), "key", b"other").is_err());
    assert_eq!(reader().get("items", "key").unwrap().unwrap(), b"value");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_lost_connection_is_replaced_and_the_lease_outlives_it() {
    let url = test_database();
    let store = PostgresStore::open(&url, "a").unwrap();
    assert!(store.acquire(&lease("a"), HOUR).unwrap());
    for _ in 0..3 {
        put(&store, "key", b"value").unwrap();
        let others = "(SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() \
            AND application_name = 'duebridge' AND pid <> pg_backend_pid()) AS ended";
        assert!(count(&url, others) >= 1);
        assert_eq!(store.get("items", "key").unwrap().unwrap(), b"value");
        store.renew(&lease("a"), HOUR).unwrap();
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn nothing_lands_after_the_lease_was_taken_from_a_busy_writer() {
    let url = test_database();
    let (old, new) = (PostgresStore::open(&url, "a").unwrap(), PostgresStore::open(&url, "a").unwrap());
    for round in 0..10 {
        let (loser, winner) = (lease(&format!("loser {round}")), lease(&format!("winner {round}")));
        assert!(old.acquire(&loser, Duration::ZERO).unwrap());
        let (wrote, has_written) = std::sync::mpsc::channel();
        let at_takeover = std::thread::scope(|scope| {
            scope.spawn(|| {
                for count in 0_u32.. {
                    let mut changes = WriteBatch::default();
                    let group = changes.then("items");
                    (0..300).for_each(|key| group.put(&key.to_string(), &count.to_be_bytes()));
                    match old.write(Some(&loser), &changes) {
                        Err(StoreError::LeaseLost(_)) => break,
                        outcome => wrote.send(outcome).unwrap(),
                    }
                }
            });
            let first = has_written.recv().unwrap();
            assert!(new.acquire(&winner, Duration::ZERO).unwrap() && first.is_ok());
            new.get("items", "0").unwrap()
        });
        assert_eq!(new.get("items", "0").unwrap(), at_takeover);
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn it_keeps_the_contract_through_pgbouncer_with_an_old_kind_of_certificate() {
    let url = duebridge_testkit::pooled_test_database();
    for mode in ["prefer", "require"] {
        check_store(&PostgresStore::open(&format!("{url}?sslmode={mode}"), mode).unwrap());
    }
}
