//! The tests that every [`Store`](crate::Store) and [`Archive`](crate::Archive) must pass.
//!
//! Each function wants an empty store or archive, and panics at the first breach.

mod archive;
mod leases;
mod random;
mod records;

pub use archive::check_archive;
pub use leases::check_lease_expiry;
pub use random::check_against_a_map;

use duebridge_engine::store::{Store, WriteBatch};

/// All that holds for every store. One whose leases expire must also pass [`check_lease_expiry`].
pub fn check_store(store: &dyn Store) {
    records::keys_sort_by_their_bytes(store);
    records::the_last_entry_for_a_key_counts(store);
    records::sizes_reach_their_limits(store);
    records::a_swap_needs_the_expected_value(store);
    records::concurrent_swaps_lose_no_update(store);
    records::groups_land_in_order(store);
    leases::only_the_holder_writes(store);
    leases::a_later_attempt_shuts_out_the_earlier(store);
    leases::one_of_many_contenders_wins(store);
    check_against_a_map(store, 1, 30);
}

/// One group for each entry.
fn changes(space: &str, entries: &[(&str, Option<&[u8]>)]) -> WriteBatch {
    let mut changes = WriteBatch::default();
    for (key, value) in entries {
        match value {
            Some(value) => changes.then(space).put(key, value),
            None => changes.then(space).delete(key),
        }
    }
    changes
}
