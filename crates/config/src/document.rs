//! Settings files as editors save them: JSON or TOML, in any usual encoding.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::Invalid;

const MAX_KEY_PARTS: usize = 80;
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// These look like the right characters, so nobody finds them unless told.
const PASTED: &str =
    "The file has curly quotes or special spaces, as in text copied from a web page; type them again";

/// Reads JSON (comments and trailing commas allowed) or TOML, told apart by the content.
/// An error names the line, but never quotes it.
pub fn parse_document(bytes: &[u8]) -> Result<Value, Invalid> {
    if bytes.len() > MAX_DOCUMENT_BYTES {
        return Err(Invalid::at("", "the file is larger than 1 MiB; is it the settings file?"));
    }
    let text = duebridge_text::decode(bytes, None).map_err(|error| Invalid::at("", error.to_string()))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Old DOS tools end a file with Ctrl-Z.
    let text = text.trim_end_matches(['\u{1a}', '\0']);
    let json = without_comments(text);
    let parsed = match json.trim_ascii_start().first() {
        None => Err(Invalid::at("", "the file is empty; write the settings in JSON or TOML")),
        Some(b'{') => parse_json(&json),
        Some(_) if has_endless_key(text) => Err(Invalid::at(
            "",
            format!("one entry's dotted keys have more than {MAX_KEY_PARTS} parts; is it the settings file?"),
        )),
        Some(_) => text.parse().map(|table| from_toml(toml::Value::Table(table))).map_err(|error| {
            let error: toml::de::Error = error;
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let cause = error.message().trim().replace('\n', ", ");
            Invalid::at("", format!("line {line} is not valid TOML: {cause} (JSON would start with `{{`)"))
        }),
    };
    parsed.map_err(|error| match text.contains(['\u{a0}', '\u{200b}', '“', '”', '„']) {
        true => Invalid::at("", format!("{error}. {PASTED}")),
        false => error,
    })
}

/// Reads strict JSON. A field that stands twice is an error, since either value might be the one meant.
pub fn parse_json(bytes: &[u8]) -> Result<Value, Invalid> {
    match serde_json::from_slice(bytes) {
        Ok(Unambiguous(value)) => Ok(value),
        Err(error) => Err(Invalid::at("", format!("not valid JSON: {error}"))),
    }
}

/// Blanks out comments and trailing commas, so that lines and columns stay where they were.
fn without_comments(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let (mut at, mut in_string, mut last_comma) = (0, false, None);
    while let Some(&byte) = bytes.get(at) {
        let mut next = at + 1;
        match (byte, bytes.get(next)) {
            (b'\\', _) if in_string => next += 1,
            (b'"', _) => (in_string, last_comma) = (!in_string, None),
            _ if in_string || byte.is_ascii_whitespace() => {}
            (b'/', Some(&kind @ (b'/' | b'*'))) => {
                let close = if kind == b'/' { "\n" } else { "*/" };
                next = text[at + 2..].find(close).map_or(bytes.len(), |end| at + 2 + end + close.len());
                bytes[at..next].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
            (b',', _) => last_comma = Some(at),
            _ => {
                if let (Some(comma), b'}' | b']') = (last_comma.take(), byte) {
                    bytes[comma] = b' ';
                }
            }
        }
        at = next;
    }
    bytes
}

/// The parser limits brackets and dotted keys each by itself, and their product overflows the stack.
fn has_endless_key(toml: &str) -> bool {
    use toml_parser::lexer::TokenKind::{Dot, LeftCurlyBracket, Newline, RightCurlyBracket};
    let (mut dots, mut open) = (0, 0_usize);
    toml_parser::Source::new(toml).lex().any(|token| {
        match token.kind() {
            Dot => dots += 1,
            LeftCurlyBracket => open += 1,
            RightCurlyBracket => open = open.saturating_sub(1),
            Newline if open == 0 => dots = 0,
            _ => {}
        }
        dots >= MAX_KEY_PARTS
    })
}

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        // As text, `inf` and `nan` are refused; as JSON's null they would pass for "left out".
        toml::Value::Float(number) if !number.is_finite() => number.to_string().into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        toml::Value::Table(table) => {
            table.into_iter().map(|(name, value)| (name, from_toml(value))).collect()
        }
    }
}

struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UniqueFields).map(Self)
    }
}

struct UniqueFields;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for UniqueFields {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Unambiguous(v)| v))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((name, Unambiguous(value))) = entries.next_entry::<String, _>()? {
            if fields.contains_key(&name) {
                let name = name.escape_debug().to_string();
                return Err(de::Error::custom(format!("the field `{name:.60}` stands a second time")));
            }
            fields.insert(name, value);
        }
        Ok(Value::Object(fields))
    }
}
