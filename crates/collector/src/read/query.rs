//! What each read asks SAP for.

use duebridge_engine::Seen;
use duebridge_model::{self as model, OData, RawField, RawKind, RawType, RowTypeId, Type, Value, field};
use duebridge_source_odata::{Field, Filter, Kind, Literal, Paging, Source, Version};
use jiff::ToSpan;
use jiff::civil::Date;

use crate::itinerary::Read;
use crate::session::Session;
use crate::state::Mode;

/// Only raw types with an `odata` table get into an itinerary.
pub(crate) fn odata(raw: &RawType) -> &OData {
    raw.odata.as_ref().expect("a source that is read has an `odata` table")
}

fn fields<'a>(fields: impl IntoIterator<Item = &'a RawField>) -> Vec<Field> {
    let kind = |field: &RawField| match &field.kind {
        RawKind::Nested { fields: nested, .. } => {
            Kind::Nested(self::fields(nested.iter().collect::<Vec<_>>()))
        }
        RawKind::Scalar(Type::Integer) => Kind::Integer,
        RawKind::Scalar(Type::Decimal) => Kind::Decimal,
        RawKind::Scalar(Type::Date) => Kind::Date,
        RawKind::Scalar(Type::Timestamp) => Kind::Timestamp,
        RawKind::Scalar(Type::Boolean) => Kind::Boolean,
        RawKind::Scalar(_) => Kind::Text,
    };
    fields.into_iter().map(|field| Field { name: field.from.clone(), kind: kind(field) }).collect()
}

/// A read that only looks for documents selects just the key.
pub(crate) fn source(raw: &RawType, read: Read) -> Source {
    let odata = odata(raw);
    let keys_only = matches!(read, Read::Discover | Read::Probe);
    Source {
        service: odata.service.clone(),
        version: if odata.version == 2 { Version::V2 } else { Version::V4 },
        set: odata.set.clone(),
        fields: if keys_only {
            fields(odata.key.iter().map(|&key| &raw.fields[key]))
        } else {
            fields(&raw.fields)
        },
        key: if keys_only { (0..odata.key.len()).collect() } else { odata.key.clone() },
        paging: match odata.paging {
            model::Paging::Key => Paging::Key,
            model::Paging::Skip => Paging::Skip,
            model::Paging::Link => Paging::Link,
        },
        group: usize::from(odata.whole_documents && !keys_only),
    }
}

pub(crate) fn one_of(name: &str, texts: &[String]) -> Filter {
    Filter::Or(texts.iter().map(|text| Filter::Eq(name.to_owned(), Literal::Text(text.clone()))).collect())
}

/// The rows that a scan reads, as a test of stored ones.
#[derive(Clone)]
pub(crate) struct Scanned {
    status: (usize, String),
    cleared: Option<(usize, Date)>,
    company: Option<(usize, Vec<String>)>,
}

impl Scanned {
    pub(crate) fn is_open(&self, row: &[Value]) -> bool {
        field(row, self.status.0).as_str() == self.status.1 && self.in_company(row)
    }

    pub(crate) fn covers(&self, row: &[Value]) -> bool {
        let recent =
            |(slot, from): (usize, Date)| matches!(field(row, slot), Value::Date(day) if *day >= from);
        self.is_open(row) || (self.cleared.is_some_and(recent) && self.in_company(row))
    }

    fn in_company(&self, row: &[Value]) -> bool {
        self.company
            .as_ref()
            .is_none_or(|(slot, codes)| codes.iter().any(|code| code == field(row, *slot).as_str()))
    }
}

impl Session<'_> {
    /// For a read by key, this is what is asked besides the keys.
    pub(crate) fn filter(&self, raw: &RawType, read: Read) -> Option<Filter> {
        let (odata, config) = (odata(raw), &self.host.config);
        let name = |index: usize| raw.fields[index].from.clone();
        let since = |index: usize, day: Date| match raw.fields[index].kind {
            RawKind::Scalar(Type::Timestamp) => {
                Filter::Ge(name(index), Literal::Timestamp(self.host.start_of(day)))
            }
            _ => Filter::Ge(name(index), Literal::Date(day)),
        };
        let changed = |day: Date| odata.delta.iter().map(move |&index| since(index, day));
        let open =
            odata.reconcile.as_ref().map(|how| Filter::Eq(name(how.status), Literal::Text(how.open.clone())));
        let any_of: Vec<Filter> = match (read, self.run.mode, config.sap.start_date) {
            (Read::Rows, Mode::Deep | Mode::Full, _) | (Read::Probe | Read::Wanted, ..) => Vec::new(),
            (Read::Scan, ..) => {
                let cleared = odata.reconcile.as_ref().zip(self.cleared_from(raw));
                open.into_iter().chain(cleared.map(|(how, day)| since(how.cleared_on, day))).collect()
            }
            (Read::Discover, ..) if odata.delta.is_empty() => Vec::new(),
            (Read::Discover, Mode::Full, Some(start)) => open.into_iter().chain(changed(start)).collect(),
            (Read::Rows | Read::Discover, ..) => changed(self.run.first_day).collect(),
        };
        let mut all: Vec<Filter> =
            odata.filter.iter().map(|(index, texts)| one_of(&name(*index), texts)).collect();
        // A parent that an item names is wanted whatever its own company code.
        if !config.company_codes.is_empty() && (odata.whole_documents || read != Read::Wanted) {
            all.extend(odata.company_code.map(|index| one_of(&name(index), &config.company_codes)));
        }
        all.extend((!any_of.is_empty()).then_some(Filter::Or(any_of)));
        (!all.is_empty()).then_some(Filter::And(all))
    }

    /// From when a deep reconciliation compares cleared rows.
    fn cleared_from(&self, raw: &RawType) -> Option<Date> {
        let how = odata(raw).reconcile.as_ref().filter(|_| self.run.mode >= Mode::Deep)?;
        Some(self.today.saturating_sub(how.cleared_days.days())).max(self.host.config.sap.start_date)
    }

    pub(crate) fn scanned(&self, raw: &RawType) -> Option<Scanned> {
        let (odata, codes) = (odata(raw), &self.host.config.company_codes);
        let how = odata.reconcile.as_ref()?;
        Some(Scanned {
            status: (raw.fields[how.status].slot, how.open.clone()),
            cleared: self.cleared_from(raw).map(|day| (raw.fields[how.cleared_on].slot, day)),
            company: odata
                .company_code
                .filter(|_| !codes.is_empty())
                .map(|index| (raw.fields[index].slot, codes.clone())),
        })
    }

    /// Whether a record has, in one of these slots, a day from `first` to the end of the window.
    pub(crate) fn dated(&self, slots: Vec<usize>, first: Option<Date>) -> impl Fn(&[Value]) -> bool + use<> {
        let (zone, last) = (self.host.config.sap.zone(), self.host.day(self.run.to));
        move |record| {
            let Some(first) = first else { return true };
            slots.iter().any(|&slot| match field(record, slot) {
                Value::Date(day) => (first..=last).contains(day),
                Value::Timestamp(time) => {
                    (first..=last).contains(&time.to_zoned_datetime(zone.clone()).date())
                }
                _ => false,
            })
        }
    }

    /// Tells the engine which of a row type's source records were read, and which are dated in the window.
    pub(crate) fn counter(
        &self,
        row_type: RowTypeId,
        only: Option<Scanned>,
    ) -> impl Fn(&[Value]) -> Seen + use<> {
        let row = &self.model.rows[row_type];
        let mut record = &self.model.items[row.item].fields;
        if let Some((_, _, Type::List(element))) =
            record.fields().find(|(_, slot, _)| Some(*slot) == row.each)
            && let Type::Record(element) = &**element
        {
            record = element;
        }
        let source = row.source.map(|raw| &self.model.raws[raw]);
        let slots = source.into_iter().flat_map(|raw| {
            odata(raw).delta.iter().filter_map(|&index| record.slot(&raw.fields[index].name))
        });
        let in_window = self.dated(slots.collect(), self.run.from.map(|from| self.host.day(from)));
        move |record| match &only {
            Some(scanned) if !scanned.covers(record) => Seen::No,
            _ if in_window(record) => Seen::InWindow,
            _ => Seen::Yes,
        }
    }
}
