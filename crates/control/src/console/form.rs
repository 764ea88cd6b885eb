//! The fields that describe a handler, and the way between what is typed and the record.

use std::collections::BTreeMap;

use duebridge_config::{DesiredState, Invalid};
use jiff::civil::Date;
use serde_json::{Value, json};

use super::visit::Visit;
use crate::app::{check_no_token, find_token};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Required,
    Text,
    Url,
    SecretName,
    Zone,
    Number,
    Rate,
    Day,
    Words,
    Days,
    Flag,
    Variant,
    Method,
    Objects,
}

pub(super) struct Field {
    /// In the record; also the input's name and id.
    pub path: &'static str,
    pub kind: Kind,
    pub label: &'static str,
    pub hint: &'static str,
}

pub(super) struct Section {
    pub title: &'static str,
    pub about: &'static str,
    pub fields: &'static [Field],
}

const fn field(path: &'static str, kind: Kind, label: &'static str, hint: &'static str) -> Field {
    Field { path, kind, label, hint }
}

#[rustfmt::skip]
pub(super) const SECTIONS: [Section; 7] = [
    Section { title: "Handler", about: "A name, a project and a system are enough for a draft.", fields: &[
        field("name", Kind::Required, "Name", ""),
        field("id", Kind::Text, "Id", "Made from the name if left empty. It cannot change."),
        field("project", Kind::Required, "Project", "The customer project."),
        field("system", Kind::Required, "System", "The SAP system in it, such as prod."),
    ] },
    Section { title: "Schedule", about: "When runs start.", fields: &[
        field("schedule.cron", Kind::Text, "Cron expression", "Minute, hour, day, month, weekday: `0 6 * * MON-FRI`."),
        field("schedule.time_zone", Kind::Zone, "Time zone", "SAP's if left empty."),
        field("holidays", Kind::Days, "Holidays", "Dates on which no postings are expected, such as 2026-12-25."),
    ] },
    Section { title: "What is read", about: "The variant maps SAP's fields to the Loader's.", fields: &[
        field("variant", Kind::Variant, "Variant", ""),
        field("variant_version", Kind::Number, "Variant version", "Follows the live version if left empty."),
        field("company_codes", Kind::Words, "Company codes", "Such as `1000, 2000`. All if left empty."),
        field("sap.start_date", Kind::Day, "Start date", "Bounds the first read."),
        field("objects", Kind::Objects, "Objects", ""),
    ] },
    Section { title: "SAP", about: "Where its OData services are.", fields: &[
        field("sap.base_url", Kind::Url, "SAP address", "What the service paths start from: `https://api.example.com/s4`."),
        field("sap.client", Kind::Text, "SAP client", "Three digits, if the address needs one."),
        field("sap.time_zone", Kind::Zone, "SAP's time zone", "That of its date fields."),
        field("sap.page_size", Kind::Number, "Rows per request", ""),
        field("sap.overlap_days", Kind::Number, "Overlap in days", "Read again, to catch late postings."),
        field("sap.max_requests_per_second", Kind::Rate, "Requests per second", "No cap if left empty."),
        field("sap.max_concurrent_requests", Kind::Number, "Requests at once", "4 if left empty."),
    ] },
    Section { title: "Delivery", about: "How rows reach the Loader.", fields: &[
        field("delivery.method", Kind::Method, "Method", ""),
        field("delivery.batch_size", Kind::Number, "Rows per batch", ""),
        field("delivery.url", Kind::Url, "Loader address", "`https://host/path`, or `sftp://host:22/folder`."),
        field("allow_http", Kind::Flag, "Allow http:// addresses", "Credentials then travel unencrypted."),
    ] },
    Section { title: "Secret names", about: "Names only. The values stay where the handler runs.", fields: &[
        field("secrets.sap", Kind::SecretName, "Name of SAP's secret", "Such as `sap`."),
        field("secrets.loader", Kind::SecretName, "Name of the Loader's secret", "Such as `loader`."),
        field("secrets.control_plane", Kind::SecretName, "Name of the control plane's secret", "Such as `control-plane`. It holds the collector token."),
    ] },
    Section { title: "Upkeep", about: "Checks against SAP, and the archive of its pages.", fields: &[
        field("reconcile_every_days", Kind::Number, "Days between reconciliations", "Of open items; 0 is never."),
        field("deep_reconcile_every_days", Kind::Number, "Days between deep reconciliations", "Of master data too; 0 is never."),
        field("reconcile_hour", Kind::Number, "Hour of the reconciliation", "0 to 23, in SAP's time zone. Midnight if left empty."),
        field("retention_days", Kind::Number, "Retention in days", "Of the raw archive."),
    ] },
];

pub(super) fn fields() -> impl Iterator<Item = &'static Field> {
    SECTIONS.iter().flat_map(|section| section.fields)
}

/// The field that an error's path, such as `company_codes[1]`, belongs to.
pub(super) fn field_at(path: &str) -> Option<&'static Field> {
    let path = if path == "delivery" { "delivery.url" } else { path.split('[').next()? };
    fields().find(|field| field.path == path)
}

/// Each field's text, by its path.
#[derive(Clone)]
pub(super) struct Typed(BTreeMap<&'static str, String>);

impl Typed {
    pub(super) fn of_record(record: &DesiredState) -> Self {
        let mut document = json!(record);
        document["delivery"] = json!(record.delivery);
        Self(fields().map(|field| (field.path, text(slot(&mut document, field.path)))).collect())
    }

    pub(super) fn of_form(visit: &Visit) -> Self {
        let text = |path| {
            let values = visit.fields.iter().filter(|(name, _)| name == path);
            values.map(|(_, value)| value.trim()).collect::<Vec<_>>().join(", ")
        };
        Self(fields().map(|field| (field.path, text(field.path))).collect())
    }

    /// From what [`Self::encoded`] gave.
    pub(super) fn decoded(text: &str) -> Option<Self> {
        let mut texts: BTreeMap<String, String> = serde_json::from_str(text).ok()?;
        Some(Self(fields().map(|field| (field.path, texts.remove(field.path).unwrap_or_default())).collect()))
    }

    pub(super) fn encoded(&self) -> String {
        json!(self.0).to_string()
    }

    pub(super) fn set(&mut self, path: &'static str, text: &str) {
        self.0.insert(path, text.into());
    }

    /// Whether both mean the same in this field, however it is spelt.
    pub(super) fn agrees(&self, other: &Self, field: &Field) -> bool {
        let meaning = |typed: &Self| {
            let mut value = value(field.kind, typed.get(field.path)).ok()?;
            if let Some(list) = value.as_array_mut() {
                list.sort_by_key(ToString::to_string);
            }
            Some(value)
        };
        self.get(field.path) == other.get(field.path)
            || meaning(self).is_some_and(|own| Some(own) == meaning(other))
    }

    pub(super) fn get(&self, path: &str) -> &str {
        self.0.get(path).map_or("", String::as_str)
    }

    /// `base` with the form laid over it, so that settings which the form lacks are kept.
    /// A field that cannot be read is a fault, and stays as it was.
    pub(super) fn document(&self, base: &DesiredState) -> (Value, Invalid) {
        let (mut document, mut faults) = (json!(base), Invalid::default());
        for field in fields() {
            let text = self.get(field.path);
            match check_no_token(text).and_then(|()| Ok(value(field.kind, text)?)) {
                Ok(value) => *slot(&mut document, field.path) = value,
                Err(message) => faults.add(field.path, message),
            }
        }
        (document, faults)
    }

    /// Takes out of refused fields what may be a credential, so that it is not sent back.
    pub(super) fn withhold(&mut self, faults: &Invalid) {
        self.0.values_mut().filter(|text| find_token(text).is_some()).for_each(String::clear);
        for field in faults.errors.iter().filter_map(|fault| field_at(&fault.field)) {
            let typed = self.get(field.path);
            let kept = match (field.kind, typed.rsplit_once('@')) {
                (Kind::SecretName, _) => String::new(),
                (Kind::Url, Some((user, rest))) if !user.contains(['?', '#']) => {
                    format!("{}{rest}", user.find("://").map_or("", |at| &user[..at + 3]))
                }
                (Kind::Url, Some(_)) => String::new(),
                (Kind::Url, None) => typed.into(),
                _ => continue,
            };
            self.0.insert(field.path, kept.split(['?', '#']).next().unwrap_or_default().into());
        }
    }
}

fn slot<'a>(document: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(document, |value, name| &mut value[name])
}

fn text(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(false) => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c == ',' || c == ';').filter(|word| !word.is_empty())
}

fn value(kind: Kind, text: &str) -> Result<Value, &'static str> {
    let day = |text: &str| {
        let german = || Date::strptime("%d.%m.%Y", text);
        text.parse()
            .or_else(|_| german())
            .map(|day: Date| json!(day))
            .map_err(|_| "write dates as 2026-12-25")
    };
    match kind {
        Kind::Required if text.is_empty() => Err("is required"),
        Kind::Objects if text.is_empty() => Err("choose at least one"),
        Kind::Flag => Ok(json!(!text.is_empty())),
        // Null is the default.
        _ if text.is_empty() => Ok(Value::Null),
        // Whoever types 5.000 means five thousand as often as five.
        Kind::Number => {
            text.parse::<u32>().map(Value::from).map_err(|_| "must be a whole number, without separators")
        }
        Kind::Rate => match text.parse::<u32>() {
            Ok(whole) => Ok(json!(whole)),
            Err(_) => text
                .parse()
                .ok()
                .filter(|_| !text.ends_with(".000"))
                .map(Value::Number)
                .ok_or("must be a number such as 2 or 0.5"),
        },
        Kind::Day => day(text),
        Kind::Days => words(text).map(day).collect(),
        Kind::Words | Kind::Objects => Ok(words(text).collect()),
        _ => Ok(text.into()),
    }
}
