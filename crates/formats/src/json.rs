//! A JSON array of objects, or objects one after another. Only one object is in memory at a time.

use std::borrow::Cow;
use std::fmt;
use std::io::BufRead;

use duebridge_model::{RawField, RawKind};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cells::{Cell, CellBudget, Ignored, Row, field_named};
use super::error::{Cause, InputError, MAX_DEPTH, MAX_ITEM_BYTES};
use super::text::{Text, TextReader, count_lines};

/// Calls `each` with every object.
pub(super) fn rows<E: From<InputError>>(
    text: &mut Text,
    fields: &[RawField],
    ignored: &mut Ignored,
    mut each: impl FnMut(Row<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let reader = text.reader().map_err(InputError::from)?;
    let mut objects = Objects { reader, line: 1, place: Place::Start, object: Vec::new() };
    while let Some(Object { line, start, text: object }) = objects.next()? {
        let cells = cells(object, fields, ignored, &mut CellBudget::default()).map_err(|error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let line = line + error.line().saturating_sub(1) as u64;
            Cause::Malformed
                .at(line, format!("this is not valid JSON: {cause}; correct it and send all again"))
        })?;
        each(Row { line, start, source: object, cells: Ok(cells) })?;
    }
    Ok(())
}

struct Object<'a> {
    line: u64,
    start: u64,
    text: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    BetweenLines,
    AfterBracket,
    AfterElement,
    AfterComma,
    End,
}

/// Finds where objects start and end, and leaves what is inside them to `serde_json`.
struct Objects<'a> {
    reader: TextReader<'a>,
    line: u64,
    place: Place,
    object: Vec<u8>,
}

impl Objects<'_> {
    fn next(&mut self) -> Result<Option<Object<'_>>, InputError> {
        use Place::*;
        loop {
            let byte = self.reader.fill_buf()?.first().copied();
            self.place = match (self.place, byte) {
                (place, Some(b' ' | b'\t' | b'\n')) => place,
                (Start | BetweenLines | End, None) => return Ok(None),
                (Start | BetweenLines, Some(b'{')) => return self.object(BetweenLines),
                (AfterBracket | AfterComma, Some(b'{')) => return self.object(AfterElement),
                (Start, Some(b'[')) => AfterBracket,
                (AfterElement, Some(b',')) => AfterComma,
                (AfterBracket | AfterElement, Some(b']')) => End,
                (place, byte) => {
                    let cause = match (place, byte) {
                        (_, None) => "the JSON array is never closed, so the body is cut off; send it again",
                        (_, Some(b'/' | b'#')) => "JSON has no comments; take this one out",
                        (AfterComma, Some(b']')) => {
                            "a comma follows the JSON array's last object; take it out"
                        }
                        (AfterElement, _) => "a comma or `]` must follow an object in a JSON array",
                        (End, _) => "something follows the end of the JSON array; send one array a request",
                        _ => "a JSON object must start here; send an array of objects, or one object a line",
                    };
                    return Err(Cause::Malformed.at(self.line, cause));
                }
            };
            self.line += u64::from(byte == Some(b'\n'));
            self.reader.consume(1);
        }
    }

    fn object(&mut self, then: Place) -> Result<Option<Object<'_>>, InputError> {
        self.object.clear();
        self.reader.start_item();
        let (mut depth, mut in_string, mut escaped, mut ended) = (0, false, false, false);
        while !ended {
            let block = self.reader.fill_buf()?;
            let end = block.iter().position(|&byte| {
                match byte {
                    _ if escaped => escaped = false,
                    b'\\' if in_string => escaped = true,
                    b'"' => in_string = !in_string,
                    // No string holds a line end, and stopping here lets the parser name this line.
                    b'\n' if in_string => return true,
                    b'{' | b'[' if !in_string => depth += 1,
                    b'}' | b']' if !in_string => depth -= 1,
                    _ => return false,
                }
                depth == 0 || depth > MAX_DEPTH
            });
            let length = end.map_or(block.len(), |end| end + 1);
            ended = end.is_some() || block.is_empty();
            self.object.extend_from_slice(&block[..length]);
            self.reader.consume(length);
            if self.object.len() > MAX_ITEM_BYTES {
                return Err(InputError::item_too_large(self.line, "a JSON object"));
            }
        }
        if depth > MAX_DEPTH {
            return Err(InputError::too_deep(self.line));
        }
        let start = self.line;
        (self.line, self.place) = (start + count_lines(&self.object), then);
        let object = str::from_utf8(&self.object).map_err(std::io::Error::other)?;
        Ok(Some(Object { line: start, start: self.reader.item_start(), text: object }))
    }
}

pub(super) fn cells<'a>(
    object: &'a str,
    fields: &[RawField],
    ignored: &mut Ignored,
    budget: &mut CellBudget,
) -> serde_json::Result<Vec<Cell<'a>>> {
    let mut deserializer = serde_json::Deserializer::from_str(object);
    let cells = deserializer.deserialize_map(Members { fields, ignored, budget })?;
    deserializer.end().map(|()| cells)
}

struct Members<'a> {
    fields: &'a [RawField],
    ignored: &'a mut Ignored,
    budget: &'a mut CellBudget,
}

#[derive(serde::Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Vec<Cell<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut cells = vec![Cell::Missing; self.fields.len()];
        while let Some((Borrowed(name), value)) = members.next_entry::<_, &RawValue>()? {
            match field_named(self.fields, &name) {
                None => self.ignored.note(&name),
                Some(index) if matches!(cells[index], Cell::Missing) => {
                    cells[index] = cell(value, &self.fields[index], self.ignored, self.budget);
                }
                Some(index) => cells[index] = Cell::Unreadable("stands twice in one object"),
            }
        }
        Ok(cells)
    }
}

fn cell<'a>(
    value: &'a RawValue,
    field: &RawField,
    ignored: &mut Ignored,
    budget: &mut CellBudget,
) -> Cell<'a> {
    let text = value.get();
    match (text.as_bytes().first(), &field.kind) {
        (Some(b'n'), _) => Cell::Clear,
        (Some(b'"'), _) => Borrowed::deserialize(value)
            .map_or(Cell::Unreadable("holds half a Unicode character"), |Borrowed(text)| Cell::written(text)),
        (Some(first), RawKind::Nested { fields, .. }) => {
            let objects = if *first == b'[' { Vec::<&RawValue>::deserialize(value) } else { Ok(vec![value]) };
            if let Err(spent) = objects.iter().flatten().try_for_each(|_| budget.take_record(fields)) {
                return spent;
            }
            objects
                .and_then(|objects| {
                    objects.iter().map(|object| cells(object.get(), fields, ignored, budget)).collect()
                })
                .map_or(Cell::Unreadable("must be a list of objects"), Cell::Rows)
        }
        (Some(b'[' | b'{'), _) => Cell::Unreadable("must be one value, not a list or an object"),
        (Some(b't' | b'f'), _) => Cell::Text(text.into()),
        _ => Cell::Number(text),
    }
}
