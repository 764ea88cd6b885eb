use std::sync::atomic::{AtomicBool, Ordering};

use super::changes;
use duebridge_engine::store::{Store, WriteBatch};

pub(super) fn keys_sort_by_their_bytes(store: &dyn Store) {
    let sorted =
        ["\u{1}", " ", "%", "A", "B", "_", "a", "a ", "a%", "a/b", "a0", "ab", "ä", "\u{ffff}", "\u{10ffff}"];
    let entries: Vec<_> = sorted.iter().rev().map(|key| (*key, Some(key.as_bytes()))).collect();
    store.write(None, &changes("order", &entries)).unwrap();
    for neighbour in ["orde", "order2", "order/a", "Order"] {
        store.write(None, &changes(neighbour, &[("ra", Some(b"other"))])).unwrap();
    }
    let keys = |prefix, after, limit| -> Vec<String> {
        store.scan("order", prefix, after, limit).unwrap().into_iter().map(|(key, _)| key).collect()
    };
    assert_eq!(keys("", None, usize::MAX), sorted);
    assert_eq!(keys("a", None, 3), ["a", "a ", "a%"]);
    assert_eq!(keys("a", Some("a/"), 9), ["a/b", "a0", "ab"]);
    assert_eq!(keys("a", Some("A"), 1), ["a"], "`after` lies before the prefix");
    assert_eq!(keys("a", Some("a"), 1), ["a "], "`after` is left out");
    assert_eq!(keys("%", None, 9), ["%"], "a prefix is no pattern");
    assert_eq!(keys("\u{10ffff}", None, 9), ["\u{10ffff}"]);
    assert!(keys("a", Some("b"), 9).is_empty(), "`after` lies beyond the prefix");
    assert!(keys("", None, 0).is_empty());
    assert!(store.scan("never written", "", None, 9).unwrap().is_empty());
}

pub(super) fn the_last_entry_for_a_key_counts(store: &dyn Store) {
    let mut write = changes("last", &[("back", None), ("gone", Some(b"1")), ("twice", Some(b"1"))]);
    let group = write.then("last");
    group.put("twice", b"2");
    group.put("twice", b"3");
    group.put("back", b"");
    group.delete("gone");
    group.delete("never there");
    store.write(None, &write).unwrap();
    store.write(None, &WriteBatch::default()).unwrap();
    assert_eq!(
        store.scan("last", "", None, 9).unwrap(),
        [("back".into(), vec![]), ("twice".into(), b"3".into())]
    );

    let mut found = Vec::new();
    let keys = ["twice", "gone", "back", "twice"];
    store.get_many("last", &keys, &mut |index, value| found.push((index, value.to_vec()))).unwrap();
    found.sort();
    assert_eq!(found, [(0, b"3".into()), (2, vec![]), (3, b"3".into())]);
    store.get_many("last", &[], &mut |_, _| panic!("nothing was asked for")).unwrap();
}

pub(super) fn sizes_reach_their_limits(store: &dyn Store) {
    let mut random = fastrand::Rng::with_seed(7);
    let [space, key] = [(); 2].map(|()| (0..900).map(|_| random.alphanumeric()).collect::<String>());
    let mut large = vec![0; 3 << 20];
    random.fill(&mut large);
    store.write(None, &changes(&space, &[(" ", Some(b"before")), ("~", Some(b"after"))])).unwrap();
    for value in [Some(&large[..]), Some(&large[1..500_000]), Some(b"small"), Some(&large[2..500_000]), None]
    {
        store.write(None, &changes(&space, &[(&key, value)])).unwrap();
        assert!(store.get(&space, &key).unwrap().as_deref() == value, "{:?} bytes", value.map(<[u8]>::len));
        let all = store.scan(&space, "", None, 9).unwrap();
        let expected = [Some(&b"before"[..]), value, Some(b"after")];
        assert!(all.iter().map(|(_, value)| &value[..]).eq(expected.into_iter().flatten()));
    }
}

pub(super) fn a_swap_needs_the_expected_value(store: &dyn Store) {
    let states = [None, Some(&b""[..]), Some(b"one"), Some(&[7; 90_000])];
    for (stored, new) in states.into_iter().zip(states.into_iter().cycle().skip(1)) {
        for expected in states.into_iter().filter(|expected| *expected != stored) {
            assert!(!store.swap("swap", "key", expected, new).unwrap());
            assert!(!store.swap("swap", "key", expected, None).unwrap());
        }
        assert!(store.swap("swap", "key", stored, stored).unwrap());
        assert!(store.swap("swap", "key", stored, new).unwrap());
        assert!(store.get("swap", "key").unwrap().as_deref() == new);
    }
    store.write(None, &changes("swap", &[("key", Some(b"written"))])).unwrap();
    assert!(store.swap("swap", "key", Some(b"written"), None).unwrap());
}

pub(super) fn concurrent_swaps_lose_no_update(store: &dyn Store) {
    let append = || {
        let old = store.get("counter", "key").unwrap();
        let new = [old.as_deref().unwrap_or_default(), b"+"].concat();
        store.swap("counter", "key", old.as_deref(), Some(&new)).unwrap()
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5).for_each(|_| while !append() {}));
        }
    });
    assert_eq!(store.get("counter", "key").unwrap(), Some(vec![b'+'; 20]));
}

pub(super) fn groups_land_in_order(store: &dyn Store) {
    let done = AtomicBool::new(false);
    let round_of = |key| store.get("groups", key).unwrap().map_or(0, |value| value[0]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                assert!(round_of("later") <= round_of("sooner"), "a later group landed first");
                assert!(
                    !store.is_atomic() || round_of("sooner") <= round_of("later"),
                    "half a write was seen"
                );
                std::thread::yield_now();
            }
        });
        let written = (1..=15).try_for_each(|round| {
            store.write(
                None,
                &changes("groups", &[("sooner", Some(&[round; 3000])), ("later", Some(&[round; 3000]))]),
            )
        });
        done.store(true, Ordering::Relaxed);
        written.unwrap();
    });
}
