//! Random histories, merged in random groups, against replaying them in version order.

use std::collections::BTreeMap;

use duebridge_model::{Item, Model, TypeId, Value};
use fastrand::Rng;
use serde_json::json;

use crate::merging::{MODEL, event};
use crate::{compile, encoded, load, rows};

/// Absent, cleared or a value.
type Input = Option<Option<i64>>;

#[derive(Debug)]
struct Event {
    at: i64,
    counter: i64,
    gone: bool,
    whole: bool,
    values: [Input; 2],
    parts: Vec<(&'static str, bool, [Input; 2])>,
}

fn inputs(rng: &mut Rng) -> [Input; 2] {
    [(); 2].map(|()| rng.bool().then(|| (rng.u8(..4) > 0).then(|| rng.i64(0..100))))
}

fn random_event(rng: &mut Rng) -> Event {
    let (kind, parts) = (rng.u8(..8), rng.usize(..4));
    let part = |_| (["p", "q", "r"][rng.usize(..3)], rng.u8(..4) == 0, inputs(rng));
    let parts = (0..parts).map(part).collect();
    Event {
        at: rng.i64(0..5),
        counter: rng.i64(9..11),
        gone: kind == 0,
        whole: kind > 5,
        values: inputs(rng),
        parts,
    }
}

fn replayed(events: &[Event]) -> Option<serde_json::Value> {
    type Values = [Option<i64>; 2];
    let set =
        |values: &mut Values, inputs: [Input; 2]| *values = [0, 1].map(|i| inputs[i].unwrap_or(values[i]));
    let mut ordered: Vec<&Event> = events.iter().collect();
    ordered.sort_by_key(|event| (event.at, event.counter));
    let mut state: Option<(Values, BTreeMap<&str, Values>)> = None;
    for event in ordered {
        if event.gone {
            state = None;
            continue;
        }
        let (values, parts) = state.get_or_insert_default();
        set(values, event.values);
        if event.whole {
            parts.clear();
        }
        for (name, gone, inputs) in &event.parts {
            if *gone && !event.whole {
                parts.remove(name);
            } else {
                set(parts.entry(name).or_default(), *inputs);
            }
        }
    }
    let ([a, b], parts) = state?;
    let total: i64 = parts.values().filter_map(|values| values[0]).sum();
    let parts: Vec<_> = parts.iter().map(|(name, [x, y])| json!({"name": name, "x": x, "y": y})).collect();
    Some(json!({"id": "1", "a": a, "b": b, "parts": parts, "total": total}))
}

/// One change for each event, cut into loads at random.
fn changes(model: &Model, mut events: &[Event], rng: &mut Rng) -> Vec<Item> {
    let value = |input: Input| input.map_or(Value::Absent, |value| value.map_or(Value::Null, Value::Integer));
    let raw = |it: &Event| {
        let part = |&(name, gone, [x, y]): &(&str, bool, [Input; 2])| {
            Value::Record([Value::text(name), value(x), value(y), Value::Boolean(gone)].into())
        };
        let fields = [
            ("counter", Value::Integer(it.counter)),
            ("gone", Value::Boolean(it.gone)),
            ("whole", Value::Boolean(it.whole)),
            ("a", value(it.values[0])),
            ("b", value(it.values[1])),
            ("parts", Value::List(it.parts.iter().map(part).collect())),
        ];
        event(model, it.at, &fields)
    };
    let mut changes = Vec::new();
    while !events.is_empty() {
        let raws: Vec<_> = events.split_off(..rng.usize(1..=events.len())).unwrap().iter().map(raw).collect();
        changes.extend(load(model, changes.len() as u64, &raws).into_iter().map(|update| update.change));
    }
    changes
}

/// Merges any two until one is left, now and then repeating one or passing it through the store.
fn merged(mut items: Vec<Item>, rng: &mut Rng) -> Item {
    while items.len() > 1 {
        let mut other = items.swap_remove(rng.usize(..items.len()));
        match rng.u8(..4) {
            0 => items.push(other.clone()),
            1 => other = Item::decode(&encoded(&other)).unwrap(),
            _ => {}
        }
        let index = rng.usize(..items.len());
        items[index].merge(other);
    }
    items.remove(0)
}

pub(crate) fn random_item(model: &Model, rng: &mut Rng) -> Item {
    let events: Vec<Event> = (0..8).map(|_| random_event(rng)).collect();
    merged(changes(model, &events, rng), rng)
}

#[test]
fn merge_is_associative_commutative_and_idempotent() {
    let (model, mut deleted) = (compile(MODEL), 0);
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let events: Vec<Event> = (0..rng.usize(1..12)).map(|_| random_event(rng)).collect();
        let changes = changes(&model, &events, rng);
        let item = merged(changes.clone(), rng);
        let row = rows(&model, TypeId::at(0), &item).pop().map(Result::unwrap);
        assert_eq!(row, replayed(&events), "seed {seed}: {events:?}");
        assert_eq!(merged(changes, rng), item, "seed {seed}: {events:?}");
        deleted += usize::from(row.is_none());
    }
    assert!((100..1000).contains(&deleted));
}
