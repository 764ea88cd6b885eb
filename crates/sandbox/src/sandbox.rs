//! SAP, the Loader and the fault script behind one address.

use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::http::{Outcome, Reply, Request};
use crate::{Diff, Faults, Loader, LoaderOptions, Sap, SapOptions, Utility, admin, loader, sap};

const TIME_ZONE: &str = "Europe/Berlin";

/// Today by the real clock, in the zone of the sandbox's SAP.
pub fn real_today() -> Date {
    let now = Timestamp::now();
    now.in_tz(TIME_ZONE).unwrap_or_else(|_| now.to_zoned_datetime(jiff::tz::TimeZone::UTC)).date()
}

/// How both sides behave, as `--settings` and `PUT /sandbox/settings` take it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub sap: SapOptions,
    pub loader: LoaderOptions,
}

/// Reads no clock and does no I/O: the same calls always give the same answers.
pub struct Sandbox {
    pub utility: Utility,
    pub sap: Sap,
    pub loader: Loader,
    pub faults: Faults,
    /// The admin routes book and compare on [`real_today`], for a collector that runs on the real clock.
    /// This alone makes the sandbox read the clock.
    pub follows_clock: bool,
}

impl Sandbox {
    pub fn new(utility: Utility) -> Self {
        Self {
            utility,
            sap: Sap::default(),
            loader: Loader::default(),
            faults: Faults::default(),
            follows_clock: false,
        }
    }

    /// Changes nothing if the settings name something that does not exist.
    pub fn configure(&mut self, settings: Settings) -> Result<(), String> {
        settings.sap.check().and_then(|()| settings.loader.check())?;
        (self.sap.options, self.loader.options) = (settings.sap, settings.loader);
        Ok(())
    }

    /// One HTTP exchange. `url` is absolute, with any host, or starts at the path.
    pub fn handle(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Outcome {
        let request = Request::new(method, url, headers, body);
        let is_under = |base: &str| request.path.strip_prefix(base).is_some_and(|rest| rest.starts_with('/'));
        if is_under(sap::BASE_PATH) || request.path == sap::auth::TOKEN_PATH {
            self.sap.handle(&request, &mut self.utility, &mut self.faults)
        } else if is_under(loader::BASE_PATH) {
            self.loader.handle(&request, &mut self.faults)
        } else if request.path == "/healthz" {
            Reply::json(200, &json!({"status": "ok"})).into()
        } else {
            admin::handle(self, &request).into()
        }
    }

    /// `sap.base_url` for a sandbox at `origin`, such as `http://127.0.0.1:8080`.
    pub fn sap_url(origin: &str) -> String {
        format!("{origin}{}", sap::BASE_PATH)
    }

    /// `delivery.url` for a sandbox at `origin`.
    pub fn loader_url(origin: &str) -> String {
        format!("{origin}{}", loader::BASE_PATH)
    }

    /// The secret that the present options demand.
    pub fn sap_secret(&self, origin: &str) -> Value {
        sap::auth::secret(&self.sap.options, origin)
    }

    pub fn loader_secret() -> Value {
        json!({"token": loader::TOKEN})
    }

    /// Text that must never show in a log, an error or an archive.
    pub fn secret_values() -> Vec<&'static str> {
        sap::auth::SAP_SECRETS.into_iter().chain([loader::TOKEN]).collect()
    }

    /// A collector's configuration, for secrets named `sap` and `loader`.
    pub fn collector_config(&self, origin: &str) -> Value {
        json!({
            "id": "sandbox",
            "variant": "s4-fica",
            "company_codes": [],
            "schedule": {"cron": "0 6 * * *", "time_zone": TIME_ZONE},
            "sap": {"base_url": Self::sap_url(origin), "client": self.sap.options.client, "time_zone": TIME_ZONE},
            "delivery": {"method": "api", "url": Self::loader_url(origin)},
            "secrets": {"sap": "sap", "loader": "loader"},
        })
    }

    /// The Loader against SAP on the utility's today, for these company codes (none means all).
    pub fn diff(&self, company_codes: &[&str]) -> Diff {
        self.utility.expected(company_codes, self.utility.today()).diff(&self.loader)
    }

    /// The `open_items` rows ever sent, taken or not, with a pair of amounts that SAP never had.
    pub fn invented_amounts(&self) -> Vec<&Value> {
        let is_invented = |row: &&Value| {
            let amount = |field: &str| Decimal::from_str_exact(row[field].as_str()?).ok();
            let history = self.utility.amount_history(row["id"].as_str().unwrap_or_default());
            row["deleted"] != true
                && amount("amount").zip(amount("open_amount")).is_none_or(|sent| !history.contains(&sent))
        };
        let batches = self.loader.batches().iter().filter(|batch| batch.object == "open_items");
        batches.flat_map(|batch| &batch.rows).filter(is_invented).collect()
    }
}
