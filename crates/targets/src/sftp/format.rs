//! Batches as CSV files.

use std::borrow::Cow;
use std::collections::BTreeMap;

use duebridge_config::{CsvSettings, is_formula};
use duebridge_engine::target::{ColumnKind, Format, Framing, Shape};
use jiff::civil::Date;
use serde_json::value::RawValue;

/// UTF-8 and RFC 4180: `id`, the object's columns, and `deleted`.
pub struct CsvFormat {
    settings: CsvSettings,
}

impl CsvFormat {
    pub fn new(settings: &CsvSettings) -> Self {
        Self { settings: settings.clone() }
    }

    fn line<'a>(&self, cells: impl Iterator<Item = Cow<'a, str>>, out: &mut Vec<u8>) {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(u8::try_from(self.settings.separator).unwrap_or(b','))
            .terminator(csv::Terminator::CRLF)
            .buffer_capacity(512)
            .from_writer(out);
        writer
            .write_record(cells.collect::<Vec<_>>().iter().map(|cell| cell.as_bytes()))
            .expect("memory takes it");
    }

    fn cell<'a>(&self, kind: ColumnKind, json: &'a str) -> Cow<'a, str> {
        if json == "null" {
            return "".into();
        }
        // Numbers, booleans and nested values stand as the JSON has them, so no digit can change.
        let Ok(text) = serde_json::from_str::<String>(json) else { return json.into() };
        let CsvSettings { decimal_mark, date_format, guard_formulas, .. } = &self.settings;
        let cell = match kind {
            ColumnKind::Decimal => text.replace('.', decimal_mark.encode_utf8(&mut [0; 4])),
            ColumnKind::Date => text
                .parse::<Date>()
                .and_then(|date| jiff::fmt::strtime::format(date_format, date))
                .unwrap_or(text),
            ColumnKind::Text if *guard_formulas && is_formula(&text) => format!("'{text}"),
            _ => text,
        };
        cell.into()
    }
}

fn columns(shape: &Shape) -> impl Iterator<Item = (&str, ColumnKind)> {
    let own = shape.columns.iter().map(|column| (column.name.as_str(), column.kind));
    [("id", ColumnKind::Text)].into_iter().chain(own).chain([("deleted", ColumnKind::Boolean)])
}

impl Format for CsvFormat {
    fn framing(&self, shape: &Shape) -> Framing {
        let mut framing = Framing::default();
        self.line(columns(shape).map(|(name, _)| name.into()), &mut framing.head);
        framing
    }

    fn encode(&self, shape: &Shape, row: &[u8], out: &mut Vec<u8>) {
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_slice(row).expect("a row is a JSON object");
        let cells = columns(shape).map(|(name, kind)| match fields.get(name) {
            Some(value) => self.cell(kind, value.get()),
            None if name == "deleted" => "false".into(),
            None => "".into(),
        });
        self.line(cells, out);
    }
}
