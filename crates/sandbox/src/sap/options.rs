//! The ways in which one customer's SAP differs from the next.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cost::Cost;
use super::quirks::Quirks;
use super::schema::{Entity, Property, SERVICES};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    None,
    Basic,
    #[serde(rename = "oauth")]
    OAuth,
}

/// What follows a page that the cap cut short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Links {
    None,
    Relative,
    /// Names a host and path behind the gateway, which nobody outside can reach.
    BackEnd,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Paging {
    Full,
    /// Refuses `$orderby`, and order comparisons on key fields.
    NoKeyset,
    /// Always answers with the first page: `$skip`, `$skiptoken` and `$filter` have no effect.
    Ignored,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SapOptions {
    /// Demands the `APIKey` header.
    pub api_key: bool,
    pub login: Login,
    pub token_seconds: u64,
    /// Demands this `sap-client`.
    pub client: Option<String>,
    /// The most rows in a page, whatever `$top` asks.
    pub page_cap: usize,
    pub links: Links,
    pub paging: Paging,
    /// A larger reply becomes API Management's `TooBigBody` fault.
    pub max_reply_bytes: usize,
    /// Packs replies for a client that accepts gzip.
    pub gzip: bool,
    /// From the standard name to this system's.
    pub rename_sets: BTreeMap<String, String>,
    /// From the standard name to this system's, in every entity type that has the field.
    pub rename_fields: BTreeMap<String, String>,
    /// Gone from `$metadata`, and refused in queries.
    pub drop_fields: BTreeSet<String>,
    /// The type that `$metadata` claims, such as `Edm.String`. The values stay as they are.
    pub retype_fields: BTreeMap<String, String>,
    /// `CAClearingReason` of a payment. When it is not `01`, that code marks the other clearings.
    pub payment_reason: String,
    /// Plans and budget billing show a template with repetition 000, and only those repetitions that were paid.
    pub installment_template: bool,
    /// How a numeric code that is not set comes: `000`, `0` or empty.
    pub empty_code: String,
    /// Entity sets, by their standard names, whose services are not installed and answer 404.
    pub missing_sets: BTreeSet<String>,
    /// Entity sets whose services the user may not call, and which answer 403.
    pub forbidden_sets: BTreeSet<String>,
    /// Entity sets that show no row, as when the user may call the service but not see its data.
    pub empty_sets: BTreeSet<String>,
    /// A logon opens a session, whose cookie spares later requests a logon of their own.
    pub session_cookie: bool,
    /// Every Basic logon fails.
    pub password_expired: bool,
    pub quirks: Quirks,
    pub cost: Cost,
}

impl Default for SapOptions {
    fn default() -> Self {
        Self {
            api_key: true,
            login: Login::None,
            token_seconds: 3_600,
            client: None,
            page_cap: 5_000,
            links: Links::Relative,
            paging: Paging::Full,
            max_reply_bytes: 10 << 20,
            gzip: true,
            rename_sets: BTreeMap::new(),
            rename_fields: BTreeMap::new(),
            drop_fields: BTreeSet::new(),
            retype_fields: BTreeMap::new(),
            payment_reason: "01".to_owned(),
            installment_template: false,
            empty_code: "000".to_owned(),
            missing_sets: BTreeSet::new(),
            forbidden_sets: BTreeSet::new(),
            empty_sets: BTreeSet::new(),
            session_cookie: false,
            password_expired: false,
            quirks: Quirks::default(),
            cost: Cost::default(),
        }
    }
}

impl SapOptions {
    pub(super) fn set_name(&self, entity: &'static Entity) -> &str {
        self.rename_sets.get(entity.set).map_or(entity.set, String::as_str)
    }

    pub(super) fn field_name(&self, property: &'static Property) -> &str {
        self.rename_fields.get(property.name).map_or(property.name, String::as_str)
    }

    pub(super) fn properties(&self, entity: &'static Entity) -> impl Iterator<Item = &'static Property> {
        entity.properties.iter().filter(|property| !self.drop_fields.contains(property.name))
    }

    /// Finds settings that would have no effect, or a confusing one.
    pub(crate) fn check(&self) -> Result<(), String> {
        let entities: Vec<&Entity> =
            SERVICES.iter().flat_map(|service| service.entity.with_descendants()).collect();
        let listed = [&self.missing_sets, &self.forbidden_sets, &self.empty_sets, &self.quirks.sets];
        if let Some(set) = self
            .rename_sets
            .keys()
            .chain(listed.into_iter().flatten())
            .find(|set| entities.iter().all(|entity| entity.set != *set))
        {
            return Err(format!("there is no entity set `{set}`; see the services' $metadata"));
        }
        let known = |field: &str| {
            entities.iter().flat_map(|entity| entity.properties).any(|known| known.name == field)
        };
        let mut fields = self.rename_fields.keys().chain(self.retype_fields.keys()).chain(&self.drop_fields);
        if let Some(field) = fields.find(|field| !known(field)) {
            return Err(format!("there is no field `{field}`; see the services' $metadata"));
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        };
        let mut names =
            self.rename_sets.values().chain(self.rename_fields.values()).chain(self.retype_fields.values());
        if let Some(name) = names.find(|name| !is_name(name)) {
            return Err(format!("`{name}` is no OData name; use letters, digits and underscores"));
        }
        if self.payment_reason.len() != 2 || ["04", "05", "14"].contains(&self.payment_reason.as_str()) {
            return Err("payment_reason must be two characters, and none of 04, 05 and 14".to_owned());
        }
        if self.empty_code.len() > 3 || self.empty_code.contains(|digit| digit != '0') {
            return Err("empty_code must be up to three zeros".to_owned());
        }
        if self.page_cap == 0 || self.cost.work_processes == 0 {
            return Err("page_cap and cost.work_processes must be at least 1".to_owned());
        }
        Ok(())
    }
}
