//! Fixed conditions on a source's fields, as in `filter`.

use super::globals::literal;
use super::section::index_of;
use crate::error::Checked;
use crate::tree::{Content, Node};
use crate::{Condition, RawField, RawKind, Test, Type, Value};

/// For each field, a value, a list of values, or a table of bounds and `null`.
pub(super) fn compile(node: &Node, fields: &[RawField]) -> Checked<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (name, node) in node.names()? {
        let field = index_of(name, node.key_span, "field", fields.iter().map(|field| &*field.name))?;
        let RawKind::Scalar(kind) = &fields[field].kind else {
            return Err(node.key_span.fault("a filter cannot test a list of records; name a plain field"));
        };
        conditions.extend(tests(node, kind)?.into_iter().map(|test| Condition { field, test }));
    }
    Ok(conditions)
}

fn tests(node: &Node, kind: &Type) -> Checked<Vec<Test>> {
    let value = |node: &Node| {
        let mut written = Type::Any;
        let value = literal(node, &mut written)?;
        if !written.fits(kind) {
            return Err(node.span.fault(format!("this is {written}, but the field is {kind}")));
        }
        Ok(value)
    };
    let mut tests = Vec::new();
    if let Content::Table(_) = node.content {
        let section = node.section(&["gt", "ge", "lt", "le", "null"])?;
        tests.extend(section.read("gt", value)?.map(Test::Above));
        tests.extend(section.read("ge", value)?.map(Test::AtLeast));
        tests.extend(section.read("lt", value)?.map(Test::Below));
        tests.extend(section.read("le", value)?.map(Test::AtMost));
        if let Some(null) = section.get("null") {
            if !null.boolean()? {
                return Err(null
                    .span
                    .fault("write `null = true`; to ask for a value, give a bound such as `ge`"));
            }
            tests.push(Test::OneOf(vec![Value::Null]));
        }
    } else if !node.list().is_empty() {
        tests.push(Test::OneOf(node.list().iter().map(value).collect::<Checked<_>>()?));
    }
    if tests.is_empty() {
        return Err(node
            .span
            .fault("a filter gives a field one value or a list of them, or bounds such as `{ lt = 0 }`"));
    }
    Ok(tests)
}
