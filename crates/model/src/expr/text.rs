//! Keys and joined texts, which are written piece by piece into one buffer.

use std::sync::Arc;

use compact_str::CompactString;

use super::env::ABSENT;
use super::functions::{MAX_TEXT_BYTES, bounded, pad_into};
use super::{Env, Expr};
use crate::value::{all_digits, without_zeros};
use crate::{KEY_SEPARATOR, MAX_KEY_BYTES, Value, unpad};

/// What came of appending a value.
enum Appended<'a> {
    /// Nothing but digits, which a key need not be checked for.
    Digits,
    Text,
    /// Absent, null or bad.
    Nothing(&'a Value),
}

impl Expr {
    /// The value of an expression that [appends](Expr::append) by itself.
    #[inline(never)]
    pub(super) fn text<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        let start = env.text.len();
        let value = match self.append("", env) {
            Appended::Nothing(value) => value,
            _ => env.keep(bounded(CompactString::new(&env.text[start..]))),
        };
        env.text.truncate(start);
        value
    }

    /// Appends the value as text, a list's elements each after `separator` but the first.
    #[inline(always)]
    fn append<'a>(&'a self, separator: &str, env: &mut Env<'a>) -> Appended<'a> {
        let value = match self {
            Self::Join(separator, parts) => return join(separator, parts, env),
            Self::Unpad(operand) | Self::Pad(operand, _) => operand.eval(env),
            _ => self.eval(env),
        };
        let Value::Text(text) = value else { return append_other(value, separator, env) };
        match (self, text.as_str()) {
            (Self::Unpad(_), text) if text.len() <= SHORT && all_digits(text) => {
                push(without_zeros(text), &mut env.text)
            }
            (Self::Pad(_, width), text) if text.len() <= SHORT && all_digits(text) && !text.is_empty() => {
                (text.len()..*width).for_each(|_| env.text.push('0'));
                env.text.push_str(text);
            }
            (Self::Unpad(_) | Self::Pad(..), text) => return self.append_unusual(text, env),
            (_, text) => {
                env.text.push_str(text);
                return Appended::Text;
            }
        }
        Appended::Digits
    }

    /// Pads or unpads what is no short number.
    #[inline(never)]
    fn append_unusual<'a>(&self, text: &str, env: &mut Env<'a>) -> Appended<'a> {
        env.steps += text.len() / 8;
        match self {
            Self::Pad(_, width) => pad_into(text, *width, &mut env.text),
            _ => env.text.push_str(unpad(text.trim_ascii())),
        }
        Appended::Text
    }
}

/// Reading a text of up to this length costs no step of its own.
const SHORT: usize = 24;

#[inline(never)]
pub(super) fn unpadded<'a>(operand: &'a Expr, env: &mut Env<'a>) -> &'a Value {
    let value = operand.eval(env);
    let Value::Text(text) = value else { return value };
    env.steps += text.len() / 8;
    let text = if all_digits(text) { without_zeros(text) } else { unpad(text.trim_ascii()) };
    env.keep(bounded(CompactString::new(text)))
}

/// Separators and item numbers are mostly one character, which is not worth a call of `memcpy`.
#[inline(always)]
fn push(text: &str, out: &mut String) {
    match *text.as_bytes() {
        [byte @ ..0x80] => out.push(char::from(byte)),
        _ => out.push_str(text),
    }
}

/// For all but a text.
#[inline(never)]
fn append_other<'a>(value: &'a Value, separator: &str, env: &mut Env<'a>) -> Appended<'a> {
    match value {
        Value::Absent | Value::Null | Value::Bad(_) => return Appended::Nothing(value),
        _ if let Some(reason) = value.fault() => {
            return Appended::Nothing(env.keep(Value::Bad(reason.clone())));
        }
        Value::List(elements) => {
            env.steps += elements.len();
            let start = env.text.len();
            for element in elements.iter().filter(|element| !element.is_empty()) {
                if env.text.len() - start > MAX_TEXT_BYTES {
                    break;
                }
                env.text.push_str(if env.text.len() > start { separator } else { "" });
                element.write_text(&mut env.text);
            }
        }
        _ => value.write_text(&mut env.text),
    }
    Appended::Text
}

/// Skips empty parts, and is absent only if all parts are.
#[inline(never)]
fn join<'a>(separator: &'a Expr, parts: &'a [Expr], env: &mut Env<'a>) -> Appended<'a> {
    let separator = match if let Expr::Constant(value) = separator { value } else { separator.eval(env) } {
        bad @ Value::Bad(_) => return Appended::Nothing(bad),
        separator => separator.as_str(),
    };
    let (start, mut absent) = (env.text.len(), 0);
    for part in parts {
        let before = env.text.len();
        if before > start {
            push(separator, &mut env.text);
        }
        let opened = env.text.len();
        match part.append(separator, env) {
            Appended::Nothing(Value::Absent) => absent += 1,
            bad @ Appended::Nothing(Value::Bad(_)) => return bad,
            _ => {}
        }
        if env.text.len() == opened {
            env.text.truncate(before);
        } else if env.text.len() - start > MAX_TEXT_BYTES {
            env.steps += env.text.len();
            return Appended::Nothing(env.keep(bounded(CompactString::new(&env.text[start..]))));
        }
    }
    env.steps += (env.text.len() - start + separator.len() * parts.len()) / 8;
    if absent < parts.len() { Appended::Text } else { Appended::Nothing(&ABSENT) }
}

type Key = Result<Option<CompactString>, Arc<str>>;

/// The parts joined, or `None` if all are empty.
#[inline(always)]
pub(crate) fn key<'a>(parts: &'a [Expr], env: &mut Env<'a>) -> Key {
    // A parent's id is mostly a field of the row, and fit to be a key as it is.
    if let [Expr::Slot(slot)] = parts
        && let Value::Text(text) = env.stack[*slot]
        && (1..=SHORT).contains(&text.len())
        && !has_control(text)
    {
        return Ok(Some(text.clone()));
    }
    written_key(parts, env)
}

#[inline(never)]
fn written_key<'a>(parts: &'a [Expr], env: &mut Env<'a>) -> Key {
    let (start, mut fault) = (env.text.len(), None);
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            env.text.push(KEY_SEPARATOR);
        }
        let opened = env.text.len();
        match part.append("", env) {
            Appended::Nothing(Value::Bad(reason)) => {
                fault = Some(reason.clone());
                break;
            }
            Appended::Text if has_control(&env.text[opened..]) => {
                fault = Some("a key holds a control character".into())
            }
            _ => {}
        }
    }
    let text = &env.text[start..];
    env.steps += text.len() / 8;
    let key = match fault {
        Some(reason) => Err(reason),
        None if text.len() > MAX_KEY_BYTES => {
            Err(format!("a key is longer than {MAX_KEY_BYTES} bytes").into())
        }
        None => Ok((text.len() >= parts.len().max(1)).then(|| CompactString::new(text))),
    };
    env.text.truncate(start);
    key
}

#[inline]
fn has_control(text: &str) -> bool {
    text.bytes().any(|byte| byte < b' ')
}
