use std::time::Duration;

use super::changes;
use duebridge_engine::store::{Lease, Store, StoreError, WriteBatch};

const LONG: Duration = Duration::from_secs(3600);

fn lease(name: &str, holder: &str) -> Lease {
    Lease { name: name.to_owned(), holder: holder.to_owned() }
}

fn assert_holds(store: &dyn Store, lease: &Lease) {
    store.write(Some(lease), &changes("fenced", &[("key", Some(lease.holder.as_bytes()))])).unwrap();
    assert_eq!(store.get("fenced", "key").unwrap().as_deref(), Some(lease.holder.as_bytes()));
}

fn assert_lost(store: &dyn Store, lease: &Lease) {
    let before = store.scan("fenced", "", None, 9).unwrap();
    let attempts: [WriteBatch; 2] =
        [changes("fenced", &[("key", None)]), changes("fenced", &[("new", Some(b"1"))])];
    for attempt in attempts {
        assert!(matches!(store.write(Some(lease), &attempt), Err(StoreError::LeaseLost(_))));
    }
    assert_eq!(store.scan("fenced", "", None, 9).unwrap(), before);
    assert!(matches!(store.renew(lease, LONG), Err(StoreError::LeaseLost(_))));
}

pub(super) fn only_the_holder_writes(store: &dyn Store) {
    let (first, second) = (lease("pool/ä ../x", "first"), lease("pool/ä ../x", "second"));
    assert_lost(store, &first);
    assert!(store.acquire(&first, LONG).unwrap());
    assert!(store.acquire(&first, LONG).unwrap(), "the holder may ask again");
    assert!(!store.acquire(&second, LONG).unwrap());
    assert!(store.acquire(&lease("pool/ö ../x", "third"), LONG).unwrap(), "another name is another lease");
    store.release(&second).unwrap();
    store.renew(&first, LONG).unwrap();
    assert_holds(store, &first);
    assert_lost(store, &second);

    store.release(&first).unwrap();
    assert_lost(store, &first);
    assert!(store.acquire(&second, LONG).unwrap());
    store.release(&first).unwrap();
    assert_holds(store, &second);
    assert_lost(store, &first);
}

pub(super) fn a_later_attempt_shuts_out_the_earlier(store: &dyn Store) {
    let work = lease("attempts", "run-1");
    let [first, second] = [(); 2].map(|()| work.for_new_attempt());
    assert!(!store.take_over(&first, LONG).unwrap(), "a free lease is not taken over");
    assert!(store.acquire(&work, LONG).unwrap());
    assert!(!store.take_over(&lease("attempts", "run-10").for_new_attempt(), LONG).unwrap());
    for (earlier, later) in [(&work, &first), (&first, &second)] {
        assert!(!store.acquire(later, LONG).unwrap() && store.take_over(later, LONG).unwrap());
        store.release(earlier).unwrap();
        assert_holds(store, later);
        assert_lost(store, earlier);
    }
    store.release(&second).unwrap();
    assert!(!store.take_over(&first, LONG).unwrap());
}

pub(super) fn one_of_many_contenders_wins(store: &dyn Store) {
    let winners = std::thread::scope(|scope| {
        let contenders =
            ["a", "b", "c", "d"].map(|holder| scope.spawn(|| store.acquire(&lease("race", holder), LONG)));
        contenders.map(|contender| contender.join().unwrap().unwrap())
    });
    assert_eq!(winners.iter().filter(|won| **won).count(), 1);
}

/// For a store whose leases expire. `pass` lets that much time go by on the store's clock.
pub fn check_lease_expiry(store: &dyn Store, pass: &dyn Fn(Duration)) {
    const SHORT: Duration = Duration::from_millis(20);
    let (slow, next) = (lease("expiring", "slow"), lease("expiring", "next"));
    assert!(store.acquire(&slow, SHORT).unwrap());
    pass(SHORT * 2);
    assert_holds(store, &slow);
    store.renew(&slow, LONG).unwrap();
    assert!(!store.acquire(&next, LONG).unwrap(), "an expired lease that nobody took can be renewed");

    store.renew(&slow, SHORT).unwrap();
    pass(SHORT * 2);
    assert!(store.acquire(&next, LONG).unwrap());
    assert_holds(store, &next);
    assert_lost(store, &slow);
    store.release(&next).unwrap();
    assert_lost(store, &slow);
}
