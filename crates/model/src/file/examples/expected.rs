//! Holds what an example expects against what came of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value as Json;

use super::given::{Composed, written};
use super::outcome::{self, RowResult};
use crate::error::{Checked, Span};
use crate::file::section::{Section, id_of, index_of};
use crate::tree::{Content, Node};
use crate::{Model, RowType};

/// A row type that any of these names is compared in all four.
const KINDS: [&str; 4] = ["rows", "dropped", "held", "unmappable"];

pub(super) fn compare(
    model: &Model,
    example: &Section<'_>,
    span: Span,
    state: &Composed,
) -> Checked<Vec<String>> {
    let mut row_types = BTreeSet::new();
    for kind in KINDS {
        for (name, node) in example.named(kind)? {
            row_types.insert(id_of(name, node.key_span, "row type", &model.rows, |row| &row.name)?);
        }
    }
    let set_aside = example.read("set_aside", Node::integer)?;
    if row_types.is_empty() && set_aside.is_none() {
        return Err(span.fault("this example expects nothing; add `rows`, `dropped`, `held` or `unmappable`"));
    }
    let mut differences = Vec::new();
    if set_aside.unwrap_or(0) != state.set_aside.len() as i64 {
        let got = format!("{} {:?}", state.set_aside.len(), state.set_aside);
        differences.push(difference("raw rows set aside", set_aside.unwrap_or(0), got));
    }
    for index in row_types {
        let RowType { name, .. } = &model.rows[index];
        let [rows, dropped, held, unmappable] = KINDS.map(|kind| example.get(kind)?.at(&[name]));
        let expected = results(&model.rows[index], rows, held, unmappable)?;
        let mut outcome = outcome::render(model, index, state);
        for id in expected.keys().chain(outcome.rows.keys()).collect::<BTreeSet<_>>() {
            compare_results(
                &format!("{name} {id}"),
                expected.get(id),
                outcome.rows.get(id),
                &mut differences,
            );
        }
        let twice =
            |id| difference(&format!("{name} {id}"), "one row", "rows from several items with this id");
        differences.extend(outcome.repeated.iter().map(twice));
        outcome.dropped.sort();
        let dropped = dropped.map(sorted_texts).transpose()?.unwrap_or_default();
        if dropped != outcome.dropped {
            differences.push(difference(
                &format!("{name}, dropped"),
                Json::from(dropped),
                Json::from(outcome.dropped),
            ));
        }
    }
    Ok(differences)
}

fn difference(what: &str, expected: impl fmt::Display, got: impl fmt::Display) -> String {
    format!("{what}\n  - expected {expected}\n  + got      {got}")
}

fn sorted_texts(node: &Node) -> Checked<Vec<String>> {
    let mut texts =
        node.list().iter().map(|text| Ok(text.text()?.to_owned())).collect::<Checked<Vec<_>>>()?;
    texts.sort();
    Ok(texts)
}

/// What is expected of each id.
fn results(
    row_type: &RowType,
    rows: Option<&Node>,
    held: Option<&Node>,
    unmappable: Option<&Node>,
) -> Checked<BTreeMap<String, RowResult>> {
    let mut results = BTreeMap::new();
    let mut expect = |id: &str, span: Span, result| match results.insert(id.to_owned(), result) {
        Some(_) => Err(span.fault("this id is expected twice; remove one")),
        None => Ok(()),
    };
    let columns: Vec<&str> = row_type.columns().map(|(name, _)| name).chain(["id"]).collect();
    for row in rows.map_or(&[][..], Node::list) {
        for (name, node) in row.table()? {
            index_of(name, node.key_span, "field", columns.iter().copied())?;
        }
        let id = row.at(&["id"]).ok_or_else(|| row.span.fault("`id` is missing here; add it"))?;
        expect(id.text()?, id.span, RowResult::Sent(json(row)?))?;
    }
    for (id, node) in held.map(Node::table).transpose()?.into_iter().flatten() {
        expect(id, node.key_span, RowResult::Held(sorted_texts(node)?))?;
    }
    for (id, node) in unmappable.map(Node::table).transpose()?.into_iter().flatten() {
        expect(id, node.key_span, RowResult::Unmappable(node.text()?.to_owned(), "".into()))?;
    }
    Ok(results)
}

/// TOML has no null and a row has no empty text, so the one stands for the other.
fn json(node: &Node) -> Checked<Json> {
    Ok(match &node.content {
        Content::Text(text, _) if text.is_empty() => Json::Null,
        Content::Integer(number) => Json::from(*number),
        Content::Boolean(value) => Json::from(*value),
        Content::List(nodes) => Json::Array(nodes.iter().map(json).collect::<Checked<_>>()?),
        Content::Table(entries) => Json::Object(
            entries.iter().map(|(name, node)| Ok((name.clone(), json(node)?))).collect::<Checked<_>>()?,
        ),
        _ => Json::from(written(node)?),
    })
}

fn compare_results(what: &str, expected: Option<&RowResult>, got: Option<&RowResult>, out: &mut Vec<String>) {
    match (expected, got) {
        (Some(RowResult::Sent(expected)), Some(RowResult::Sent(got))) => {
            compare_values(what, expected, got, out)
        }
        (Some(RowResult::Held(expected)), Some(RowResult::Held(got)))
            if BTreeSet::from_iter(expected) == BTreeSet::from_iter(got) => {}
        (Some(RowResult::Unmappable(expected, _)), Some(RowResult::Unmappable(got, _)))
            if expected == got => {}
        _ => out.push(difference(what, described(expected), described(got))),
    }
}

/// Fields that the example leaves out may be anything.
fn compare_values(what: &str, expected: &Json, got: &Json, out: &mut Vec<String>) {
    match (expected, got) {
        (Json::Object(expected), Json::Object(got)) => {
            for (name, expected) in expected {
                let what = format!("{what}, {name}");
                match got.get(name) {
                    Some(got) => compare_values(&what, expected, got, out),
                    None => out.push(difference(&what, expected, "no such field")),
                }
            }
        }
        (Json::Array(expected), Json::Array(got)) if expected.len() == got.len() => {
            for (number, (expected, got)) in (1..).zip(expected.iter().zip(got)) {
                compare_values(&format!("{what} no. {number}"), expected, got, out);
            }
        }
        _ if expected == got => {}
        _ => out.push(difference(what, expected, got)),
    }
}

fn described(result: Option<&RowResult>) -> String {
    match result {
        None => "no row".to_owned(),
        Some(RowResult::Sent(row)) => format!("the row {row}"),
        Some(RowResult::Held(names)) => format!("held for {}", names.join(", ")),
        Some(RowResult::Unmappable(code, message)) if message.is_empty() => format!("unmappable, {code}"),
        Some(RowResult::Unmappable(code, message)) => format!("unmappable, {code}: {message}"),
    }
}
