//! Which records count as received, and which of those as changed in the pass's window.

use duebridge_model::{Model, RawTypeId, RowTypeId, Type, Value, field};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// The days whose changes a pass is after. The default holds every day.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Window(pub(crate) Option<Days>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Days {
    first: Date,
    last: Date,
    /// When the first day begins and the last one ends in the source's time zone.
    times: std::ops::Range<Timestamp>,
}

impl Window {
    /// From the day of `from` to the day of `to`, both included.
    pub fn new(from: Timestamp, to: Timestamp, zone: &jiff::tz::TimeZone) -> Self {
        let [first, last] = [from, to].map(|time| zone.to_datetime(time).date());
        let start = |day: Date| day.to_zoned_datetime(zone.clone()).map(|start| start.timestamp());
        let times =
            start(first).unwrap_or(Timestamp::MIN)..last.tomorrow().and_then(start).unwrap_or(Timestamp::MAX);
        Self(Some(Days { first, last, times }))
    }

    /// Whether a record has a day of the window in one of these slots.
    pub fn holds(&self, slots: &[usize], record: &[Value]) -> bool {
        let Some(days) = &self.0 else { return true };
        slots.iter().any(|&slot| match field(record, slot) {
            Value::Date(day) => (days.first..=days.last).contains(day),
            Value::Timestamp(time) => days.times.contains(time),
            _ => false,
        })
    }

    pub fn holds_raw_item(&self, model: &Model, raw_type: RawTypeId, record: &[Value]) -> bool {
        model.raws[raw_type].change_dates().any(|date| self.holds(&[date.slot], record)) || self.0.is_none()
    }
}

/// Whether this pass has read one source record of an item that it has read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seen {
    No,
    Yes,
    InWindow,
}

pub(crate) type Covers<'a> = dyn Fn(&[Value]) -> bool + 'a;

/// Answers that for the source records of one row type.
pub(crate) struct Counter<'a> {
    window: Window,
    /// Where those records hold their dates of change.
    slots: Vec<usize>,
    /// The records that the read covered, if not all.
    covers: Option<&'a Covers<'a>>,
}

impl<'a> Counter<'a> {
    pub(crate) fn new(
        model: &Model,
        row_type: RowTypeId,
        window: &Window,
        covers: Option<&'a Covers<'a>>,
    ) -> Self {
        let row = &model.rows[row_type];
        let mut record = &model.items[row.item].fields;
        if let Some((_, _, Type::List(element))) =
            record.fields().find(|(_, slot, _)| Some(*slot) == row.each)
            && let Type::Record(element) = &**element
        {
            record = element;
        }
        let dates = row.source.into_iter().flat_map(|raw| model.raws[raw].change_dates());
        Self {
            window: window.clone(),
            slots: dates.filter_map(|date| record.slot(&date.name)).collect(),
            covers,
        }
    }

    pub(crate) fn seen(&self, record: &[Value]) -> Seen {
        match self.covers {
            Some(covers) if !covers(record) => Seen::No,
            _ if self.window.holds(&self.slots, record) => Seen::InWindow,
            _ => Seen::Yes,
        }
    }
}
