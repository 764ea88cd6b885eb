//! The hub's settings file.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::Path;

use duebridge_config::{
    ApiSettings, CsvSettings, Delivery, DeliveryMethod, Invalid, JOURNAL_DAYS, Retry, SftpSettings,
    check_http_url, check_id, check_secret_name, check_time_zone, from_value, parse_document,
};
use duebridge_engine::IntermediateStates;
use duebridge_formats::{Quoting, Separator};
use duebridge_model::{Model, RowTypeId, bundled};
use duebridge_text::DecodeError;
use serde::Deserialize;

use crate::error::StartError;
use crate::names::check_known;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Tells this hub from others on its database.
    pub id: Option<String>,
    pub model: String,
    pub api_secret: String,
    pub max_composition_size: u64,
    pub max_body_mib: u64,
    pub retention_days: u32,
    pub journal_days: u32,
    pub allow_http: bool,
    /// For targets without their own.
    pub retry: Retry,
    pub control_plane: Option<ControlPlaneConfig>,
    pub pools: BTreeMap<String, PoolConfig>,
    pub targets: BTreeMap<String, TargetConfig>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ControlPlaneConfig {
    pub url: String,
    /// The id of the data handler that the hub reports as.
    pub handler: String,
    pub secret: String,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolConfig {
    pub feeds: Vec<String>,
    pub time_zone: String,
    pub targets: Vec<String>,
    pub compose: Trigger,
    pub publish: Trigger,
    /// These four are for lists that leave them open.
    pub separator: Option<Separator>,
    pub header_line: Option<NonZero<u32>>,
    pub quoting: Option<Quoting>,
    pub encoding: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    #[default]
    Auto,
    Manual,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TargetConfig {
    method: DeliveryMethod,
    url: String,
    batch_size: Option<usize>,
    max_concurrent_batches: Option<usize>,
    api: ApiSettings,
    csv: CsvSettings,
    sftp: SftpSettings,
    pub secret: String,
    pub retry: Option<Retry>,
    pub intermediate_states: IntermediateStates,
    /// The row types that it is sent; all, if empty.
    pub objects: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            id: None,
            model: String::new(),
            api_secret: String::new(),
            max_composition_size: 50_000,
            max_body_mib: 256,
            retention_days: 30,
            journal_days: JOURNAL_DAYS,
            allow_http: false,
            retry: Retry::default(),
            control_plane: None,
            pools: BTreeMap::new(),
            targets: BTreeMap::new(),
        }
    }
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self {
            feeds: Vec::new(),
            time_zone: "Europe/Berlin".into(),
            targets: Vec::new(),
            compose: Trigger::Auto,
            publish: Trigger::Auto,
            separator: None,
            header_line: None,
            quoting: None,
            encoding: None,
        }
    }
}

impl TargetConfig {
    pub(crate) fn delivery(&self) -> Delivery {
        let (Self { method, url, api, csv, sftp, .. }, usual) = (self.clone(), Delivery::default());
        let batch_size = self.batch_size.unwrap_or(usual.batch_size);
        let max_concurrent_batches = self.max_concurrent_batches.unwrap_or(usual.max_concurrent_batches);
        Delivery { method, url, batch_size, max_concurrent_batches, api, csv, sftp }
    }

    pub(crate) fn address(&self) -> String {
        self.url.trim_end_matches('/').to_owned()
    }

    pub(crate) fn rows(&self, model: &Model) -> Vec<RowTypeId> {
        let sent = |row: &RowTypeId| self.objects.is_empty() || self.objects.contains(&model.rows[*row].name);
        model.rows.ids().filter(sent).collect()
    }
}

impl Config {
    /// A model's path is relative to the settings file.
    pub(crate) fn read(file: &Path) -> Result<(Self, Model), StartError> {
        let at_fault = |invalid: Invalid| StartError::configuration(format!("{}: {invalid}", file.display()));
        let bytes = std::fs::read(file).map_err(|error| {
            StartError::configuration(format!("cannot read {}: {error}; check `--config`", file.display()))
        })?;
        let config: Self = parse_document(&bytes).and_then(from_value).map_err(at_fault)?;
        let text = config.model_text(file.parent().unwrap_or(Path::new("."))).map_err(at_fault)?;
        let model = Model::compile(&config.model, &text).map_err(StartError::configuration)?;
        config.validate(&model).map_err(at_fault)?;
        Ok((config, model))
    }

    fn model_text(&self, folder: &Path) -> Result<String, Invalid> {
        if let Some(text) = bundled::text(&self.model) {
            return Ok(text.to_owned());
        }
        let beside = folder.join(&self.model);
        duebridge_text::read_file(if beside.exists() { &beside } else { Path::new(&self.model) }).map_err(
            |error| {
                let names = bundled::names().collect::<Vec<_>>().join(", ");
                let cause = if self.model.is_empty() {
                    "is missing".into()
                } else {
                    format!("cannot be read ({error})")
                };
                Invalid::at("model", format!("{cause}; give the path of a model file, or one of {names}"))
            },
        )
    }

    fn validate(&self, model: &Model) -> Result<(), Invalid> {
        let mut faults = Invalid::default();
        faults.check("id", self.id.as_deref().map_or(Ok(()), check_id));
        faults.check("api_secret", check_secret_name(&self.api_secret));
        let sizes = (1..=10_000_000).contains(&self.max_composition_size);
        faults.require(sizes, "max_composition_size", "must be from 1 to 10000000");
        faults.require((1..=2048).contains(&self.max_body_mib), "max_body_mib", "must be from 1 to 2048");
        faults.require(self.retention_days <= 36_500, "retention_days", "must be at most 36500");
        faults.require(self.journal_days <= 36_500, "journal_days", "must be at most 36500");
        faults.require(!self.pools.is_empty(), "pools", "is missing; add a table such as [pools.customers]");
        faults.nest("retry", self.retry.validate());
        if let Some(ControlPlaneConfig { url, handler, secret }) = &self.control_plane {
            faults.check("control_plane.url", check_http_url(url, self.allow_http));
            faults.check("control_plane.handler", check_id(handler));
            faults.check("control_plane.secret", check_secret_name(secret));
        }
        let mut feeds = Vec::new();
        for (name, pool) in &self.pools {
            let at = |field: &str| format!("pools.{name}.{field}");
            faults.check(format!("pools.{name}"), check_id(name));
            faults.check(at("time_zone"), check_time_zone(&pool.time_zone));
            if let Err(unknown @ DecodeError::UnknownCharset) =
                duebridge_text::decode(b"", pool.encoding.as_deref())
            {
                faults.add(at("encoding"), unknown.to_string());
            }
            for feed in &pool.feeds {
                faults.check(at("feeds"), check_id(feed));
                let twice = format!("names `{feed}` again; a feed belongs to one pool");
                faults.require(!feeds.contains(&feed), at("feeds"), &twice);
                feeds.push(feed);
            }
            for (index, target) in pool.targets.iter().enumerate() {
                faults.check(at("targets"), check_known("target", target, self.targets.keys()));
                faults.require(
                    !pool.targets[..index].contains(target),
                    at("targets"),
                    "names a target twice",
                );
            }
        }
        for (name, target) in &self.targets {
            let at = format!("targets.{name}");
            faults.check(&at, check_id(name));
            faults.nest(&at, target.delivery().validate(self.allow_http));
            faults.nest(&format!("{at}.retry"), target.retry.as_ref().map_or(Ok(()), Retry::validate));
            faults.check(format!("{at}.secret"), check_secret_name(&target.secret));
            for object in &target.objects {
                faults.check(
                    format!("{at}.objects"),
                    check_known("row type", object, model.rows.iter().map(|row| &row.name)),
                );
            }
        }
        for pool in model.rows.iter().flat_map(|row| &row.lookups).filter_map(|(pool, _)| pool.as_ref()) {
            faults.check("model", check_known("pool to look up in named", pool, self.pools.keys()));
        }
        faults.into_result()
    }
}
