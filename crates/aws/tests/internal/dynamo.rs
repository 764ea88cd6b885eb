use std::sync::Arc;
use std::time::Duration;

use duebridge_clock::ManualClock;
use duebridge_collector::Flags;
use duebridge_engine::store::{Lease, Record, Store, StoreError, WriteBatch};
use duebridge_testkit::contract::{check_lease_expiry, check_store};
use serde_json::json;

use super::fake_dynamo::FakeDynamo;
use super::fake_stack::FakeStack;
use crate::{Aws, DynamoStore};

struct Table {
    dynamo: Arc<FakeDynamo>,
    clock: Arc<ManualClock>,
}

impl Table {
    fn new(fault_percent: u8) -> Self {
        Self { dynamo: Arc::new(FakeDynamo::new(fault_percent)), clock: super::clock() }
    }

    fn open(&self, shards: u8) -> Result<DynamoStore, StoreError> {
        crate::dynamo::open(Aws::stand_in(self.dynamo.clone(), self.clock.clone(), None), "state", shards)
    }

    /// Gives the records that each of two spaces then has.
    fn fill_with_format_1(&self) -> Vec<Record> {
        let records: Vec<_> = (0..400).map(|n| (format!("{n:03}"), b"value!".to_vec())).collect();
        let mut items = vec![
            json!({"pk": {"S": "format"}, "sk": {"S": "format"}, "version": {"N": "1"}, "shards": {"N": "3"}}),
        ];
        for (space, (key, _)) in
            ["items", "ledger:x"].into_iter().flat_map(|space| records.iter().map(move |it| (space, it)))
        {
            let partition = format!("r{}:{space}", twox_hash::XxHash3_64::oneshot(key.as_bytes()) % 3);
            items.push(json!({"pk": {"S": partition}, "sk": {"S": key}, "v": {"B": "dmFsdWUh"}}));
        }
        let address = |item: &serde_json::Value| {
            ["pk", "sk"].map(|name| item[name]["S"].as_str().unwrap().to_owned()).into()
        };
        self.dynamo.0.lock().unwrap().items.extend(items.into_iter().map(|item| (address(&item), item)));
        records
    }

    fn crash_after(&self, calls: usize) {
        self.dynamo.0.lock().unwrap().calls_left = calls;
    }
}

/// Bytes that do not compress.
fn noise(length: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn put(store: &DynamoStore, lease: Option<&Lease>, value: Option<&[u8]>) -> Result<(), StoreError> {
    let mut changes = WriteBatch::default();
    match value {
        Some(value) => changes.then("items").put("key", value),
        None => changes.then("items").delete("key"),
    }
    store.write(lease, &changes)
}

#[test]
fn the_contract_holds_when_calls_are_throttled_cut_short_or_lose_their_answer() {
    let table = Table::new(8);
    let store = table.open(4).unwrap();
    check_store(&store);
    check_lease_expiry(&store, &|time| table.clock.advance(time));
    for seed in 0..40 {
        if table.dynamo.0.lock().unwrap().faults_seen.len() < 6 {
            put(&store, None, Some(&noise(9000, seed))).unwrap();
        }
    }
    let seen: Vec<_> = table.dynamo.0.lock().unwrap().faults_seen.iter().copied().collect();
    let all = [
        "conflict",
        "failed after taking effect",
        "short page",
        "throttled",
        "unprocessed items",
        "unprocessed keys",
    ];
    assert_eq!(seen, all);
}

#[test]
fn many_values_of_every_kind_fit_their_transactions() {
    let store = Table::new(0).open(1).unwrap();
    let records: Vec<_> =
        (0..400).map(|n| (format!("{n:03}"), noise([800, 7900, 8100][n % 3], n as u64))).collect();
    let mut changes = WriteBatch::default();
    let group = changes.then("items");
    records.iter().for_each(|(key, value)| group.put(key, value));
    store.write(None, &changes).unwrap();
    assert!(store.scan("items", "", None, 999).unwrap() == records);
}

#[test]
fn many_records_share_a_write_unit_and_one_alone_costs_what_it_did_unpacked() {
    let (table, lease) = (Table::new(0), Lease { name: "run".into(), holder: "a".into() });
    let store = table.open(16).unwrap();
    assert!(store.acquire(&lease, Duration::from_secs(60)).unwrap());
    let units = |numbers: std::ops::Range<u64>, seed| {
        let mut changes = WriteBatch::default();
        let group = changes.then("items");
        numbers.for_each(|n| group.put(&n.to_string(), &[&[b'x'; 200], &noise(20, n + seed)[..]].concat()));
        table.dynamo.0.lock().unwrap().used.writes.clear();
        store.write(Some(&lease), &changes).unwrap();
        table.dynamo.0.lock().unwrap().used.writes.values().sum::<u64>()
    };
    assert!(units(100_000..103_000, 0) < 300);
    assert_eq!(units(101_500..101_501, 1), 4, "two for the block, and two for the fence");
    assert_eq!(units(100_000..101_000, 0), 0, "nothing has changed");
}

#[test]
fn a_table_of_format_1_is_read_as_it_is_and_then_migrated_in_steps() {
    let (table, lease) = (Table::new(5), Lease { name: "run".into(), holder: "a".into() });
    let records = table.fill_with_format_1();
    assert!(table.open(2).unwrap().acquire(&lease, Duration::from_secs(60)).unwrap());
    assert!(
        put(&table.open(2).unwrap(), Some(&lease), Some(b"early")).unwrap_err().to_string().contains("0.1.0")
    );
    for steps in 0.. {
        let store = table.open(2).unwrap();
        assert!(store.scan("ledger:x", "", None, 999).unwrap() == records);
        assert_eq!(store.get("items", "399").unwrap().unwrap(), b"value!");
        if store.migrate(&lease).unwrap() {
            assert!(steps > 8 && store.scan("items", "", None, 999).unwrap() == records);
            return assert!(table.dynamo.partitions().iter().all(|partition| !partition.starts_with('r')));
        }
    }
}

#[test]
fn a_crash_at_any_call_tears_no_large_value_and_leaves_no_chunk_for_good() {
    let (old, new) = (noise(360_000, 1), noise(360_000, 2));
    for calls in 0.. {
        let table = Table::new(0);
        let store = table.open(1).unwrap();
        put(&store, None, Some(&old)).unwrap();
        table.crash_after(calls);
        let finished = put(&store, None, Some(&new)).is_ok();
        table.crash_after(usize::MAX);

        table.clock.advance(Duration::from_secs(25 * 3600));
        store.medium().sweep().unwrap();
        let value = store.get("items", "key").unwrap().unwrap();
        assert!(value == new || (value == old && !finished), "torn after {calls} calls");
        put(&store, None, None).unwrap();
        assert_eq!(table.dynamo.partitions(), ["format".to_owned()].into(), "after {calls} calls");
        if finished {
            assert!(calls > 3);
            return;
        }
    }
}

#[test]
fn a_large_value_is_fenced_like_a_small_one() {
    let store = Table::new(0).open(1).unwrap();
    let lost = Lease { name: "run".into(), holder: "gone".into() };
    assert!(matches!(put(&store, Some(&lost), Some(&noise(360_000, 1))), Err(StoreError::LeaseLost(_))));
    assert_eq!(store.get("items", "key").unwrap(), None);
}

#[test]
fn a_table_keeps_its_first_number_of_shards() {
    let table = Table::new(0);
    put(&table.open(7).unwrap(), None, Some(b"1")).unwrap();
    for shards in [1, 2, 3] {
        assert_eq!(table.open(shards).unwrap().get("items", "key").unwrap().unwrap(), b"1");
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let table = Table::new(0);
    table.open(1).unwrap();
    let items = || table.dynamo.0.lock().unwrap();
    items().items.values_mut().next().unwrap()["version"] = json!({"N": "3"});
    let before = items().items.clone();
    assert!(matches!(table.open(1), Err(StoreError::Unreadable(text)) if text.contains("newer")));
    assert_eq!(items().items, before);
}

#[test]
fn throttling_without_end_is_reported_with_its_remedy() {
    let error = Table::new(100).open(1).err().unwrap().to_string();
    assert!(error.contains("dynamodb:BatchGetItem") && error.contains("quotas"), "{error}");
}

#[test]
fn a_run_migrates_the_table_first_in_as_many_steps_as_that_takes() {
    let invocations = |table: &Table| {
        let mut stack = FakeStack::new(table.dynamo.clone(), 1, 3);
        stack.step_time = Some(Duration::ZERO);
        stack.run(Flags::default())["Lambda invocations"]
    };
    let table = Table::new(0);
    let records = table.fill_with_format_1();
    assert!(invocations(&table) > invocations(&Table::new(0)) + 8);
    assert!(table.open(1).unwrap().scan("items", "", None, 999).unwrap() == records);
    assert!(table.dynamo.partitions().iter().all(|partition| !partition.starts_with('r')));
}
