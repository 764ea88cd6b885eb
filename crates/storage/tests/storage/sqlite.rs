use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use duebridge_engine::store::{Store, StoreError, WriteBatch};
use duebridge_storage::{SqliteStore, open_read_only};
use duebridge_testkit::contract::{check_against_a_map, check_store};
use rusqlite::Connection;
use tempfile::tempdir;

use crate::{HOUR, lease, names_in, put};

fn sql(folder: &Path) -> Connection {
    Connection::open(folder.join("state.sqlite")).unwrap()
}

fn write_all(
    store: &dyn Store,
    numbers: impl Iterator<Item = usize>,
    value: Option<&[u8]>,
) -> Result<(), StoreError> {
    let mut changes = WriteBatch::default();
    let group = changes.then("items");
    for key in numbers.map(|number| format!("{number:012}")) {
        match value {
            Some(value) => group.put(&key, value),
            None => group.delete(&key),
        }
    }
    store.write(None, &changes)
}

#[test]
fn it_keeps_the_contract() {
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(&folder.path().join("a folder?with#odd%41 names")).unwrap();
    check_store(&store);
    (2..8).for_each(|seed| check_against_a_map(&store, seed, 80));
}

#[test]
fn blocks_stay_well_filled_and_go_when_empty() {
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    let blocks = || -> u32 {
        sql(folder.path()).query_row("SELECT count(*) FROM blocks", [], |row| row.get(0)).unwrap()
    };
    for start in (0..4000).step_by(100) {
        write_all(&store, (start..start + 100).map(|number| number * 10), Some(&[1; 100])).unwrap();
    }
    assert!(blocks() <= 60, "a block has room for 70 of these records");
    for offset in 1..10 {
        write_all(&store, (offset * 41..40_000).step_by(350), Some(&[2; 100])).unwrap();
    }
    assert!(blocks() <= 140);
    write_all(&store, 0..40_000, None).unwrap();
    assert_eq!(blocks(), 0);
}

#[test]
fn writing_what_is_there_touches_no_page() {
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    let log_size = || folder.path().join("state.sqlite-wal").metadata().unwrap().len();
    write_all(&store, 0..500, Some(b"same")).unwrap();
    let before = log_size();
    write_all(&store, 0..500, Some(b"same")).unwrap();
    write_all(&store, 500..900, None).unwrap();
    assert_eq!(log_size(), before);
}

#[test]
fn a_newer_foreign_or_broken_file_is_refused_untouched() {
    type Spoil = fn(&Path);
    let cases: [(Spoil, &str); 3] = [
        (|folder| sql(folder).execute_batch("PRAGMA user_version = 3").unwrap(), "Upgrade Duebridge"),
        (|folder| sql(folder).execute_batch("PRAGMA application_id = 7").unwrap(), "another program's"),
        (|folder| std::fs::write(folder.join("state.sqlite"), [b'x'; 5000]).unwrap(), "Restore"),
    ];
    for (spoil, remedy) in cases {
        let folder = tempdir().unwrap();
        put(&SqliteStore::open(folder.path()).unwrap(), "key", b"value").unwrap();
        spoil(folder.path());
        let contents =
            || (names_in(folder.path()), std::fs::read(folder.path().join("state.sqlite")).unwrap());
        let before = contents();
        for refusal in
            [SqliteStore::open(folder.path()).err(), SqliteStore::open_read_only(folder.path()).err()]
        {
            assert!(
                matches!(&refusal, Some(StoreError::Unreadable(text)) if text.contains(remedy)),
                "{refusal:?}"
            );
        }
        assert!(contents() == before, "{remedy}");
    }
}

#[test]
fn a_damaged_block_is_unreadable_and_not_overwritten() {
    for damage in
        ["x''", "substr(data, 1, 20)", "CAST(replace(data, '100.00', '900.00') AS BLOB)", "'text'", "7"]
    {
        let folder = tempdir().unwrap();
        let store = SqliteStore::open(folder.path()).unwrap();
        put(&store, "key", b"an amount of 100.00").unwrap();
        sql(folder.path()).execute_batch(&format!("UPDATE blocks SET data = {damage}")).unwrap();
        let outcomes = [
            put(&store, "key", b"new").err(),
            store.get("items", "key").err(),
            store.scan("items", "", None, 9).err(),
        ];
        assert!(
            outcomes.iter().all(|outcome| matches!(outcome, Some(StoreError::Unreadable(_)))),
            "{damage}"
        );
    }
}

#[test]
fn reading_creates_nothing_and_sees_a_writer_that_starts_later() {
    let parent = tempdir().unwrap();
    let data = parent.path().join("data");
    let reader = open_read_only(&data, None, "").unwrap();
    assert_eq!(reader.store.get("items", "key").unwrap(), None);
    assert!(put(&*reader.store, "key", b"x").is_err() && reader.raw.put("raw/x", b"x").is_err());
    assert!(reader.store.acquire(&lease("a"), HOUR).is_err());
    assert!(!data.exists());

    put(&SqliteStore::open(&data).unwrap(), "key", b"value").unwrap();
    assert_eq!(reader.store.get("items", "key").unwrap().unwrap(), b"value");
    drop(reader);
    assert_eq!(names_in(&data), ["state.sqlite"]);
}

#[test]
fn a_write_protected_copy_can_be_read() {
    let folder = tempdir().unwrap();
    put(&SqliteStore::open(folder.path()).unwrap(), "key", b"value").unwrap();
    let allow = |mode| std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(mode)).unwrap();
    allow(0o500);
    let value = SqliteStore::open_read_only(folder.path()).and_then(|store| store.get("items", "key"));
    allow(0o700);
    assert_eq!(value.unwrap().unwrap(), b"value");
}

#[test]
fn of_several_first_starts_all_open_and_one_gets_the_lease() {
    let parent = tempdir().unwrap();
    let start = |holder| {
        let store = SqliteStore::open(&parent.path().join("data")).unwrap();
        (store.acquire(&lease(holder), HOUR).unwrap(), store)
    };
    let starts = std::thread::scope(|scope| {
        ["a", "b", "c", "d"]
            .map(|holder| scope.spawn(move || start(holder)))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(starts.iter().filter(|(won, _)| *won).count(), 1);
}

const CHILD_FOLDER: &str = "DUEBRIDGE_TEST_CHILD_FOLDER";

/// Runs the calling test again in a process of its own, after `setup` in its shell.
fn child(setup: &str, folder: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup} exec \"$@\""), "sh"]).arg(std::env::current_exe().unwrap());
    shell.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    shell.env(CHILD_FOLDER, folder).stdout(Stdio::null()).stderr(Stdio::piped());
    shell
}

#[test]
fn a_killed_writer_keeps_whole_writes_and_no_lease() {
    if let Some(folder) = std::env::var_os(CHILD_FOLDER) {
        let store = SqliteStore::open(folder.as_ref()).unwrap();
        assert!(store.acquire(&lease("child"), HOUR).unwrap());
        // It ends when it is killed, or when nobody reads what it prints.
        for round in 0_u64.. {
            write_all(&store, 0..2000, Some(&round.to_be_bytes())).unwrap();
            eprintln!("{round}");
        }
    }
    let folder = tempdir().unwrap();
    let mut writer = child("", folder.path()).spawn().unwrap();
    let mut rounds = BufReader::new(writer.stderr.take().unwrap()).lines();
    let acknowledged: u64 = rounds.nth(5).unwrap().unwrap().parse().unwrap();
    let assert_whole = |store: &SqliteStore| {
        let all = store.scan("items", "", None, 9999).unwrap();
        assert!(all.len() == 2000 && all.iter().all(|(_, round)| *round == all[0].1));
        assert!(all[0].1[..] >= acknowledged.to_be_bytes()[..]);
    };
    assert_whole(&SqliteStore::open_read_only(folder.path()).unwrap());
    assert!(!SqliteStore::open(folder.path()).unwrap().acquire(&lease("parent"), HOUR).unwrap());

    writer.kill().unwrap();
    writer.wait().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    assert!(store.acquire(&lease("parent"), HOUR).unwrap());
    assert_whole(&store);
}

#[test]
fn a_write_without_room_fails_whole_and_names_the_remedy() {
    if let Some(folder) = std::env::var_os(CHILD_FOLDER) {
        let storage = duebridge_storage::open(folder.as_ref(), None, "").unwrap();
        put(&*storage.store, "before", b"kept").unwrap();
        eprintln!("{}", write_all(&*storage.store, 0..500, Some(&[1; 10_000])).unwrap_err());
        eprintln!("{}", storage.raw.put("raw/page", &vec![1; 5_000_000]).unwrap_err());
        return put(&*storage.store, "after", b"fits").unwrap();
    }
    // A limit on file size stands in for a full disk, which only root could set up.
    let folder = tempdir().unwrap();
    let output = child("trap '' XFSZ; ulimit -f 2000;", folder.path()).output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && messages.contains("disk is full") && messages.contains("Free space"),
        "{messages}"
    );
    let kept = SqliteStore::open(folder.path()).unwrap().scan("items", "", None, 9).unwrap();
    assert_eq!(kept, [("after".into(), b"fits".into()), ("before".into(), b"kept".into())]);
    assert!(names_in(&folder.path().join("raw")).is_empty());
}
