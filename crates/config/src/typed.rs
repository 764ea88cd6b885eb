//! Turns a JSON value into a typed one. Serde's own errors quote the value at fault, and in a settings
//! file that may be a password pasted into the wrong place, so this deserializer words its own.

use std::cell::RefCell;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;

use crate::{Invalid, check_id, suggestion};

/// How many unknown fields are named.
const MOST_UNKNOWN: usize = 20;

/// Reads `value` as a `T`. A struct's field that is null counts as left out.
pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, Invalid> {
    read(Reader(value, None))
}

/// Like [`from_value`], for a document that a later release may have written. It passes over the fields that it does
/// not know, and gives the names of the first few.
pub fn from_newer_value<T: DeserializeOwned>(value: Value) -> Result<(T, Vec<String>), Invalid> {
    let unknown = RefCell::default();
    let known = read(Reader(value, Some(&unknown)))?;
    Ok((known, unknown.into_inner()))
}

fn read<T: DeserializeOwned>(reader: Reader) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(reader).map_err(|error| {
        let mut path =
            if error.path().iter().next().is_none() { String::new() } else { error.path().to_string() };
        let fault = error.into_inner();
        if let Fault::Missing(name) = fault {
            path = if path.is_empty() { name.into() } else { format!("{path}.{name}") };
        }
        let path: String = path.chars().take(120).map(|c| if c.is_control() { '?' } else { c }).collect();
        Invalid::at(path, fault.to_string())
    })
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("is required; add it")]
    Missing(&'static str),
    #[error("{0}")]
    Worded(String),
    /// A type's own message, which may quote the value.
    #[error("{0}")]
    Custom(String),
}

fn in_plain_words(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    match expected.as_str() {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, not negative and not too large",
        "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false, without quotes",
        "a string" => "text in quotes",
        "a character" => "one character in quotes",
        "a sequence" => "a list in square brackets",
        "a date string" => "a date such as 2026-03-31",
        "a timestamp string" => "a time in RFC 3339, such as 2026-03-31T06:00:00Z",
        other if other == "a map" || other.starts_with("struct ") => "an object with named fields",
        other => other,
    }
    .to_owned()
}

impl de::Error for Fault {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self::Custom(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Worded(format!("must be {}", in_plain_words(expected)))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(typed: &str, names: &'static [&'static str]) -> Self {
        Self::Worded(format!("is not a known value; {}", suggestion(typed, names.iter().copied())))
    }

    fn unknown_field(typed: &str, names: &'static [&'static str]) -> Self {
        const CREDENTIALS: [&str; 7] =
            ["password", "username", "token", "api_key", "client_id", "client_secret", "private_key"];
        Self::Worded(if CREDENTIALS.contains(&typed) {
            "is not a known field; credentials belong in a secret, and this document holds only its name"
                .into()
        } else {
            format!("is not a known field; {}", suggestion(typed, names.iter().copied()))
        })
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }
}

/// A value, and where unknown fields are noted if they are passed over.
struct Reader<'a>(Value, Option<&'a RefCell<Vec<String>>>);

impl IntoDeserializer<'_, Fault> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => {
                let expected = in_plain_words(&visitor);
                visitor.visit_string(text).map_err(|fault| match fault {
                    Fault::Custom(_) => Fault::Worded(format!("must be {expected}")),
                    worded => worded,
                })
            }
            Value::Array(items) => SeqDeserializer::new(items.into_iter().map(|item| Reader(item, self.1)))
                .deserialize_any(visitor),
            Value::Object(fields) => visitor
                .visit_map(MapDeserializer::new(fields.into_iter().map(|(k, v)| (k, Reader(v, self.1))))),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let Value::Object(mut fields) = self.0 else {
            return Err(de::Error::invalid_type(Unexpected::Other(""), &visitor));
        };
        fields.retain(|name, value| !(value.is_null() && names.contains(&name.as_str())));
        if let Some(mut unknown) = self.1.map(RefCell::borrow_mut) {
            fields.retain(|name, value| {
                let is_known = names.contains(&name.as_str());
                if !is_known && !value.is_null() && unknown.len() < MOST_UNKNOWN {
                    let name = if check_id(name).is_ok() { name } else { "?" };
                    if !unknown.iter().any(|noted| noted == name) {
                        unknown.push(name.to_owned());
                    }
                }
                is_known
            });
        }
        Reader(Value::Object(fields), self.1).deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.0 {
            Value::String(name) => visitor.visit_enum(name.into_deserializer()),
            _ => Err(de::Error::unknown_variant("", names)),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}
