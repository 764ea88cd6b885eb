//! Turns raw items into versioned updates.

use std::sync::Arc;

use duebridge_formats::Conventions;
use duebridge_model::{Mapper, Model, RawTypeId, Record, Stamp, Unreadable, Update};

use crate::calendar::Calendar;
use crate::grouping::{self, GroupingHandler};
use crate::history::SequenceNumber;

/// How far a source's time may be ahead of the hub's. A wrong time zone is less.
const AHEAD_MICROSECONDS: i64 = 24 * 3600 * 1_000_000;

/// The latest time that a version can have in earnest. Nothing would ever replace a value from the year 2062.
pub(crate) fn latest_version(now: SequenceNumber) -> i64 {
    now.time.as_microsecond() + AHEAD_MICROSECONDS
}

/// All that decides which updates a pool's raw items become.
#[derive(Clone)]
pub(crate) struct Mapping {
    pub model: Arc<Model>,
    pub calendar: Calendar,
    pub grouping: Option<Arc<dyn GroupingHandler>>,
}

/// Maps the raw items of one load, in their order.
pub(crate) struct LoadMapper<'a> {
    mapping: &'a Mapping,
    conventions: &'a Conventions,
    mapper: Mapper<'a>,
    updates: Vec<Update>,
    latest: i64,
}

impl Mapping {
    pub(crate) fn of_load<'a>(
        &'a self,
        load: SequenceNumber,
        conventions: &'a Conventions,
    ) -> LoadMapper<'a> {
        let arrival = load.time.as_microsecond();
        let mapper = Mapper::new(&self.model, load.id, arrival, self.calendar.today(), Unreadable::SetAside);
        LoadMapper { mapping: self, conventions, mapper, updates: Vec::new(), latest: latest_version(load) }
    }
}

impl LoadMapper<'_> {
    /// An error is the reason to set the raw item aside.
    pub(crate) fn map(
        &mut self,
        raw_type: RawTypeId,
        record: &Record,
        stamp: &Stamp,
    ) -> Result<&[Update], String> {
        self.updates.clear();
        let mut map = |raw_type, record: &Record| {
            self.mapper.map(raw_type, record, stamp, &mut self.updates).map_err(|reason| reason.to_string())
        };
        match &self.mapping.grouping {
            None => map(raw_type, record)?,
            Some(handler) => {
                let grouped =
                    grouping::apply(&**handler, &self.mapping.model, raw_type, record, self.conventions)?;
                grouped.iter().try_for_each(|(raw_type, record)| map(*raw_type, record))?;
            }
        }
        if self.updates.iter().filter_map(|update| update.change.newest()).any(|it| it.time > self.latest) {
            return Err("its time of change is more than a day in the future; correct it and send it again".into());
        }
        Ok(&self.updates)
    }
}
