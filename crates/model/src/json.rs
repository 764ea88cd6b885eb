//! Values as the compact JSON of a target's row.

use std::sync::Arc;

use compact_str::CompactString;
use rust_decimal::Decimal;

use crate::{Type, Value};

pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) {
    let special =
        text.bytes().fold(false, |found, byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\'));
    if special {
        // Writing a string into a vector cannot fail.
        let _ = serde_json::to_writer(out, text);
    } else {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    }
}

/// Fails with the reason of a bad value.
pub(crate) fn write(value: &Value, kind: &Type, out: &mut Vec<u8>) -> Result<(), Arc<str>> {
    match (value, kind) {
        (Value::Bad(reason), _) => return Err(reason.clone()),
        _ if value.is_empty() => out.extend_from_slice(b"null"),
        (Value::Text(text), _) => write_text(text, out),
        (Value::Boolean(value), _) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        (Value::Decimal(number), _) => write_decimal(*number, out),
        (Value::Integer(number), Type::Decimal) => write_decimal(Decimal::from(*number), out),
        (Value::Integer(number), _) => out.extend_from_slice(number.to_string().as_bytes()),
        (Value::Date(date), _) if date.year() >= 0 => {
            let digit = |number: i16| b'0' + (number % 10) as u8;
            let (y, m, d) = (date.year(), i16::from(date.month()), i16::from(date.day()));
            out.extend_from_slice(&[b'"', digit(y / 1000), digit(y / 100), digit(y / 10), digit(y), b'-']);
            out.extend_from_slice(&[digit(m / 10), digit(m), b'-', digit(d / 10), digit(d), b'"']);
        }
        (Value::List(elements), Type::List(element_kind)) => {
            out.push(b'[');
            for (index, element) in elements.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write(element, element_kind, out)?;
            }
            out.push(b']');
        }
        (Value::Record(fields), Type::Record(record)) => {
            out.push(b'{');
            for (index, member) in record.members.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_text(&member.name, out);
                out.push(b':');
                write(crate::field(fields, member.slot), &member.kind, out)?;
            }
            out.push(b'}');
        }
        _ => {
            let mut text = CompactString::default();
            value.write_text(&mut text);
            write_text(&text, out);
        }
    }
    Ok(())
}

fn write_decimal(number: Decimal, out: &mut Vec<u8>) {
    let Ok(mut rest) = u64::try_from(number.mantissa().unsigned_abs()) else {
        return write_text(&number.to_string(), out);
    };
    out.extend_from_slice(if number.is_sign_negative() && rest > 0 { b"\"-" } else { b"\"" });
    let (start, mut written) = (out.len(), 0);
    while rest > 0 || written <= number.scale() {
        if written == number.scale() && written > 0 {
            out.push(b'.');
        }
        out.push(b'0' + (rest % 10) as u8);
        (rest, written) = (rest / 10, written + 1);
    }
    out[start..].reverse();
    out.push(b'"');
}

impl Value {
    /// As it would stand in a row, with a bad value as `{"unreadable": reason}`.
    pub fn to_json(&self, kind: &Type) -> serde_json::Value {
        let mut out = Vec::new();
        match write(self, kind, &mut out) {
            Ok(()) => serde_json::from_slice(&out).unwrap_or_default(),
            Err(reason) => serde_json::json!({ "unreadable": &*reason }),
        }
    }
}
