use duebridge_source_odata::{Cell, Error, Field, Kind, Nested, Rows};
use serde_json::{Value, json};

use crate::rig::{assert_says, nested, text};

const V2: &str = r#"{"d":{"__count":"3","results":[
    {"__metadata":{"uri":"a\/b","x":[1,{"y":null}]},"A":"\/Date(1)\/","B":-1.5e3,"N":{"results":[{"C":true},{"C":"ä\n\ud83d\ude00"}]}},
    {"N":{"__metadata":{},"C":false},"A":"a text that is longer than thirty-two bytes, with a \" in it","B":null},
    {"\u0041":"","B":0,"N":null}],"__next":null}}"#;
const V4: &str = r#"{"@odata.context":"x","value":[{"A":"1","B":2,"N":[{"C":"x"}]},{"A":"3","B":4,"N":[]},{"A":"5","B":6,"N":[]}]}"#;

fn fields() -> Vec<Field> {
    vec![text("A"), text("B"), nested("N", vec![text("C")])]
}

fn parse(body: &str) -> Result<Rows, Error> {
    Rows::parse_all(body.into(), &fields())
}

/// Each row as a list of its cells.
fn ours(rows: Nested<'_>, fields: &[Field]) -> Value {
    let value = |cell: Cell<'_>, field: &Field| match (cell, &field.kind) {
        (Cell::Missing, _) => json!({}),
        (Cell::Null, _) => Value::Null,
        (Cell::Boolean(value), _) => value.into(),
        (Cell::Number(digits), _) => serde_json::from_str(digits).unwrap(),
        (Cell::Text(text), _) => text.into(),
        (Cell::Rows(rows), Kind::Nested(inner)) => ours(rows, inner),
        (Cell::Rows(_), _) => panic!("rows in a plain field"),
    };
    rows.map(|row| fields.iter().enumerate().map(|(at, field)| value(row.cell(at), field)).collect::<Value>())
        .collect()
}

fn theirs(rows: &Value, fields: &[Field]) -> Value {
    let rows = match rows.get("results").unwrap_or(rows) {
        Value::Array(rows) => rows.clone(),
        Value::Null => Vec::new(),
        one => vec![one.clone()],
    };
    let value = |row: &Value, field: &Field| match (row.get(&field.name), &field.kind) {
        (None, _) => json!({}),
        (Some(rows), Kind::Nested(inner)) => theirs(rows, inner),
        (Some(value), _) => value.clone(),
    };
    rows.iter().map(|row| fields.iter().map(|field| value(row, field)).collect::<Value>()).collect()
}

#[test]
fn cells_are_found_in_any_order_and_every_form_of_nesting() {
    let long = "a text that is longer than thirty-two bytes, with a \" in it";
    let expected = json!([["/Date(1)/", -1500.0, [[true], ["ä\n😀"]]], [long, null, [[false]]], ["", 0, []]]);
    assert_eq!(ours(parse(V2).unwrap().iter(), &fields()), expected);
    assert_eq!(ours(parse(&format!("\u{feff} {V2}\r\n")).unwrap().iter(), &fields()), expected);
}

#[test]
fn a_number_keeps_its_digits_and_half_an_emoji_stops_nothing() {
    let rows = parse(r#"{"value":[{"A":12345678901234567.89,"B":"x\ud83d","N":[]}]}"#).unwrap();
    let row = rows.get(0).unwrap();
    assert_eq!((row.cell(0), row.text(1)), (Cell::Number("12345678901234567.89"), Some("x\u{fffd}")));
}

#[test]
fn an_archived_page_is_rebuilt_with_only_the_rows_that_counted() {
    let rows = Rows::parse(V4.into(), &fields(), 1..2).unwrap();
    assert_eq!((rows.body(), rows.range()), (V4.as_bytes(), 1..2));
    assert_eq!(ours(rows.iter(), &fields()), json!([["3", 4, []]]));
    assert_says(Rows::parse(V4.into(), &fields(), 1..4).unwrap_err(), &["has 3 rows"]);
}

#[test]
fn a_missing_field_or_an_incomplete_expansion_is_an_error_that_names_it() {
    for (row, words) in [
        (r#""A":1,"N":[]"#, "no row has the field `B`"),
        (r#""A":1,"B":1,"N":[{}]"#, "no row has the field `N/C`"),
        (r#""A":1,"B":{},"N":[]"#, "`B` holds a record"),
        (r#""A":1,"B":1,"N":{"__deferred":{"uri":"x"}}"#, "`N` was not expanded"),
        (r#""A":1,"B":1,"N":{"results":[{"C":1}],"__next":"x"}"#, "part of the nested list `N`"),
        (r#""A":1,"B":1,"N":[{"C":1}],"N@odata.nextLink":"x""#, "part of the nested list `N`"),
    ] {
        assert_says(parse(&format!(r#"{{"value":[{{{row}}}]}}"#)).unwrap_err(), &[words]);
    }
    let rows = parse(r#"{"value":[{"A":1,"B":1,"N":[]},{"A":1,"N":[]}]}"#).unwrap();
    assert_eq!(rows.get(1).unwrap().cell(1), Cell::Missing);
}

#[test]
fn deep_nesting_and_other_encodings_are_refused() {
    assert_says(parse(&format!(r#"{{"value":[{{"X":{}"#, "[".repeat(100_000))).unwrap_err(), &["64 levels"]);
    assert_says(
        Rows::parse_all(b"{\"value\":[{\"A\":\"M\xFCller\"}]}".into(), &fields()).unwrap_err(),
        &["UTF-8"],
    );
}

#[test]
fn a_body_cut_at_any_byte_is_known_to_be_cut() {
    for end in 0..V2.len() {
        assert_says(Rows::parse_all(V2.as_bytes()[..end].into(), &fields()).unwrap_err(), &["cut off"]);
    }
}

#[test]
fn mutated_replies_never_panic_and_agree_with_serde_json() {
    agree_when_mutated(&[V2, V4], &fields());
}

#[test]
fn so_do_rows_that_repeat_the_names_of_the_one_before() {
    let names =
        [4, 11, 12, 13, 28, 29, 44, 45].map(|length| "ABCN".chars().cycle().take(length).collect::<String>());
    let values =
        json!(["", "1234567", "12345678", null, false, true, 12, "ä\"", "x".repeat(31), "x".repeat(32)]);
    let row = |row: usize| -> Value {
        names.iter().enumerate().map(|(at, name)| (name, values[(row * 3 + at) % 10].clone())).collect()
    };
    let body = json!({"value": (0..4).map(row).collect::<Value>(), "filler": " ".repeat(60)}).to_string();
    agree_when_mutated(&[&body], &names.each_ref().map(|name| text(name)));
}

fn agree_when_mutated(replies: &[&str], fields: &[Field]) {
    let (mut random, mut agreed, rounds) =
        (fastrand::Rng::with_seed(7), 0, 10_000_000 / replies[0].len().max(250));
    let alphabet = b"{}[]\",:\\ u019.e-+ntfABCN\xC3\0";
    for _ in 0..rounds {
        let mut body = Vec::from(replies[random.usize(..replies.len())]);
        for _ in 0..random.usize(1..4) {
            let (at, byte) = (random.usize(..body.len()), alphabet[random.usize(..alphabet.len())]);
            let piece = body[at..(at + random.usize(..20)).min(body.len())].to_vec();
            match random.u8(..4) {
                0 => body[at] = byte,
                1 => body.insert(at, byte),
                2 => _ = body.remove(at),
                _ => _ = body.splice(at..at, piece),
            }
        }
        let shown = String::from_utf8_lossy(&body).into_owned();
        match (Rows::parse_all(body.clone(), fields), serde_json::from_slice::<Value>(&body)) {
            (Ok(rows), Ok(json)) => {
                let list = json.get("d").unwrap_or(&json["value"]);
                assert_eq!(ours(rows.iter(), fields), theirs(list, fields), "{shown}");
                agreed += 1;
            }
            // Raw control characters, half surrogate pairs and huge exponents are let through on purpose.
            (Ok(_), Err(error)) => {
                let lenient =
                    ["control character", "surrogate", "hex escape", "out of range", "unicode code point"];
                assert!(lenient.iter().any(|cause| error.to_string().contains(cause)), "{error}: {shown}");
            }
            (Err(error), Ok(_)) => assert!(!error.to_string().contains("cut off"), "{error}: {shown}"),
            (Err(_), Err(_)) => {}
        }
    }
    assert!(agreed > rounds / 10, "{agreed}");
}
