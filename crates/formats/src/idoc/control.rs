//! What an IDoc's control record says.

use duebridge_model::{Stamp, unpad};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::xml::Element;
use crate::cells::trim;
use crate::dates::{self, DateOrder};

const MAX_IDENTITY_BYTES: usize = 200;

/// An IDoc that a tool has written may have none, and then all its fields are empty.
pub(super) struct Control<'a>(Option<Element<'a>>);

pub(super) fn is_control(element: &Element<'_>) -> bool {
    element.name().get(..6).is_some_and(|start| start.eq_ignore_ascii_case("EDI_DC"))
}

impl<'a> Control<'a> {
    pub(super) fn of(idoc: Element<'a>) -> Self {
        Self(idoc.children().find(is_control))
    }

    pub(super) fn get(&self, name: &str) -> &'a str {
        let field =
            self.0.and_then(|record| record.children().find(|it| it.name().eq_ignore_ascii_case(name)));
        field.map_or("", |field| trim(field.text()))
    }

    /// Senders other than SAP fill an unused `DOCNUM` with zeros.
    fn number(&self) -> &'a str {
        Some(unpad(self.get("DOCNUM"))).filter(|&number| number != "0").unwrap_or_default()
    }

    /// The sender, the client and the number, if it has a number.
    pub(super) fn full_number(&self) -> Result<Option<String>, String> {
        let full = serde_json::json!([self.get("SNDPRN"), self.get("MANDT"), self.number()]).to_string();
        if full.len() > MAX_IDENTITY_BYTES {
            return Err("`SNDPRN`, `MANDT` or `DOCNUM` is longer than SAP allows".into());
        }
        Ok((!self.number().is_empty()).then_some(full))
    }

    pub(super) fn stamp(&self, zone: &TimeZone) -> Result<Stamp, String> {
        Ok(Stamp { time: self.time(zone)?, counter: self.number().into() })
    }

    pub(super) fn time(&self, zone: &TimeZone) -> Result<Option<Timestamp>, String> {
        let read = |text: &str| {
            let moment = dates::read(text, DateOrder::DayFirst)?;
            // The IDocs of the hour that autumn repeats all get one time, so that their numbers order them.
            moment.clock_change(zone).filter(|_| !self.number().is_empty()).or_else(|| moment.timestamp(zone))
        };
        let serial = self.get("SERIAL");
        // Some kinds of serialization put a counter there, which says nothing of the time.
        let is_time = serial.len() >= 14 && (serial.starts_with("19") || serial.starts_with("20"));
        if let Some(time) = is_time.then(|| read(serial)).flatten() {
            return Ok(Some(time));
        }
        let date = self.get("CREDAT");
        if date.is_empty() || dates::is_no_date(date) {
            return Ok(None);
        }
        let created = read(format!("{date} {}", self.get("CRETIM")).trim_end());
        created.map(Some).ok_or("`CREDAT` and `CRETIM` are not a date and a time".into())
    }
}
