use std::collections::BTreeMap;

use fastrand::Rng;

use duebridge_engine::store::{Record, Store, WriteBatch};

const KEYS: u32 = 1200;

/// Makes `rounds` random writes, and after each compares random reads with those of a `BTreeMap`.
pub fn check_against_a_map(store: &dyn Store, seed: u64, rounds: usize) {
    let mut random = Rng::with_seed(seed);
    let mut spaces = ["a", "b"].map(|name| (format!("random/{seed}/{name}"), BTreeMap::new()));
    for round in 0..rounds {
        let mut changes = WriteBatch::default();
        for _ in 0..random.usize(1..4) {
            let (space, map) = &mut spaces[random.usize(..2)];
            let group = changes.then(space);
            let deletes_in_ten = [0, 0, 3, 10][random.usize(..4)];
            for key in keys(&mut random) {
                if random.u32(..10) < deletes_in_ten {
                    group.delete(&key);
                    map.remove(&key);
                } else {
                    let value = value(&mut random);
                    group.put(&key, &value);
                    map.insert(key, value);
                }
            }
        }
        store.write(None, &changes).unwrap();

        let (space, map) = &spaces[random.usize(..2)];
        let asked = keys(&mut random);
        let mut found = vec![None; asked.len()];
        let keys: Vec<&str> = asked.iter().map(String::as_str).collect();
        store
            .get_many(space, &keys, &mut |index, value| {
                assert!(found[index].replace(value.to_vec()).is_none())
            })
            .unwrap();
        let expected = asked.iter().map(|key| map.get(key));
        assert!(found.iter().map(Option::as_ref).eq(expected), "seed {seed}, round {round}: get_many");

        let prefix = &key(random.u32(..KEYS))[..random.usize(..5)];
        let after = random.bool().then(|| key(random.u32(..KEYS)));
        let limit = random.usize(1..120);
        let expected = map.iter().filter(|(key, _)| key.starts_with(prefix) && Some(*key) > after.as_ref());
        let scanned = store.scan(space, prefix, after.as_deref(), limit).unwrap();
        assert!(pairs(&scanned).eq(expected.take(limit)), "seed {seed}, round {round}: scan");

        let (scanned, mut shown) = (store.scan(space, "", after.as_deref(), limit).unwrap(), Vec::new());
        let mut show =
            |key: &[u8], value: &[u8]| shown.push((String::from_utf8_lossy(key).into(), value.to_vec()));
        let last = store.visit(space, after.as_deref(), limit, &mut show).unwrap();
        let expected = scanned.get(limit - 1).map(|(key, _)| key.clone());
        assert!(shown == scanned && last == expected, "seed {seed}, round {round}: visit");
    }
    for (space, map) in &spaces {
        assert!(pairs(&store.scan(space, "", None, usize::MAX).unwrap()).eq(map), "seed {seed}: at the end");
    }
}

fn pairs(records: &[Record]) -> impl Iterator<Item = (&String, &Vec<u8>)> {
    records.iter().map(|(key, value)| (key, value))
}

fn key(number: u32) -> String {
    format!("{number:04}{}", ["", "ä", "/x"][number as usize % 3])
}

/// A run of neighbours, as a page brings them, or a scattering with repeats.
fn keys(random: &mut Rng) -> Vec<String> {
    let most = [3, 30, 150][random.usize(..3)];
    let (start, count) = (random.u32(..KEYS), random.u32(1..most));
    let is_run = random.bool();
    (start..start + count).map(|next| key(if is_run { next } else { random.u32(..KEYS) })).collect()
}

fn value(random: &mut Rng) -> Vec<u8> {
    let length = match random.u32(..50) {
        0 => 0,
        1 => random.usize(3900..4100),
        2 => random.usize(..20_000),
        _ => random.usize(..300),
    };
    let mut value = vec![0; length];
    random.fill(&mut value);
    value
}
