//! The `each` of a feed or a collection: one list of records, or a path through nested ones.

use std::sync::Arc;

use super::section::{Section, check_name};
use crate::error::Checked;
use crate::expr::{Expr, Scope};
use crate::{RecordType, Type};

/// Gives the lists, the outermost first, and the type of the innermost elements. The fields of each list's
/// elements come into the scope. `depth` is how many values are on the evaluator's stack already.
pub(super) fn each(
    section: &Section<'_>,
    scope: &mut Scope<'_>,
    depth: usize,
) -> Checked<(Vec<Expr>, Option<Arc<RecordType>>)> {
    let Some(node) = section.get("each") else { return Ok((Vec::new(), None)) };
    let names: Vec<&str> = node.text().unwrap_or_default().split('.').map(str::trim).collect();
    let is_path = names.iter().all(|name| check_name(name, node.span).is_ok());
    let first = is_path.then(|| scope.compile(names[0], &|_, _| node.span).ok()).flatten();
    let (outermost, steps) = match first.filter(|first| first.kind.element_record().is_some()) {
        Some(first) => (first, &names[1..]),
        None => (node.expression(scope, &Type::Any)?, &[][..]),
    };
    let elements = |kind: &Type| {
        kind.element_record().cloned().ok_or_else(|| node.span.fault("`each` needs a list of records"))
    };
    let mut record = elements(&outermost.kind)?;
    let mut lists = vec![outermost.expr];
    scope.push_fields(&record);
    for name in steps {
        let member = record.member(name).ok_or_else(|| node.span.unknown("field", name, record.names()))?;
        lists.push(Expr::Field(depth + lists.len() - 1, member.slot));
        record = elements(&member.kind)?;
        scope.push_fields(&record);
    }
    Ok((lists, Some(record)))
}
