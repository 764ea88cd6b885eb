//! What each read asks SAP for.

use duebridge_config::Sap;
use duebridge_engine::source::{Mode, Read};
use duebridge_model::{
    self as model, Condition, Need, RawField, RawKind, RawType, ReadWhole, Test, Type, Value, field,
};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use super::phases::{Fetch, odata};
use crate::{EntityQuery, Field, Filter, Kind, Literal, Paging, Version};

/// The settings that decide which of SAP's rows a data handler reads.
pub struct Selection {
    pub sap: Sap,
    /// None means all.
    pub company_codes: Vec<String>,
}

fn fields<'a>(fields: impl IntoIterator<Item = &'a RawField>, lacking: &[String]) -> Vec<Field> {
    let kind = |field: &RawField| match &field.kind {
        _ if is_omitted(field, lacking) => Kind::Omitted,
        RawKind::Nested { fields: nested, .. } => {
            Kind::Nested(self::fields(nested.iter().collect::<Vec<_>>(), &[]))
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

/// `lacking` are SAP's names of the optional fields that the service does not have.
pub(super) fn is_omitted(field: &RawField, lacking: &[String]) -> bool {
    field.need == Need::Unused || lacking.contains(&field.from)
}

/// A read that only looks for documents selects just the key.
pub(super) fn entity_query(raw: &RawType, fetch: Fetch, lacking: &[String]) -> EntityQuery {
    let odata = odata(raw);
    let keys_only = matches!(fetch, Fetch::Discover | Fetch::ByField);
    // Paging by position pays for whole documents with requests. A document that is cut just seems to differ.
    let cuts_documents =
        matches!(fetch, Fetch::Window | Fetch::Reopened) && odata.paging != model::Paging::Key;
    EntityQuery {
        service: odata.service.clone(),
        version: if odata.version == 2 { Version::V2 } else { Version::V4 },
        set: odata.set.clone(),
        fields: if keys_only {
            fields(odata.key.iter().map(|&key| &raw.fields[key]), &[])
        } else {
            fields(&raw.fields, lacking)
        },
        key: if keys_only { (0..odata.key.len()).collect() } else { odata.key.clone() },
        paging: match odata.paging {
            model::Paging::Key => Paging::Key,
            model::Paging::Skip => Paging::Skip,
            model::Paging::Link => Paging::Link,
        },
        group: if keys_only || cuts_documents { 0 } else { odata.document },
    }
}

/// Without a `kind`, the field is taken to be text.
pub(super) fn one_of(name: &str, kind: Option<&Kind>, texts: &[String]) -> Filter {
    Filter::Or(texts.iter().map(|text| Filter::Eq(name.to_owned(), literal(kind, text))).collect())
}

fn literal(kind: Option<&Kind>, text: &str) -> Literal {
    let typed = match kind {
        Some(Kind::Integer) => text.parse().map(Literal::Integer).ok(),
        Some(Kind::Decimal) => text.parse().map(Literal::Decimal).ok(),
        Some(Kind::Date) => text.parse().map(Literal::Date).ok(),
        Some(Kind::Timestamp) => text.parse().map(Literal::Timestamp).ok(),
        Some(Kind::Boolean) => text.parse().map(Literal::Boolean).ok(),
        _ => None,
    };
    typed.unwrap_or_else(|| Literal::Text(text.to_owned()))
}

pub(super) fn condition(raw: &RawType, Condition { field, test }: &Condition) -> Filter {
    let name = || raw.fields[*field].from.clone();
    let literal = |value: &Value| match value {
        Value::Text(text) => Literal::Text(text.to_string()),
        Value::Boolean(value) => Literal::Boolean(*value),
        Value::Integer(value) => Literal::Integer(*value),
        Value::Decimal(value) => Literal::Decimal(*value),
        Value::Date(day) => Literal::Date(*day),
        Value::Timestamp(time) => Literal::Timestamp(*time),
        _ => Literal::Null,
    };
    match test {
        Test::OneOf(values) => {
            Filter::Or(values.iter().map(|value| Filter::Eq(name(), literal(value))).collect())
        }
        Test::Above(bound) => Filter::Gt(name(), literal(bound)),
        Test::AtLeast(bound) => Filter::Ge(name(), literal(bound)),
        Test::Below(bound) => Filter::Lt(name(), literal(bound)),
        Test::AtMost(bound) => Filter::Le(name(), literal(bound)),
    }
}

/// The rows that a scan reads, as a test of stored ones.
#[derive(Clone)]
pub(super) struct Scanned {
    /// Without `reconcile`, any row may be open.
    status: Option<(usize, String)>,
    cleared: Option<(usize, Date)>,
    company: Option<(usize, Vec<String>)>,
}

impl Scanned {
    pub(super) fn is_open(&self, row: &[Value]) -> bool {
        self.status.as_ref().is_none_or(|(slot, open)| field(row, *slot).as_str() == open)
            && self.in_company(row)
    }

    pub(super) fn covers(&self, row: &[Value]) -> bool {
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

impl Selection {
    /// When a day begins in SAP's time zone.
    pub(super) fn start_of(&self, day: Date) -> Timestamp {
        day.to_zoned_datetime(self.sap.zone()).map_or(Timestamp::UNIX_EPOCH, |start| start.timestamp())
    }

    pub(super) fn filter(&self, read: &Read, fetch: Fetch) -> Option<Filter> {
        self.filter_in(read.run.mode, read, fetch)
    }

    /// For a read by key, this is what is asked besides the keys.
    pub(super) fn filter_in(&self, mode: Mode, read: &Read, fetch: Fetch) -> Option<Filter> {
        let raw = read.raw();
        let odata = odata(raw);
        let name = |index: usize| raw.fields[index].from.clone();
        let since = |index: usize, day: Date| match raw.fields[index].kind {
            RawKind::Scalar(Type::Timestamp) => {
                Filter::Ge(name(index), Literal::Timestamp(self.start_of(day)))
            }
            _ => Filter::Ge(name(index), Literal::Date(day)),
        };
        let changed = |day: Date| odata.delta.iter().map(move |&index| since(index, day));
        let open =
            odata.reconcile.as_ref().map(|how| Filter::Eq(name(how.status), Literal::Text(how.open.clone())));
        let any_of: Vec<Filter> = match (fetch, mode, self.sap.start_date) {
            (Fetch::Rows, ..) if odata.read_whole == ReadWhole::Always => Vec::new(),
            (Fetch::Rows, Mode::Reconcile, _) if odata.undated_changes => Vec::new(),
            (Fetch::Reopened, ..) => {
                let reset = odata.reconcile.as_ref().and_then(|how| how.reset);
                let reset = reset.map(|index| Filter::Eq(name(index), Literal::Boolean(true)));
                vec![Filter::And(reset.into_iter().chain(open).collect())]
            }
            (Fetch::Rows, Mode::Deep | Mode::Full, _)
            | (Fetch::Metadata | Fetch::ByField | Fetch::ByKey | Fetch::Gone | Fetch::Thin, ..) => Vec::new(),
            (Fetch::Scan, ..) => {
                let cleared = odata.reconcile.as_ref().zip(self.cleared_from(read));
                open.into_iter().chain(cleared.map(|(how, day)| since(how.cleared_on, day))).collect()
            }
            (Fetch::Discover, ..) if odata.delta.is_empty() => Vec::new(),
            (Fetch::Discover, Mode::Full, Some(start)) => open.into_iter().chain(changed(start)).collect(),
            (Fetch::Rows | Fetch::Discover | Fetch::Window, ..) => changed(read.run.first_day).collect(),
        };
        let mut all: Vec<Filter> =
            odata.filter.iter().map(|(index, texts)| one_of(&name(*index), None, texts)).collect();
        all.extend(odata.conditions.iter().map(|it| condition(raw, it)));
        // A parent that an item names is wanted whatever its own company code.
        if !self.company_codes.is_empty() && (odata.whole_documents || fetch != Fetch::ByKey) {
            all.extend(odata.company_code.map(|index| one_of(&name(index), None, &self.company_codes)));
        }
        all.extend((!any_of.is_empty()).then_some(Filter::Or(any_of)));
        (!all.is_empty()).then_some(Filter::And(all))
    }

    /// The rows that the delta reads, as a test of stored ones.
    pub(super) fn in_delta(&self, read: &Read) -> impl Fn(&[Value]) -> bool + use<> {
        let (raw, day) = (read.raw(), read.run.first_day);
        let dates: Vec<usize> = raw.change_dates().map(|date| date.slot).collect();
        let (start, codes, company) = (self.start_of(day), self.company_codes.clone(), raw.company_slot());
        move |row| {
            let is_recent = |&slot: &usize| match field(row, slot) {
                Value::Date(date) => *date >= day,
                Value::Timestamp(time) => *time >= start,
                _ => false,
            };
            let has_code =
                |slot| codes.is_empty() || codes.iter().any(|code| code == field(row, slot).as_str());
            (dates.is_empty() || dates.iter().any(is_recent)) && company.is_none_or(has_code)
        }
    }

    /// Whether a read of all rows would bring this stored one, if SAP still had it.
    pub(super) fn includes(&self, raw: &RawType, row: &[Value]) -> bool {
        let has_code = |slot| self.company_codes.iter().any(|code| code == field(row, slot).as_str());
        self.company_codes.is_empty() || raw.company_slot().is_none_or(has_code)
    }

    /// From when a deep reconciliation compares cleared rows.
    fn cleared_from(&self, read: &Read) -> Option<Date> {
        let how = odata(read.raw()).reconcile.as_ref().filter(|_| read.run.mode >= Mode::Deep)?;
        Some(read.run.today.saturating_sub(how.cleared_days.days())).max(self.sap.start_date)
    }

    pub(super) fn scanned(&self, read: &Read) -> Option<Scanned> {
        let raw = read.raw();
        let odata = odata(raw);
        let codes = &self.company_codes;
        let how = odata.reconcile.as_ref();
        odata.whole_documents.then(|| Scanned {
            status: how.map(|how| (raw.fields[how.status].slot, how.open.clone())),
            cleared: how.map(|how| raw.fields[how.cleared_on].slot).zip(self.cleared_from(read)),
            company: odata
                .company_code
                .filter(|_| !codes.is_empty())
                .map(|index| (raw.fields[index].slot, codes.clone())),
        })
    }
}
