use std::collections::BTreeMap;

use duebridge_engine::store::{Store, StoreError, WriteBatch};
use duebridge_storage::packed::{PackedStore, Packing};
use duebridge_testkit::contract::{check_against_a_map, check_store};

use crate::memory_medium::MemoryMedium;
use crate::{HOUR, lease, put};

type Changes = BTreeMap<String, Option<Vec<u8>>>;
type Records = BTreeMap<String, Vec<u8>>;

/// Values that do not compress. Every seventh is too large for a block.
fn noise(numbers: impl Iterator<Item = usize>, seed: u64) -> Changes {
    let mut random = fastrand::Rng::with_seed(seed);
    let record = |number| {
        let mut value = vec![0; if number % 7 == 0 { 1500 } else { 300 }];
        random.fill(&mut value);
        (format!("{number:06}"), Some(value))
    };
    numbers.map(record).collect()
}

fn deletes(numbers: impl Iterator<Item = usize>) -> Changes {
    numbers.map(|number| (format!("{number:06}"), None)).collect()
}

fn write(store: &dyn Store, space: &str, changes: &Changes) -> Result<(), StoreError> {
    let mut batch = WriteBatch::default();
    let group = batch.then(space);
    for (key, value) in changes {
        match value {
            Some(value) => group.put(key, value),
            None => group.delete(key),
        }
    }
    store.write(None, &batch)
}

fn scanned(store: &dyn Store, space: &str) -> Records {
    store.scan(space, "", None, usize::MAX).unwrap().into_iter().collect()
}

fn fetched(store: &dyn Store, keys: &[&str]) -> Records {
    let mut records = Records::new();
    store
        .get_many("items", keys, &mut |index, value| drop(records.insert(keys[index].into(), value.into())))
        .unwrap();
    records
}

fn after(before: &Changes, changes: &Changes) -> Records {
    let all: Changes =
        before.iter().chain(changes).map(|(key, value)| (key.clone(), value.clone())).collect();
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn assert_old_or_new(seen: &Records, old: &Changes, changes: &Changes) {
    let states = [after(old, &Changes::new()), after(old, changes)];
    for key in old.keys().chain(changes.keys()).chain(seen.keys()) {
        assert!(states.iter().any(|state| state.get(key) == seen.get(key)), "{key}");
    }
}

#[test]
fn it_keeps_the_contract() {
    for (shards, packing) in [(1, Packing::Quick), (1, Packing::Tight), (3, Packing::Tight)] {
        let store = MemoryMedium::new(shards, packing).store();
        check_store(&store);
        check_against_a_map(&store, 10 + u64::from(shards), 80);
    }
}

#[test]
fn a_crash_between_any_two_edits_leaves_each_record_old_or_new() {
    let old = noise((0..2000).step_by(5), 1);
    // A block that splits into hundreds, and hundreds that become empty.
    let into_one_block =
        noise(0..500, 2).into_iter().map(|(key, value)| (format!("001001/{key}"), value)).collect();
    for changes in [into_one_block, noise(1990..2500, 2), deletes(20..1990), deletes(0..2000)] {
        for edits in 0.. {
            let medium = MemoryMedium::new(2, Packing::Tight);
            let store = medium.store();
            write(&store, "items", &old).unwrap();
            medium.state().edits_until_crash = Some(edits);
            let finished = write(&store, "items", &changes).is_ok();
            medium.state().edits_until_crash = None;
            assert_old_or_new(&scanned(&store, "items"), &old, &changes);

            write(&store, "items", &changes).unwrap();
            let records = scanned(&store, "items");
            assert!(records == after(&old, &changes));
            write(&store, "items", &records.into_keys().map(|key| (key, None)).collect()).unwrap();
            let state = medium.state();
            assert!(state.blocks.is_empty() && state.values.is_empty(), "something is left behind");
            if finished {
                assert!(edits > 1);
                break;
            }
        }
    }
}

/// Calls `work` once for each of its reads, and has another process write the changes in the middle of that read.
fn with_a_write_in_each_read(old: &Changes, changes: &Changes, work: impl Fn(&PackedStore<MemoryMedium>)) {
    for reads in 0.. {
        let medium = MemoryMedium::new(1, Packing::Tight);
        let (other, changes) = (medium.store(), changes.clone());
        write(&other, "items", old).unwrap();
        medium.state().interference =
            Some((reads, Box::new(move || write(&other, "items", &changes).unwrap())));
        work(&medium.store());
        if medium.state().interference.take().is_some() {
            return assert!(reads > 3);
        }
    }
}

#[test]
fn a_reader_misses_nothing_while_blocks_split_or_go_and_large_values_change() {
    let old = noise((0..60).step_by(3), 1);
    let keys: Vec<&str> = old.keys().map(String::as_str).collect();
    for changes in [noise(0..70, 2), deletes(10..40), deletes(0..60)] {
        with_a_write_in_each_read(&old, &changes, |store| {
            assert_old_or_new(&scanned(store, "items"), &old, &changes)
        });
        let of_old_keys = changes.clone().into_iter().filter(|(key, _)| old.contains_key(key)).collect();
        with_a_write_in_each_read(&old, &changes, |store| {
            assert_old_or_new(&fetched(store, &keys), &old, &of_old_keys)
        });
    }
}

#[test]
fn a_writer_loses_nothing_of_one_that_comes_between_its_read_and_its_commit() {
    let old = noise((0..90).step_by(3), 1);
    let own: Changes = noise((1..90).step_by(6), 2).into_iter().chain(deletes((30..60).step_by(3))).collect();
    for others in [noise((2..90).step_by(3), 3), deletes((0..75).step_by(3))] {
        with_a_write_in_each_read(&old, &others, |store| {
            write(store, "items", &own).unwrap();
            let both = old.clone().into_iter().chain(own.clone()).collect();
            if store.medium().state().interference.is_none() {
                assert!(scanned(store, "items") == after(&both, &others));
            }
        });
    }
}

#[test]
fn tight_blocks_are_well_filled_kilobytes_and_one_change_writes_one_of_them() {
    let medium = MemoryMedium::new(4, Packing::Tight);
    let (store, mut random) = (medium.store(), fastrand::Rng::with_seed(1));
    let mut row = |number: usize| {
        let json =
            format!(r#"{{"id":"{number}-0-1","status":"open","open_amount":"{}.00"}}"#, random.u32(100..999));
        (format!("{number:06}"), Some(json.into_bytes()))
    };
    for start in (100_000..110_000).step_by(1000) {
        write(&store, "items", &(start..start + 1000).map(&mut row).collect()).unwrap();
    }
    let sizes: Vec<_> =
        medium.state().blocks.iter().map(|(at, it)| at.0.len() + at.2.len() + it.data.len()).collect();
    assert!(sizes.iter().all(|size| *size <= 1000) && sizes.iter().sum::<usize>() > 850 * sizes.len());

    put(&store, "105000x", &noise(0..1, 1)["000000"].clone().unwrap()).unwrap();
    let changes: Vec<Changes> = (100_000..110_000).step_by(250).map(|number| [row(number)].into()).collect();
    for (repeat, most) in [("new values", changes.len() + 2), ("the same values", 0)] {
        medium.state().written = 0;
        changes.iter().for_each(|change| write(&store, "items", change).unwrap());
        assert!(medium.state().written <= most, "{repeat}");
    }
}

#[test]
fn a_damaged_block_or_value_is_unreadable() {
    for in_block in [true, false] {
        let medium = MemoryMedium::new(1, Packing::Tight);
        write(&medium.store(), "items", &noise(0..1, 1)).unwrap();
        match in_block {
            true => medium.state().blocks.values_mut().for_each(|block| block.data[9] ^= 1),
            false => medium.state().values.values_mut().for_each(|value| value[9] ^= 1),
        }
        assert!(matches!(medium.store().get("items", "000000"), Err(StoreError::Unreadable(_))));
    }
}

fn format_1_medium() -> (MemoryMedium, Records) {
    let (medium, old) = (MemoryMedium::new(2, Packing::Tight), noise(900..1050, 1));
    ["items", "ledger"].iter().for_each(|space| write(&*medium.plain, space, &old).unwrap());
    assert!(medium.plain.acquire(&lease("a"), HOUR).unwrap());
    (medium, after(&old, &Changes::new()))
}

fn migrate(medium: &MemoryMedium) -> Result<(), StoreError> {
    let store = medium.store_with_format_1();
    while !store.migrate(&lease("a"))? {}
    Ok(())
}

#[test]
fn a_migration_may_crash_after_any_edit_and_its_records_can_be_read_throughout() {
    for edits in 0.. {
        let (medium, records) = format_1_medium();
        let reader = medium.store_with_format_1();
        medium.state().edits_until_crash = Some(edits);
        let finished = migrate(&medium).is_ok();
        medium.state().edits_until_crash = None;
        assert!(scanned(&reader, "items") == records && scanned(&reader, "ledger") == records);
        // A write is refused, or else it lasts.
        let is_written = put(&reader, "000901", b"new").is_ok();

        migrate(&medium).unwrap();
        assert_eq!(reader.get("items", "000901").unwrap().unwrap() == b"new", is_written);
        assert!(scanned(&reader, "ledger") == records && medium.plain.spaces().is_empty());
        if finished {
            return assert!(edits > 9 && is_written);
        }
    }
}

#[test]
fn a_reader_of_old_records_notices_that_they_were_deleted_under_it() {
    let (medium, records) = format_1_medium();
    let other = medium.clone();
    medium.state().interference = Some((0, Box::new(move || migrate(&other).unwrap())));
    assert!(scanned(&medium.store_with_format_1(), "items") == records);
}

#[test]
fn a_migration_without_the_lease_changes_nothing() {
    let (medium, _) = format_1_medium();
    assert!(matches!(medium.store_with_format_1().migrate(&lease("b")), Err(StoreError::LeaseLost(_))));
    assert_eq!(medium.state().written, 0);
}
