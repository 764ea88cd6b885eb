use std::sync::Arc;
use std::time::Duration;

use duebridge_clock::ManualClock;
use duebridge_engine::store::{Lease, Store, StoreError, WriteBatch};
use duebridge_testkit::contract::{check_lease_expiry, check_store};
use serde_json::json;

use super::fake_dynamo::FakeDynamo;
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
        DynamoStore::open(Aws::stand_in(self.dynamo.clone(), self.clock.clone(), None), "state", shards)
    }

    fn crash_after(&self, calls: usize) {
        self.dynamo.0.lock().unwrap().calls_left = calls;
    }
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
    for _ in 0..40 {
        if table.dynamo.0.lock().unwrap().faults_seen.len() < 6 {
            put(&store, None, Some(&[1; 360_000])).unwrap();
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
fn many_values_just_under_an_items_size_fit_their_transactions() {
    let store = Table::new(0).open(1).unwrap();
    let mut changes = WriteBatch::default();
    let group = changes.then("items");
    (0..13).for_each(|n| group.put(&format!("{n:02}"), &[n; 350_000]));
    store.write(None, &changes).unwrap();
    assert_eq!(store.get("items", "12").unwrap().unwrap(), [12; 350_000]);
}

#[test]
fn a_crash_at_any_call_tears_no_large_value_and_leaves_no_chunk_for_good() {
    let (old, new) = (vec![1; 360_000], vec![2; 360_000]);
    for calls in 0.. {
        let table = Table::new(0);
        let store = table.open(1).unwrap();
        put(&store, None, Some(&old)).unwrap();
        table.crash_after(calls);
        let finished = put(&store, None, Some(&new)).is_ok();
        table.crash_after(usize::MAX);

        table.clock.advance(Duration::from_secs(25 * 3600));
        store.sweep().unwrap();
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
    assert!(matches!(put(&store, Some(&lost), Some(&[1; 360_000])), Err(StoreError::LeaseLost(_))));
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
    items().items.values_mut().next().unwrap()["version"] = json!({"N": "2"});
    let before = items().items.clone();
    assert!(matches!(table.open(1), Err(StoreError::Unreadable(text)) if text.contains("newer")));
    assert_eq!(items().items, before);
}

#[test]
fn throttling_without_end_is_reported_with_its_remedy() {
    let error = Table::new(100).open(1).err().unwrap().to_string();
    assert!(error.contains("dynamodb:BatchGetItem") && error.contains("quotas"), "{error}");
}
