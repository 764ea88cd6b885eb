//! Keys and joined texts, which are written piece by piece into one buffer.

use std::sync::Arc;

use compact_str::CompactString;

use super::env::{ABSENT, NULL};
use super::functions::{MAX_TEXT_BYTES, bounded, pad_into};
use super::{Env, Expr};
use crate::{KEY_SEPARATOR, MAX_KEY_BYTES, Value, unpad};

/// Stands for text that is in the buffer.
static WRITTEN: Value = Value::Text(CompactString::const_new(""));

impl Expr {
    /// The value of an expression that [appends](Expr::append) by itself.
    #[inline(never)]
    pub(super) fn text<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        let start = env.text.len();
        let value = match self.append("", env) {
            Value::Text(_) => env.keep(bounded(CompactString::new(&env.text[start..]))),
            other => other,
        };
        env.text.truncate(start);
        value
    }

    /// Appends the value as text, a list's elements each after `separator` but the first. What it gives only says
    /// whether the value was bad, absent, null or text.
    fn append<'a>(&'a self, separator: &str, env: &mut Env<'a>) -> &'a Value {
        let (operand, width) = match self {
            Self::Join(separator, parts) => return join(separator.eval(env), parts, env),
            Self::Unpad(operand) => (operand, None),
            Self::Pad(operand, width) => (operand, Some(*width)),
            _ => return append_value(self.eval(env), separator, env),
        };
        match (operand.eval(env), width) {
            (Value::Text(text), None) => {
                env.steps += text.len() / 8;
                env.text.push_str(unpad(text.trim_ascii()));
            }
            (Value::Text(text), Some(width)) => pad_into(text, width, env.text),
            (other, _) => return other,
        }
        &WRITTEN
    }
}

fn append_value<'a>(value: &'a Value, separator: &str, env: &mut Env<'a>) -> &'a Value {
    match value {
        Value::Text(text) => env.text.push_str(text),
        Value::Absent | Value::Null | Value::Bad(_) => return value,
        _ if let Some(reason) = value.fault() => return env.keep(Value::Bad(reason.clone())),
        Value::List(elements) => {
            env.steps += elements.len();
            let start = env.text.len();
            for element in elements.iter().filter(|element| !element.is_empty()) {
                if env.text.len() - start > MAX_TEXT_BYTES {
                    break;
                }
                env.text.push_str(if env.text.len() > start { separator } else { "" });
                element.write_text(env.text);
            }
        }
        _ => value.write_text(env.text),
    }
    &WRITTEN
}

/// Skips empty parts, and is absent only if all parts are.
fn join<'a>(separator: &'a Value, parts: &'a [Expr], env: &mut Env<'a>) -> &'a Value {
    if let Value::Bad(_) = separator {
        return separator;
    }
    let (start, separator, mut given) = (env.text.len(), separator.as_str(), false);
    for part in parts {
        let before = env.text.len();
        if before > start {
            env.text.push_str(separator);
        }
        let opened = env.text.len();
        match part.append(separator, env) {
            bad @ Value::Bad(_) => return bad,
            value => given |= !matches!(value, Value::Absent),
        }
        if env.text.len() == opened {
            env.text.truncate(before);
        }
        if env.text.len() - start > MAX_TEXT_BYTES {
            env.steps += env.text.len();
            return env.keep(bounded(CompactString::new(&env.text[start..])));
        }
    }
    env.steps += (env.text.len() - start + separator.len() * parts.len()) / 8;
    if given { &WRITTEN } else { &ABSENT }
}

/// The parts joined, or `None` if all are empty.
pub(crate) fn key<'a>(parts: &'a [Expr], env: &mut Env<'a>) -> Result<Option<CompactString>, Arc<str>> {
    let (start, mut result) = (env.text.len(), &NULL);
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            env.text.push(KEY_SEPARATOR);
        }
        result = part.append("", env);
        if let Value::Bad(_) = result {
            break;
        }
    }
    env.steps += (env.text.len() - start) / 8;
    let text = &env.text[start..];
    let key = match result {
        Value::Bad(reason) => Err(reason.clone()),
        _ if text.bytes().filter(|&byte| byte < b' ').count() > parts.len().saturating_sub(1) => {
            Err("a key holds a control character".into())
        }
        _ if text.len() > MAX_KEY_BYTES => Err(format!("a key is longer than {MAX_KEY_BYTES} bytes").into()),
        _ => Ok((text.len() >= parts.len().max(1)).then(|| CompactString::new(text))),
    };
    env.text.truncate(start);
    key
}
