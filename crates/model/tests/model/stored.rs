use duebridge_model::codec::{Damaged, Reader, put_signed, put_value};
use duebridge_model::{Item, Layout, Model, TypeId, Value};
use fastrand::Rng;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::merge_laws::random_item;
use crate::{compile, decimal, encoded, fold, load, merging, record, rows};

fn extremes() -> Value {
    let texts = [0, 223, 224, 70_000].map(|length| Value::text(&"x".repeat(length)));
    let others = [
        Value::Absent,
        Value::Null,
        Value::Boolean(true),
        Value::Boolean(false),
        Value::Integer(i64::MIN),
        Value::Integer(i64::MAX),
        decimal("-79228162514264337593543950335"),
        decimal("0.0000000000000000000000000001"),
        decimal("1.250"),
        Value::Date(Date::MIN),
        Value::Date(Date::MAX),
        Value::Timestamp(Timestamp::MIN),
        Value::Timestamp(Timestamp::MAX),
        Value::Timestamp(Timestamp::from_nanosecond(-1).unwrap()),
        Value::bad("why"),
    ];
    Value::Record([Value::List(others.into()), Value::List(texts.into())].into())
}

#[test]
fn every_value_comes_back_as_it_was_with_its_digits() {
    let mut bytes = Vec::new();
    put_value(&extremes(), &mut bytes);
    assert_eq!(format!("{:?}", Reader::new(&bytes).value().unwrap()), format!("{:?}", extremes()));
}

#[test]
fn an_item_comes_back_whole_or_is_called_damaged() {
    let model = compile(merging::MODEL);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let item = random_item(&model, rng);
        let bytes = encoded(&item);
        assert_eq!(Item::decode(&bytes).as_ref(), Ok(&item));
        assert!((0..bytes.len()).all(|length| Item::decode(&bytes[..length]) == Err(Damaged)), "seed {seed}");
        assert_eq!(Item::decode(&[&bytes[..], &[0]].concat()), Err(Damaged));
        // A changed byte may still be an item, but nothing done with it may panic.
        for _ in 0..50 {
            let mut changed = bytes.clone();
            changed[rng.usize(..bytes.len())] = if rng.bool() { rng.u8(..12) } else { rng.u8(..) };
            if let Ok(mut other) = Item::decode(&changed) {
                rows(&model, TypeId::at(0), &other);
                other.merge(item.clone());
                rows(&model, TypeId::at(0), &other);
            }
        }
    }
}

#[test]
fn values_that_cannot_be_are_damaged() {
    let tagged = |tag: u8, numbers: &[i64]| {
        let mut bytes = vec![tag];
        numbers.iter().for_each(|number| put_signed(*number, &mut bytes));
        bytes
    };
    for bytes in [
        [9, 1].repeat(100_000),
        tagged(9, &[i64::MAX]),
        tagged(6, &[2026 << 9 | 2 << 5 | 30]),
        tagged(6, &[(65_536 + 2026) << 9 | 1 << 5 | 1]),
        tagged(7, &[Timestamp::MIN.as_second(), -1]),
        tagged(7, &[Timestamp::MAX.as_second(), 2_000_000_000]),
        vec![33, 0xff],
    ] {
        assert_eq!(Reader::new(&bytes).value(), Err(Damaged));
    }
}

fn model(fields: &str, layout: &Layout) -> std::sync::Arc<Model> {
    let stored = serde_json::from_str(&serde_json::to_string(layout).unwrap()).unwrap();
    let text = format!(
        "raw.row.fields = {{ {fields} }}
        items.thing.key = ['number']
        items.thing.from.row = {{ key = ['1'], copy = true, collect.all = {{ key = ['1'], copy = true }} }}
        rows.things = {{ from = 'thing', id = 'number', fields = {{ a = 'a', c = 'c', all = 'all' }} }}"
    );
    compile(&text).with_layout(stored).unwrap()
}

#[test]
fn stored_items_outlive_fields_that_move_come_go_and_change_their_type() {
    let old = model("a = 'text', b = 'text', c = 'text'", &Layout::default());
    let raw = record(&old, TypeId::at(0), &["a", "b", "c"].map(|name| (name, Value::text(name))));
    let mut item = Item::decode(&encoded(&fold(load(&old, 1, &[(TypeId::at(0), raw)])))).unwrap();
    let row = |model: &Model, item: &Item| rows(model, TypeId::at(0), item).remove(0).unwrap().to_string();
    let before = row(&old, &item);

    let new = model("d = 'text', c = 'integer', a = 'text'", old.layout());
    assert_eq!(row(&new, &item), r#"{"id":"1","a":"a","c":null,"all":[{"d":null,"c":null,"a":"a"}]}"#);
    item.merge(fold(load(
        &new,
        2,
        &[(TypeId::at(0), record(&new, TypeId::at(0), &[("c", Value::Integer(3))]))],
    )));
    assert_eq!(row(&new, &item), r#"{"id":"1","a":"a","c":3,"all":[{"d":null,"c":3,"a":"a"}]}"#);

    let back = model("a = 'text', b = 'text', c = 'text'", new.layout());
    assert_eq!((row(&back, &item), back.layout()), (before, new.layout()));
}
