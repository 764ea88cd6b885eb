use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::world::*;

fn rows(first: usize, count: usize) -> String {
    (first..first + count).fold("customer,name\n".to_owned(), |file, number| file + &format!("{number},n\n"))
}

#[test]
fn loads_stay_whole_unless_one_alone_is_too_large() {
    let world = World::with(|world| world.config["max_composition_size"] = json!(5));
    for (index, count) in [2, 2, 2, 12, 3, 5].into_iter().enumerate() {
        world.load(rows(100 * index, count));
    }
    let passes: Value = (0..7).map(|_| pick(&world.compose(), "raw_items pending loads")).collect();
    assert_eq!(
        passes,
        json!([[4, 22, 2], [2, 20, 1], [5, 15, 1], [5, 10, 1], [5, 5, 2], [5, 0, 1], [0, 0, 0]])
    );
    assert_eq!(world.settle()["stored"], 26);
}

#[test]
fn a_load_of_several_chunks_is_split_anywhere_and_composed_in_parallel() {
    let world = World::with(|world| world.config["max_composition_size"] = json!(2500));
    let long = "n".repeat(500);
    world.load(
        (0..6000)
            .fold("customer,name\n".to_owned(), |file, row| file + &format!("{},{long}{row}\n", row % 5000)),
    );
    let passes: Value = (0..3).map(|_| pick(&world.compose(), "raw_items items pending")).collect();
    let items = [0, 1, 2].map(|pass| passes[pass][1].as_u64().unwrap());
    assert_eq!(passes, json!([[2500, items[0], 3500], [2500, items[1], 1000], [1000, items[2], 0]]));
    // The two rows of one customer stay together, unless a cut falls between them.
    assert!(items.iter().sum::<u64>() <= 5002, "{items:?}");
    assert_eq!(world.settle()["stored"], 5000);
    assert!((0..5000).all(|id| world.debtor(id)["name"] == format!("{long}{}", if id < 1000 { id + 5000 } else { id })));
}

fn at(second: u32) -> String {
    format!("2026-03-31T12:{:02}:{:02}Z", second / 60, second % 60)
}

/// Between two raw items there is nothing, a new load, a composition too, or a publication as well.
fn feed(world: &World, items: &[Value], mut cut: impl FnMut() -> usize) {
    let mut load = Vec::new();
    for (index, item) in items.iter().enumerate() {
        load.push(item);
        let cut = if index + 1 == items.len() { 3 } else { cut() };
        if cut > 0 {
            world.load(json!(std::mem::take(&mut load)));
        }
        match cut {
            2 => drop(world.compose()),
            3 => drop(world.settle()),
            _ => {}
        }
    }
}

#[test]
fn every_way_to_order_and_cut_three_raw_items_gives_the_same_row() {
    let world = World::new();
    let parts = [
        json!({"name": "Old", "email": "old@example.com", "city": "Bonn", "changed_at": at(1)}),
        json!({"name": "New", "email": null, "changed_at": at(2)}),
        json!({"city": "Köln", "credit_limit": 10, "changed_at": at(3)}),
    ];
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for (id, (order, cuts)) in
        orders.iter().flat_map(|order| (0..16).map(move |cuts| (order, cuts))).enumerate()
    {
        let mut items = order.map(|part| parts[part].clone());
        items.iter_mut().for_each(|item| item["customer"] = json!(id));
        let mut cuts = [cuts / 4, cuts % 4].into_iter();
        feed(&world, &items, || cuts.next().unwrap());
        assert_eq!(
            pick(&world.debtor(id), "name email city credit_limit"),
            json!(["New", null, "Köln", "10.00"])
        );
    }
}

const FIELDS: [&str; 4] = ["name", "city", "email", "street"];

/// Applies the raw items one by one in the order of their versions.
fn naive_fold(items: &[Value]) -> BTreeMap<String, Value> {
    let (mut sorted, mut rows) = (items.to_vec(), BTreeMap::new());
    sorted.sort_by_key(|item| item["changed_at"].to_string());
    for item in sorted {
        let id = item["customer"].to_string();
        if item["deleted"] == true {
            rows.remove(&id);
            continue;
        }
        let row = rows.entry(id).or_insert(json!({}));
        FIELDS
            .iter()
            .filter(|field| item.get(field).is_some())
            .for_each(|field| row[field] = item[field].clone());
    }
    rows
}

fn random_histories(database: Option<String>) {
    let world =
        World::with(|world| (world.config["max_composition_size"], world.database) = (json!(7), database));
    for seed in 0..12 {
        let (mut rng, ids) = (Rng::with_seed(seed), seed * 10..seed * 10 + 4);
        let item = |index| {
            let mut item = json!({"customer": rng.u64(ids.clone()), "changed_at": at(rng.u32(..20))});
            item["deleted"] = json!(rng.u8(..7) == 0);
            for field in FIELDS {
                match rng.u8(..6) {
                    0 => item[field] = Value::Null,
                    1 | 2 => item[field] = json!(format!("{field} {index}")),
                    _ => {}
                }
            }
            item
        };
        let items: Vec<Value> = (0..50).map(item).collect();
        feed(&world, &items, || if rng.u64(..12) < seed { 0 } else { rng.usize(1..4) });
        let expected = naive_fold(&items);
        for id in ids.map(|id| id.to_string()) {
            let fields = |row: &Value| pick(row, &FIELDS.join(" "));
            let row = Some(world.debtor(&id)).filter(Value::is_object);
            assert_eq!(row.as_ref().map(fields), expected.get(&id).map(fields), "seed {seed}, customer {id}");
        }
    }
    assert!(world.loader.lock().loader.violations().is_empty());
}

#[test]
fn random_histories_end_as_a_naive_fold_however_they_are_cut() {
    random_histories(None);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn random_histories_end_as_a_naive_fold_on_postgres() {
    random_histories(Some(duebridge_testkit::test_database()));
}
