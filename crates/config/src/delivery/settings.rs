use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::api::ApiSettings;
use crate::rules::{bare_url, one_line, rule, within};
use crate::wire::{empty_as_null, is_default, null_as_default, shortest_number};
use crate::{Invalid, check_http_url};

/// Where rows go, and in what form.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Delivery {
    pub method: DeliveryMethod,
    /// `https://host/path`, or `sftp://host:port/folder`.
    #[serde(serialize_with = "empty_as_null", deserialize_with = "null_as_default")]
    #[schema(value_type = Option<String>, example = "https://loader.example.com/v1")]
    pub url: String,
    #[schema(minimum = 1, maximum = 5000)]
    pub batch_size: usize,
    /// How many batches of one object may be on their way to an API at once.
    #[serde(skip_serializing_if = "is_one")]
    #[schema(minimum = 1, maximum = 16)]
    pub max_concurrent_batches: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub api: ApiSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub csv: CsvSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub sftp: SftpSettings,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryMethod {
    #[default]
    Api,
    Sftp,
}

/// How files are put on the SFTP server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SftpSettings {
    /// Writes each file under its final name, for a server that denies renaming.
    pub write_directly: bool,
}

/// How files for SFTP are written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CsvSettings {
    /// A comma, semicolon, tab or `|`.
    pub separator: char,
    /// A point or comma.
    pub decimal_mark: char,
    /// In `strftime` notation, such as `%d.%m.%Y`.
    pub date_format: String,
    /// Keeps a spreadsheet from taking text for a formula.
    pub guard_formulas: bool,
}

/// How often and how patiently one request is tried.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// The first one included.
    #[schema(minimum = 1, maximum = 100)]
    pub attempts: u32,
    /// The longest pause between two attempts.
    #[serde(serialize_with = "shortest_number")]
    #[schema(minimum = 0, maximum = 3600)]
    pub max_wait_seconds: f64,
}

fn is_one(count: &usize) -> bool {
    *count == 1
}

impl Default for Delivery {
    fn default() -> Self {
        let (method, url, api, csv, sftp) = Default::default();
        Self { method, url, batch_size: 5000, max_concurrent_batches: 1, api, csv, sftp }
    }
}

impl Default for CsvSettings {
    fn default() -> Self {
        Self { separator: ',', decimal_mark: '.', date_format: "%Y-%m-%d".into(), guard_formulas: false }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 6, max_wait_seconds: 60.0 }
    }
}

impl Delivery {
    /// Fields are named from here; [`Invalid::nest`] puts them in their place.
    pub fn validate(&self, allow_http: bool) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.check("url", self.check_url(allow_http));
        invalid.check("batch_size", within(self.batch_size, 1..=5000));
        invalid.check("max_concurrent_batches", within(self.max_concurrent_batches, 1..=16));
        invalid.require(
            self.method == DeliveryMethod::Api || self.max_concurrent_batches == 1,
            "max_concurrent_batches",
            "must be 1 for SFTP, whose files have to arrive in the order of their names",
        );
        invalid.nest("api", self.api.validate());
        invalid.nest("csv", self.csv.validate());
        invalid.into_result()
    }

    fn check_url(&self, allow_http: bool) -> Result<(), String> {
        match (self.method, self.url.starts_with("sftp://")) {
            (DeliveryMethod::Api, false) => check_http_url(&self.url, allow_http),
            (DeliveryMethod::Api, true) => Err("is an SFTP address; set `method` to \"sftp\"".into()),
            (DeliveryMethod::Sftp, true) => bare_url(&self.url, "sftp://host:22/folder").map(drop),
            (DeliveryMethod::Sftp, false) => {
                Err("must start with sftp://, or `method` must be \"api\"".into())
            }
        }
    }
}

impl CsvSettings {
    fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.require(
            ",;\t|".contains(self.separator),
            "separator",
            "must be a comma, semicolon, tab or `|`",
        );
        invalid.require(".,".contains(self.decimal_mark), "decimal_mark", "must be a point or a comma");
        // A format that cannot be read back has left out the year, month or day.
        let day = jiff::civil::date(2031, 11, 23);
        let read_back = jiff::fmt::strtime::format(&self.date_format, day)
            .and_then(|text| jiff::civil::Date::strptime(&self.date_format, text));
        let whole = rule(read_back.ok() == Some(day), "must give year, month and day, such as %d.%m.%Y");
        invalid.check("date_format", one_line(&self.date_format, 32).and(whole));
        invalid.into_result()
    }
}

impl Retry {
    pub fn max_wait(&self) -> Duration {
        Duration::try_from_secs_f64(self.max_wait_seconds).unwrap_or_default()
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.check("attempts", within(self.attempts, 1..=100));
        invalid.check("max_wait_seconds", within(self.max_wait_seconds, 0.0..=3600.0));
        invalid.into_result()
    }
}

/// Whether a spreadsheet would take a cell with this text for a formula.
pub fn is_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
