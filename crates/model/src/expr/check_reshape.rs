//! Types the calls of [`Reshape`].

use regex_lite::RegexBuilder;

use super::compiled::{Expr, Loop};
use super::parser::{Form, Syntax};
use super::reshape::Reshape;
use super::scope::Scope;
use crate::error::{Checked, Span};
use crate::{Type, Value};

/// Each function's name, and how a call of it is written.
pub(super) const RESHAPES: [(&str, &str); 5] = [
    ("split", "split(text, separator)"),
    ("matches", "matches(text, 'pattern')"),
    ("flatten", "flatten(list of lists)"),
    ("distinct", "distinct(list)"),
    ("to_map", "list.to_map(x, key, value)"),
];

/// The time of a match grows with the size of the compiled pattern.
const MAX_PATTERN_BYTES: usize = 16 << 10;

pub(super) fn check_reshape(
    scope: &mut Scope<'_>,
    (name, usage): (&str, &str),
    span: Span,
    parts: &[Syntax<'_>],
) -> Checked<(Expr, Type)> {
    let misused = || span.fault(format!("write `{usage}`"));
    let call = |reshape, value| Expr::Reshape(reshape, [value, Expr::Constant(Value::Null)].into());
    let Some((first, rest)) = parts.split_first() else { return Err(misused()) };
    let (value, kind) = scope.check(first)?;
    Ok(match (name, &kind, rest) {
        ("split", Type::Text, [separator]) => {
            let arguments = [value, scope.check_as(separator, &Type::Text)?];
            (Expr::Reshape(Reshape::Split, arguments.into()), Type::list(Type::Text))
        }
        ("matches", Type::Text, [pattern]) => (call(matcher(scope, pattern)?, value), Type::Boolean),
        ("flatten", Type::List(inner), []) if matches!(**inner, Type::List(_)) => {
            (call(Reshape::Flatten, value), Type::clone(inner))
        }
        ("distinct", Type::List(_), []) => (call(Reshape::Distinct, value), kind.clone()),
        ("to_map", Type::List(element), [Syntax { form: Form::Name(variable), .. }, key, entry]) => {
            scope.push(variable, Type::clone(element), Vec::new());
            let key = scope.check_as(key, &Type::Text)?;
            let (entry, entry_kind) = scope.check(entry)?;
            scope.pop();
            let pairs = Expr::Loop(Loop::Map, [value, Expr::Record(vec![key, entry])].into());
            (call(Reshape::ToMap, pairs), Type::Map(entry_kind.into()))
        }
        _ => return Err(misused()),
    })
}

fn matcher(scope: &mut Scope<'_>, pattern: &Syntax<'_>) -> Checked<Reshape> {
    let Expr::Constant(Value::Text(text)) = scope.check_as(pattern, &Type::Text)? else {
        return Err(pattern.span.fault("the pattern must be text in quotes, or a constant"));
    };
    scope.globals.spend(MAX_PATTERN_BYTES, pattern.span)?;
    match RegexBuilder::new(&text).size_limit(MAX_PATTERN_BYTES).build() {
        Ok(regex) => Ok(Reshape::Matches(regex.into())),
        Err(error) => Err(pattern.span.fault(format!("this regular expression cannot be used: {error}"))),
    }
}
