//! However a history is cut, shuffled and repeated, the target ends with what a naive fold of it gives.

use std::collections::BTreeMap;

use duebridge_engine::IntermediateStates;
use duebridge_model::Model;
use serde_json::{Value as Json, json};

use crate::rig::Rig;

const MODEL: &str = r#"
raw.head = { counter = "version", fields = { id = "text", version = "integer", name = "text", gone = "boolean" } }
raw.line = { counter = "version", fields = { id = "text", version = "integer", line = "text", price = "integer", gone = "boolean" } }
raw.list = { counter = "version", fields = { id = "text", version = "integer", line = "text", price = "integer" } }

[items.order]
key = ["number"]
from.head = { key = ["id"], delete = "gone", set = { name = "name" } }
from.line = { key = ["id"], collect.lines = { key = ["line"], delete = "gone", set = { line = "line", price = "price" } } }
from.list = { key = ["id"], collect.lines = { snapshot = true, when = "has(line)", key = ["line"], set = { line = "line", price = "price" } } }

[rows.orders]
from = "order"
id = "number"
fields = { name = "name", total = "lines.sum(l, l.price)" }

[rows.lines]
from = "order"
each = "lines"
id = "join('-', number, line)"
fields = { price = "price" }
part_of = { orders = "number" }
"#;

/// A raw type and the raw items of one load, which share their version.
type Event = (&'static str, Vec<Json>);

fn event(random: &mut fastrand::Rng, version: usize) -> Event {
    let base = json!({"id": random.u8(1..=4).to_string(), "version": version, "gone": random.u8(..6) == 0});
    let item = |field: &str, line: Option<u8>, random: &mut fastrand::Rng| {
        let mut item = base.clone();
        item["line"] = line.map(|line| line.to_string()).into();
        match (random.u8(..5), field) {
            (0, _) => {}
            (1, _) => item[field] = Json::Null,
            (number, "name") => item[field] = format!("name {number}").into(),
            (number, _) => item[field] = number.into(),
        }
        item
    };
    match random.u8(..5) {
        0 | 1 => ("head", vec![item("name", None, random)]),
        2 | 3 => ("line", vec![item("price", Some(random.u8(1..=3)), random)]),
        _ => (
            "list",
            [None, Some(1), Some(2), Some(3)]
                .map(|line| item("price", line.filter(|_| random.bool()), random))
                .into(),
        ),
    }
}

/// Applies the events one after the other, knowing nothing of versions.
fn fold(history: &[Event]) -> BTreeMap<String, Json> {
    let mut orders: BTreeMap<String, (Json, BTreeMap<String, Json>)> = BTreeMap::new();
    for (raw, items) in history {
        let id = items[0]["id"].as_str().unwrap().to_owned();
        if *raw == "head" && items[0]["gone"] == true {
            orders.remove(&id);
            continue;
        }
        let (name, lines) = orders.entry(id).or_default();
        if *raw == "list" {
            lines.clear();
        }
        for item in items {
            item.get("name").into_iter().for_each(|given| *name = given.clone());
            match item["line"].as_str() {
                Some(line) if *raw == "line" && item["gone"] == true => drop(lines.remove(line)),
                Some(line) => {
                    let price = lines.entry(line.to_owned()).or_default();
                    item.get("price").into_iter().for_each(|given| *price = given.clone());
                }
                None => {}
            }
        }
    }
    let mut rows = BTreeMap::new();
    for (id, (name, lines)) in orders {
        let total: i64 = lines.values().filter_map(Json::as_i64).sum();
        rows.insert(format!("orders/{id}"), json!({"id": id, "name": name, "total": total}));
        for (line, price) in lines {
            rows.insert(format!("lines/{id}-{line}"), json!({"id": format!("{id}-{line}"), "price": price}));
        }
    }
    rows
}

#[test]
fn any_cut_order_and_repetition_of_a_history_ends_as_its_naive_fold() {
    let model = Model::compile("orders", MODEL).unwrap();
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let history: Vec<Event> =
            (1..=random.usize(1..40)).map(|version| event(&mut random, version)).collect();
        let mut rig = Rig::new(&model, IntermediateStates::Hold);
        rig.settings.overlap =
            (seed % 2 == 0).then(|| std::sync::Arc::new(duebridge_engine::SystemThreads) as _);

        let mut arrivals: Vec<&Event> =
            history.iter().chain(history.iter().filter(|_| random.u8(..4) == 0)).collect();
        random.shuffle(&mut arrivals);
        let mut updates: Vec<_> = arrivals.into_iter().flat_map(|(raw, items)| rig.map(raw, items)).collect();
        updates.extend(updates.clone().into_iter().filter(|_| random.u8(..4) == 0));
        random.shuffle(&mut updates);
        while !updates.is_empty() {
            let cut = updates.split_off(updates.len().saturating_sub(random.usize(1..12)));
            rig.compose("main", cut);
            if random.bool() {
                rig.publish();
            }
        }
        rig.publish();
        assert_eq!(rig.rows(), fold(&history), "seed {seed}");
        assert_eq!(rig.publish().0, [""; 0], "seed {seed}");
    }
}
