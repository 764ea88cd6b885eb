//! Cases that other tools got wrong, each in every order and grouping.

use duebridge_model::{Item, Model, RawTypeId, Record, TypeId, Update, Value};
use serde_json::json;

use crate::{compile, encoded, fold, load, record, rows};

pub(crate) const MODEL: &str = r#"
[raw.event]
version = "at"
counter = "counter"

[raw.event.fields]
at = "timestamp"
counter = "integer"
a = "integer"
b = "integer"
gone = "boolean"
whole = "boolean"
parts.fields = { name = "text", x = "integer", y = "integer", gone = "boolean" }

[items.thing]
key = ["number"]

[items.thing.from.event]
when = "!whole"
key = ["1"]
delete = "gone"
set = { a = "a", b = "b" }
collect.parts = { each = "parts", key = ["name"], delete = "gone", set = { name = "name", x = "x", y = "y" } }

[items.thing.from.snapshot]
raw = "event"
when = "whole"
key = ["1"]
set = { a = "a", b = "b" }
collect.parts = { each = "parts", snapshot = true, key = ["name"], set = { name = "name", x = "x", y = "y" } }

[rows.things]
from = "thing"
id = "number"
fields = { a = "a", b = "b", parts = "parts", total = "parts.sum(p, p.x)" }
"#;

const GONE: (&str, Value) = ("gone", Value::Boolean(true));
const WHOLE: (&str, Value) = ("whole", Value::Boolean(true));

pub(crate) fn event(model: &Model, at: i64, fields: &[(&str, Value)]) -> (RawTypeId, Record) {
    let at = [("at", Value::Timestamp(jiff::Timestamp::from_second(at).unwrap()))];
    (TypeId::at(0), record(model, TypeId::at(0), &[&at, fields].concat()))
}

fn a(value: i64) -> (&'static str, Value) {
    ("a", Value::Integer(value))
}

fn part(name: &str) -> (&'static str, Value) {
    ("parts", Value::List([Value::Record([Value::text(name), Value::Integer(5)].into())].into()))
}

/// The row that the events give, each as a load, with the item stored and read back at any point.
fn outcome(events: &[(i64, &[(&str, Value)])]) -> Option<serde_json::Value> {
    let model = compile(MODEL);
    let loads = (1..)
        .zip(events)
        .flat_map(|(number, (at, fields))| load(&model, number, &[event(&model, *at, fields)]));
    let mut updates: Vec<Update> = loads.collect();
    let expected = rows(&model, TypeId::at(0), &fold(updates.clone()));
    for turn in 0..updates.len() * 2 {
        if turn == updates.len() {
            updates.reverse();
        }
        updates.rotate_left(1);
        for cut in 0..=updates.len() {
            let mut item = Item::decode(&encoded(&fold(updates[..cut].to_vec()))).unwrap();
            item.merge(fold(updates[cut..].to_vec()));
            item.merge(fold(updates[..cut].to_vec()));
            assert_eq!(rows(&model, TypeId::at(0), &item), expected);
        }
    }
    expected.into_iter().next().map(Result::unwrap)
}

#[test]
fn an_older_value_does_not_ride_on_a_newer_update_that_lacks_it() {
    assert_eq!(outcome(&[(1000, &[a(10)]), (999, &[a(11)]), (1001, &[])]).unwrap()["a"], 10);
}

#[test]
fn the_highest_version_wins_in_any_order() {
    assert_eq!(outcome(&[(4, &[a(4)]), (2, &[a(2)]), (3, &[a(3)])]).unwrap()["a"], 4);
}

#[test]
fn counters_break_a_tie_as_numbers() {
    let counter = |number| ("counter", Value::Integer(number));
    assert_eq!(outcome(&[(1, &[a(10), counter(10)]), (1, &[a(9), counter(9)])]).unwrap()["a"], 10);
}

#[test]
fn a_later_load_clears() {
    assert_eq!(outcome(&[(1, &[a(1)]), (1, &[("a", Value::Null)])]).unwrap()["a"], json!(null));
}

#[test]
fn an_older_insert_does_not_undo_a_delete() {
    assert_eq!(outcome(&[(100, &[a(1)]), (101, &[GONE]), (50, &[a(2)])]), None);
}

#[test]
fn an_older_delete_leaves_the_row() {
    assert_eq!(outcome(&[(100, &[a(1)]), (99, &[GONE])]).unwrap()["a"], 1);
}

#[test]
fn an_update_after_a_delete_starts_afresh() {
    let row = outcome(&[(1, &[a(1), part("b")]), (2, &[GONE]), (3, &[])]).unwrap();
    assert_eq!((&row["a"], &row["parts"]), (&json!(null), &json!([])));
}

#[test]
fn an_empty_snapshot_removes_what_was_before_it() {
    let row = outcome(&[(1, &[part("b")]), (2, &[WHOLE]), (3, &[part("d")])]).unwrap();
    assert_eq!(row["parts"], json!([{"name": "d", "x": 5, "y": null}]));
}

#[test]
fn the_same_load_twice_gives_the_same_sums() {
    assert_eq!(outcome(&[(1, &[part("b")]), (1, &[part("b")]), (1, &[part("d")])]).unwrap()["total"], 10);
}

#[test]
fn a_purge_forgets_only_the_tombstones_before_its_time() {
    let model = compile(MODEL);
    let mut item = fold(load(&model, 1, &[event(&model, 101, &[GONE])]));
    assert!(!item.purge(101_000_000) && item.newest().is_some());
    assert!(item.purge(101_000_001));
    assert_eq!(item, Item::default());
}
