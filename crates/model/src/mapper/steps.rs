//! The small evaluations that feeds and collections have in common.

use std::sync::Arc;

use compact_str::CompactString;

use crate::Value;
use crate::expr::{Env, Expr, key};
use crate::model::{Change, Feed};

/// The error is why the raw item is set aside.
pub(super) type Mapped<T> = Result<T, Arc<str>>;

/// Whether the condition is met, or `otherwise` if there is none.
#[inline(always)]
pub(crate) fn holds<'e>(condition: Option<&'e Expr>, otherwise: bool, env: &mut Env<'e>) -> Mapped<bool> {
    match condition {
        Some(condition) => condition.test(env),
        None => Ok(otherwise),
    }
}

/// Puts the feed's `let`s on the stack.
#[inline(always)]
pub(super) fn bind<'e>(feed: &'e Feed, env: &mut Env<'e>) {
    for binding in &feed.lets {
        let value = binding.eval(env);
        env.stack.push(value);
    }
}

/// Calls `body` with an element of each list of the path on the stack, or just once if the path is empty.
#[inline(always)]
pub(super) fn for_each<'e>(
    path: &'e [Expr],
    env: &mut Env<'e>,
    mut body: impl FnMut(&mut Env<'e>) -> Mapped<()>,
) -> Mapped<()> {
    let depth = env.stack.len();
    match path.split_first() {
        None => body(env)?,
        Some((list, rest)) => descend(list, rest, env, &mut body)?,
    }
    env.stack.truncate(depth);
    Ok(())
}

fn descend<'e>(
    list: &'e Expr,
    rest: &'e [Expr],
    env: &mut Env<'e>,
    body: &mut impl FnMut(&mut Env<'e>) -> Mapped<()>,
) -> Mapped<()> {
    let depth = env.stack.len();
    let list = list.eval(env);
    if let Value::Bad(reason) = list {
        return Err(reason.clone());
    }
    for element in list.parts() {
        env.stack.truncate(depth);
        env.stack.push(element);
        match rest.split_first() {
            None => body(env)?,
            Some((inner, rest)) => descend(inner, rest, env, body)?,
        }
    }
    Ok(())
}

#[inline(always)]
pub(super) fn required_key<'e>(change: &'e Change, env: &mut Env<'e>) -> Mapped<CompactString> {
    key(&change.key, env)?
        .ok_or_else(|| format!("the key `{}` is empty", change.key_fields.join("`, `")).into())
}
