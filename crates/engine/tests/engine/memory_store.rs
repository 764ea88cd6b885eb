use std::sync::Arc;

use duebridge_clock::{Clock, ManualClock};
use duebridge_engine::store::{MemoryArchive, MemoryStore};
use duebridge_testkit::contract::{check_archive, check_lease_expiry, check_store};

#[test]
fn the_memory_store_keeps_the_contract_with_and_without_transactions() {
    check_store(&MemoryStore::new());
    check_store(&MemoryStore::new().non_atomic());
}

#[test]
fn the_memory_stores_leases_expire_by_its_clock() {
    let clock = Arc::new(ManualClock::new(jiff::Timestamp::UNIX_EPOCH));
    check_lease_expiry(&MemoryStore::with_clock(clock.clone()), &|duration| clock.sleep(duration));
}

#[test]
fn the_memory_archive_keeps_the_contract() {
    check_archive(&MemoryArchive::new());
}
