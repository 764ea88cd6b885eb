use std::time::Duration;

use duebridge_engine::store::{Store, StoreError, WriteBatch};
use duebridge_storage::postgres::{Pool, PostgresStore};
use duebridge_storage::{open, open_read_only};
use duebridge_testkit::contract::{check_against_a_map, check_archive, check_lease_expiry, check_store};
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
    (2..6).for_each(|seed| check_against_a_map(&*storage.store, seed, 80));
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
        .batch_execute("UPDATE duebridge_store_format SET version = 3")
        .unwrap();
    for refusal in
        [PostgresStore::open(&url, "a").err(), open_read_only("absent".as_ref(), Some(&url), "a").err()]
    {
        assert!(matches!(refusal, Some(StoreError::Unreadable(text)) if text.contains("Upgrade Duebridge")));
    }
    assert_eq!(count(&url, "duebridge_store_format WHERE version = 3"), 1);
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

fn execute(url: &str, statements: &str) -> Result<(), postgres::Error> {
    Pool::connect(url, 1).unwrap().get().unwrap().batch_execute(statements)
}

/// The tables of 0.1.0, with the records `00001` to `30000` in two spaces of the namespaces `a` and `ab`.
fn format_1_database() -> String {
    let url = test_database();
    let tables = r"
        CREATE TABLE duebridge_store_format (version integer NOT NULL);
        CREATE TABLE duebridge_records (key bytea PRIMARY KEY, value bytea NOT NULL);
        CREATE TABLE duebridge_leases (name bytea PRIMARY KEY, holder text NOT NULL, expires timestamptz NOT NULL);
        INSERT INTO duebridge_store_format VALUES (1);
        INSERT INTO duebridge_records
        SELECT namespace::bytea || '\x00' || space::bytea || '\x00' || to_char(n, 'FM00000')::bytea, (namespace || n)::bytea
        FROM unnest('{a,ab}'::text[]) namespace, unnest('{items,items/more}'::text[]) space, generate_series(1, 30000) n";
    execute(&url, tables).unwrap();
    url
}

fn assert_whole(store: &dyn Store, namespace: &str) {
    let expected: Vec<_> =
        (1..=30_000).map(|n| (format!("{n:05}"), format!("{namespace}{n}").into_bytes())).collect();
    for space in ["items", "items/more"] {
        assert!(store.scan(space, "", None, usize::MAX).unwrap() == expected);
        assert_eq!(store.get(space, "00007").unwrap().as_ref(), Some(&expected[6].1));
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn each_namespace_of_format_1_is_packed_when_it_is_opened_and_can_be_read_all_along() {
    let url = &format_1_database();
    let reader = |namespace| open_read_only("absent".as_ref(), Some(url), namespace).unwrap().store;
    assert_whole(&*reader("a"), "a");
    assert_eq!(count(url, "duebridge_store_format WHERE version = 1"), 1);

    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_whole(&PostgresStore::open(url, "a").unwrap(), "a"));
        }
    });
    assert_eq!(count(url, "duebridge_records_format_1"), 60_000);
    assert!(
        execute(url, "SELECT key, value FROM duebridge_records").is_err(),
        "0.1.0 must fail, and not find nothing"
    );

    let early_reader = reader("ab");
    assert_whole(&*early_reader, "ab");
    PostgresStore::open(url, "ab").unwrap();
    assert_whole(&*early_reader, "ab");
    assert!(count(url, "duebridge_records_format_1") == 0 && count(url, "duebridge_records") < 300);
    execute(url, "DROP TABLE duebridge_records_format_1").unwrap();
    assert_whole(&PostgresStore::open(url, "a").unwrap(), "a");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_migration_that_breaks_off_goes_on_at_the_next_start() {
    let url = &format_1_database();
    PostgresStore::open(url, "other").unwrap();
    execute(
        url,
        "ALTER TABLE duebridge_records ADD CONSTRAINT full_disk CHECK (position('more' IN key) = 0)",
    )
    .unwrap();
    assert!(PostgresStore::open(url, "a").is_err() && count(url, "duebridge_records") > 9);
    assert_whole(&*open_read_only("absent".as_ref(), Some(url), "a").unwrap().store, "a");
    execute(url, "ALTER TABLE duebridge_records DROP CONSTRAINT full_disk").unwrap();
    assert_whole(&PostgresStore::open(url, "a").unwrap(), "a");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn processes_that_write_to_the_same_blocks_lose_nothing() {
    let url = &test_database();
    let key = |writer: u8, number: u8| format!("{number:03}/{writer}");
    std::thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                let store = PostgresStore::open(url, "a").unwrap();
                (0..40).for_each(|number| put(&store, &key(writer, number), &[writer; 700]).unwrap());
                for number in 0..30 {
                    assert!(store.swap("items", &key(writer, number), Some(&[writer; 700]), None).unwrap());
                }
            });
        }
    });
    let left = (30..40).flat_map(|number| (0..4).map(move |writer| (key(writer, number), vec![writer; 700])));
    assert!(
        PostgresStore::open(url, "a").unwrap().scan("items", "", None, 999).unwrap().into_iter().eq(left)
    );
}
