use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::rules::{one_line, rule, within, zone};
use crate::wire::{empty_as_null, null_as_default, shortest_number};
use crate::{Delivery, Invalid, Retry, Schedule, Status};
use crate::{check_http_url, check_id, check_secret_name, check_time_zone, from_value, parse_document};

/// In the order of delivery.
pub const DEFAULT_OBJECTS: [&str; 5] =
    ["debtors", "contract_accounts", "open_items", "payments", "installment_plans"];

/// A year, and the weeks that its audit takes.
pub const JOURNAL_DAYS: u32 = 400;

const CONCURRENT_REQUESTS: usize = 4;

/// One data handler: what to read, where to deliver it, and when. It holds names of secrets, never values.
// `parse` gives a complete one. In a draft, text that is not filled in yet is empty, and null on the wire.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DesiredState {
    #[schema(example = "musterstadt-prod")]
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The customer project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The SAP system in that project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// Set by the control plane.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// Set by the control plane. It grows with every change of the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Set by the control plane.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub created_at: Option<Timestamp>,
    /// Set by the control plane.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub updated_at: Option<Timestamp>,
    /// Set by the control plane once a hub has reported as this handler. The settings below then mean nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_hub: bool,
    /// A bundled or a control plane's variant; without a control plane also a file's path.
    pub variant: String,
    /// Null follows the live version.
    pub variant_version: Option<u32>,
    /// None means all.
    pub company_codes: Vec<String>,
    pub objects: Vec<String>,
    pub schedule: Schedule,
    pub sap: Sap,
    #[serde(serialize_with = "untouched_as_null", deserialize_with = "null_as_default")]
    #[schema(value_type = Option<Delivery>)]
    pub delivery: Delivery,
    pub secrets: Secrets,
    /// Of open items; 0 is never.
    pub reconcile_every_days: u32,
    /// Of master data and recent clearings as well; 0 is never.
    pub deep_reconcile_every_days: u32,
    /// The hour of SAP's time zone from which a day's reconciliation is due. Without it, that is midnight.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 23)]
    pub reconcile_hour: Option<u8>,
    /// Of the raw archive.
    pub retention_days: u32,
    /// How long the journal keeps what was sent; 0 keeps nothing.
    #[serde(skip_serializing_if = "is_usual_journal")]
    pub journal_days: u32,
    pub retry: Retry,
    /// Dates that are no business days.
    #[schema(value_type = Vec<String>, example = json!(["2026-12-25"]))]
    pub holidays: Vec<Date>,
    /// Permits `http://` beyond loopback.
    pub allow_http: bool,
    /// Without it a run stands alone.
    pub control_plane_url: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sap {
    #[serde(serialize_with = "empty_as_null", deserialize_with = "null_as_default")]
    #[schema(value_type = Option<String>, example = "https://api.example.com/s4")]
    pub base_url: String,
    /// Sent as `sap-client`.
    pub client: Option<String>,
    /// The zone of SAP's date fields.
    pub time_zone: String,
    pub page_size: usize,
    pub overlap_days: u32,
    #[serde(serialize_with = "shortest_number")]
    pub max_requests_per_second: Option<f64>,
    #[serde(skip_serializing_if = "is_usual_concurrency")]
    pub max_concurrent_requests: usize,
    /// Bounds the first read.
    #[schema(value_type = Option<String>, format = Date)]
    pub start_date: Option<Date>,
}

/// Names of secrets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    #[serde(serialize_with = "empty_as_null", deserialize_with = "null_as_default")]
    #[schema(value_type = Option<String>)]
    pub sap: String,
    #[serde(serialize_with = "empty_as_null", deserialize_with = "null_as_default")]
    #[schema(value_type = Option<String>)]
    pub loader: String,
    /// Needed when there is a `control_plane_url`.
    pub control_plane: Option<String>,
}

fn is_usual_concurrency(requests: &usize) -> bool {
    *requests == CONCURRENT_REQUESTS
}

fn is_usual_journal(days: &u32) -> bool {
    *days == JOURNAL_DAYS
}

fn untouched_as_null<S: Serializer>(delivery: &Delivery, serializer: S) -> Result<S::Ok, S::Error> {
    Some(delivery).filter(|delivery| **delivery != Delivery::default()).serialize(serializer)
}

impl Default for DesiredState {
    fn default() -> Self {
        Self {
            id: String::new(),
            name: None,
            project: None,
            system: None,
            status: None,
            revision: None,
            created_at: None,
            updated_at: None,
            is_hub: false,
            variant: "s4-fica".into(),
            variant_version: None,
            company_codes: Vec::new(),
            objects: DEFAULT_OBJECTS.map(String::from).into(),
            schedule: Schedule::default(),
            sap: Sap::default(),
            delivery: Delivery::default(),
            secrets: Secrets::default(),
            reconcile_every_days: 1,
            deep_reconcile_every_days: 7,
            reconcile_hour: None,
            retention_days: 90,
            journal_days: JOURNAL_DAYS,
            retry: Retry::default(),
            holidays: Vec::new(),
            allow_http: false,
            control_plane_url: None,
        }
    }
}

impl Default for Sap {
    fn default() -> Self {
        Self {
            base_url: String::new(),
            client: None,
            time_zone: "Europe/Berlin".into(),
            page_size: 5000,
            overlap_days: 3,
            max_requests_per_second: None,
            max_concurrent_requests: CONCURRENT_REQUESTS,
            start_date: None,
        }
    }
}

impl DesiredState {
    /// The objects to send with a variant that has these. The default is the variant's own, if it lacks the usual ones.
    pub fn objects_among(&self, own: &[String]) -> Vec<String> {
        let is_foreign = self.objects == DEFAULT_OBJECTS && self.objects.iter().any(|it| !own.contains(it));
        if is_foreign { own } else { &self.objects }.to_vec()
    }

    /// Reads a `--config` file, JSON or TOML. The result is valid and complete.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        Self::from_json(parse_document(bytes)?)
    }

    /// Reads what a control plane sent, which may be of a later release. Also names the settings that it passed over.
    pub fn from_control_plane(document: Value) -> Result<(Self, Vec<String>), Invalid> {
        let (known, ignored) = crate::from_newer_value::<Self>(document)?;
        Ok((Self::from_json(serde_json::json!(known))?, ignored))
    }

    /// The result is valid and complete.
    pub fn from_json(document: Value) -> Result<Self, Invalid> {
        let state = Self::unchecked(document)?;
        let mut faults = state.validate_draft().err().unwrap_or_default();
        faults.require(
            !state.id.is_empty(),
            "id",
            "is required; add a short name such as \"musterstadt-prod\"",
        );
        for field in state.missing() {
            let remedy = match field {
                "sap.base_url" => "add the address that SAP's service paths start from",
                "delivery" => "add it with the Loader's `url`",
                "secrets.control_plane" if state.control_plane_url.is_none() => continue,
                _ => "add the name of the file or variable that holds this secret",
            };
            faults.add(field, format!("is required; {remedy}"));
        }
        faults.into_result().map(|()| state)
    }

    /// Only names and types are checked: follow it with [`Self::validate_draft`].
    pub fn unchecked(mut document: Value) -> Result<Self, Invalid> {
        // The control plane shows these beside a record.
        if let Some(fields) = document.as_object_mut() {
            fields
                .retain(|name, value| !(matches!(name.as_str(), "missing" | "findings") && value.is_array()));
            fields.retain(|name, value| !(name == "pause" && value.is_object()));
        }
        let mut state: Self = from_value(document)?;
        if state.schedule.time_zone.is_empty() {
            state.schedule.time_zone = state.sap.zone().iana_name().unwrap_or("UTC").into();
        }
        state.secrets.control_plane.take_if(|name| name.is_empty());
        state.sap.client.take_if(|client| client.is_empty());
        Ok(state)
    }

    /// What a control plane's record lacks before it can be deployed.
    pub fn missing(&self) -> Vec<&'static str> {
        let needed = [
            ("sap.base_url", self.sap.base_url.is_empty()),
            ("delivery", self.delivery.url.is_empty()),
            ("secrets.sap", self.secrets.sap.is_empty()),
            ("secrets.loader", self.secrets.loader.is_empty()),
            ("secrets.control_plane", self.secrets.control_plane.is_none()),
        ];
        needed.into_iter().filter(|(_, absent)| *absent).map(|(field, _)| field).collect()
    }

    /// Checks all that is filled in.
    pub fn validate_draft(&self) -> Result<(), Invalid> {
        let mut faults = Invalid::default();
        if !self.id.is_empty() {
            faults.check("id", check_id(&self.id));
        }
        for (field, text) in [("name", &self.name), ("project", &self.project), ("system", &self.system)] {
            faults.check(field, text.as_ref().map_or(Ok(()), |text| one_line(text, 200)));
        }
        faults.check("variant", one_line(&self.variant, 1000));
        faults.require(
            self.variant_version != Some(0),
            "variant_version",
            "starts at 1; null follows the live version",
        );
        faults.check("company_codes", distinct(&self.company_codes, 1000));
        for (index, code) in self.company_codes.iter().take(1000).enumerate() {
            let plain = one_line(code, 10).is_ok() && !code.contains([' ', ',', ';']);
            faults.require(
                plain,
                format!("company_codes[{index}]"),
                "must be one company code, such as \"1000\"",
            );
        }
        faults.require(
            !self.objects.is_empty(),
            "objects",
            "must name an object; leave it out to get all five",
        );
        faults.check("objects", distinct(&self.objects, 64));
        for (index, object) in self.objects.iter().take(64).enumerate() {
            faults.check(format!("objects[{index}]"), check_id(object));
        }
        faults.nest("schedule", self.schedule.validate());
        faults.nest("sap", self.sap.validate(self.allow_http));
        faults.nest("delivery", self.delivery.validate(self.allow_http));
        faults.errors.retain(|error| !(error.field == "delivery.url" && self.delivery.url.is_empty()));
        let Secrets { sap, loader, control_plane } = &self.secrets;
        for (field, name) in
            [("sap", Some(sap)), ("loader", Some(loader)), ("control_plane", control_plane.as_ref())]
        {
            if let Some(name) = name.filter(|name| !name.is_empty()) {
                faults.check(format!("secrets.{field}"), check_secret_name(name));
            }
        }
        faults.check("reconcile_every_days", within(self.reconcile_every_days, 0..=3650));
        faults.check("reconcile_hour", within(self.reconcile_hour.unwrap_or(0), 0..=23));
        faults.check("deep_reconcile_every_days", within(self.deep_reconcile_every_days, 0..=3650));
        faults.check("retention_days", within(self.retention_days, 1..=36500));
        faults.check("journal_days", within(self.journal_days, 0..=36500));
        faults.nest("retry", self.retry.validate());
        faults.require(self.holidays.len() <= 5000, "holidays", "must be at most 5000 dates");
        let plausible = self.holidays.iter().all(|day| day.year() >= 1900);
        faults.require(plausible, "holidays", "must be dates from 1900 on");
        if let Some(url) = &self.control_plane_url {
            faults.check("control_plane_url", check_http_url(url, self.allow_http));
        }
        faults.into_result()
    }
}

fn distinct(names: &[String], most: usize) -> Result<(), String> {
    rule(names.len() <= most, &format!("must have at most {most} entries"))?;
    rule(names.iter().collect::<BTreeSet<_>>().len() == names.len(), "names one entry twice; take one out")
}

impl Sap {
    pub fn zone(&self) -> TimeZone {
        zone(&self.time_zone).unwrap_or(TimeZone::UTC)
    }

    fn validate(&self, allow_http: bool) -> Result<(), Invalid> {
        let mut faults = Invalid::default();
        if !self.base_url.is_empty() {
            faults.check("base_url", check_http_url(&self.base_url, allow_http));
        }
        let three_digits = |client: &String| client.len() == 3 && client.bytes().all(|b| b.is_ascii_digit());
        faults.require(
            self.client.iter().all(three_digits),
            "client",
            "must be three digits, such as \"100\"",
        );
        faults.check("time_zone", check_time_zone(&self.time_zone));
        faults.check("page_size", within(self.page_size, 1..=100_000));
        faults.check("overlap_days", within(self.overlap_days, 0..=3650));
        faults.check("max_concurrent_requests", within(self.max_concurrent_requests, 1..=16));
        if let Some(rate) = self.max_requests_per_second {
            faults.check("max_requests_per_second", within(rate, 0.001..=100_000.0));
        }
        faults.require(
            self.start_date.iter().all(|day| day.year() >= 1900),
            "start_date",
            "must be from 1900 on",
        );
        faults.into_result()
    }
}
