//! What an IDoc's control record and segments mean.

use duebridge_model::{Model, RawField, RawKind, RawTypeId, Stamp, TypeList, unpad};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::cells::{Cell, Parsed, same_name, trim};
use super::columns::{Columns, Conventions, Writer};
use super::dates::{self, DateOrder};
use super::error::InputError;
use super::numbers::DecimalMark;
use super::text::Text;
use super::xml::{Element, Found, each_idoc};

const MAX_IDENTITY_BYTES: usize = 200;

pub fn read_idocs<E: From<InputError>>(
    text: &mut Text,
    model: &Model,
    zone: &TimeZone,
    mut each: impl FnMut(Parsed<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let (decimal_mark, date_order) = (Some(DecimalMark::Point), Some(DateOrder::DayFirst));
    let conventions = Conventions { zone: zone.clone(), decimal_mark, date_order };
    let columns: TypeList<RawTypeId, _> =
        model.raws.iter().map(|raw| Columns::new(&raw.fields, &conventions, Writer::Sap)).collect();
    each_idoc(text, |Found { line, source, parent, element }| {
        let control = element.children().find(|child| matches!(child.name(), "EDI_DC40" | "EDI_DC40_U"));
        let (mut stamp, mut identity) = (Stamp::default(), None);
        let content =
            control.ok_or("the IDoc has no control record `EDI_DC40`".to_owned()).and_then(|control| {
                let control = Control(control);
                identity = control.identity()?;
                let raw_type = raw_type(
                    model,
                    Some(control.get("IDOCTYP")).filter(|n| !n.is_empty()).unwrap_or(parent),
                )?;
                stamp = Stamp { time: control.time(zone)?, counter: control.number().into() };
                Ok((raw_type, columns[raw_type].record(&cells(element, &model.raws[raw_type].fields))))
            });
        each(Parsed { line, source, content, stamp, identity })
    })
}

fn raw_type(model: &Model, idoc_type: &str) -> Result<RawTypeId, String> {
    let bare = idoc_type.trim_end_matches(|c: char| c.is_ascii_digit());
    // The number has two digits, and a name such as `ZFI2` may end in one of its own.
    let two_less = idoc_type.get(..idoc_type.len().saturating_sub(2).max(bare.len())).unwrap_or(bare);
    let named = |name| model.raws.find(|raw| raw.idoc && same_name(&raw.name, name));
    [idoc_type, two_less, bare].into_iter().find_map(named).ok_or_else(|| {
        format!("the model has no IDoc type `{bare:.40}`; add it as a raw type with `idoc = true`, and send this again")
    })
}

struct Control<'a>(Element<'a>);

impl<'a> Control<'a> {
    fn get(&self, name: &str) -> &'a str {
        self.0.children().find(|field| field.name() == name).map_or("", |field| trim(field.text()))
    }

    /// Senders other than SAP fill an unused `DOCNUM` with zeros.
    fn number(&self) -> &'a str {
        Some(unpad(self.get("DOCNUM"))).filter(|&number| number != "0").unwrap_or_default()
    }

    fn identity(&self) -> Result<Option<String>, String> {
        let identity = serde_json::json!([self.get("SNDPRN"), self.get("MANDT"), self.number()]).to_string();
        if identity.len() > MAX_IDENTITY_BYTES {
            return Err("`SNDPRN`, `MANDT` or `DOCNUM` is longer than SAP allows".into());
        }
        Ok((!self.number().is_empty()).then_some(identity))
    }

    fn time(&self, zone: &TimeZone) -> Result<Option<Timestamp>, String> {
        let read = |text: &str| dates::read(text, DateOrder::DayFirst)?.timestamp(zone);
        let (serial, date) = (self.get("SERIAL"), self.get("CREDAT"));
        // Some kinds of serialization put a counter there, which says nothing of the time.
        let is_time = serial.len() >= 14 && (serial.starts_with("19") || serial.starts_with("20"));
        if let Some(time) = is_time.then(|| read(serial)).flatten() {
            return Ok(Some(time));
        }
        if date.is_empty() || dates::is_no_date(date) {
            return Ok(None);
        }
        let created = read(format!("{date} {}", self.get("CRETIM")).trim_end());
        created.map(Some).ok_or("`CREDAT` and `CRETIM` are not a date and a time".into())
    }
}

fn cells<'a>(segment: Element<'a>, fields: &[RawField]) -> Vec<Cell<'a>> {
    let mut cells = vec![Cell::Missing; fields.len()];
    for child in segment.children() {
        let Some(index) = fields.iter().position(|field| field.from.eq_ignore_ascii_case(child.name()))
        else {
            continue;
        };
        match (&fields[index].kind, &mut cells[index]) {
            (RawKind::Nested { fields, .. }, Cell::Rows(rows)) => rows.push(self::cells(child, fields)),
            (RawKind::Nested { fields, .. }, cell) => *cell = Cell::Rows(vec![self::cells(child, fields)]),
            (_, cell) if child.children().next().is_some() => {
                *cell = Cell::Unreadable("is a segment, not a field")
            }
            (_, cell @ Cell::Missing) => {
                *cell = match trim(child.text()) {
                    "" => Cell::Missing,
                    "/" => Cell::Keep,
                    text => Cell::Text(text.into()),
                }
            }
            (_, cell) => *cell = Cell::Unreadable("stands twice in one segment"),
        }
    }
    cells
}
