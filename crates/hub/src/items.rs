//! Canonical items as the API shows them: where each attribute came from, and how far each row has got.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_engine::store::Chunks;
use duebridge_engine::{PublisherState, RowState, TroubleKind};
use duebridge_model::{Item, ItemTypeId, KEY_SEPARATOR, NoLookups, Renderer, RowTypeId, Version, unpad};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::outlet::Outlet;
use crate::pool::{PAGE, Pool, one_by_one};

/// Everything known about one thing.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Item)]
pub(crate) struct ItemView {
    /// A key of several parts has `|` between them.
    key: String,
    deleted: bool,
    /// The model's conditions of completeness that it does not meet yet.
    waits_for: Vec<String>,
    /// Its newest update, or its delete.
    last_change: Option<Origin>,
    attributes: BTreeMap<String, Attribute>,
    targets: BTreeMap<String, AtTarget>,
}

#[derive(Debug, Serialize, ToSchema)]
struct Origin {
    load_id: u64,
    /// The source's own time, else the time of arrival.
    #[schema(value_type = Option<String>, format = DateTime)]
    version: Option<Timestamp>,
    /// The source's counter, such as an IDoc's `DOCNUM`.
    counter: Option<String>,
}

/// A value, and the load that set it. For a collection, that is the last load to change it.
#[derive(Debug, Serialize, ToSchema)]
struct Attribute {
    value: serde_json::Value,
    #[serde(flatten)]
    origin: Origin,
}

#[derive(Debug, Serialize, ToSchema)]
struct AtTarget {
    /// That of its first row in trouble, if there is one.
    status: Status,
    /// A change is on its way, so `rows` may be behind.
    pending: bool,
    rows: Vec<RowView>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Row)]
struct RowView {
    object: String,
    id: String,
    status: Status,
    /// Whether the target has accepted some version of it.
    accepted: bool,
    code: Option<String>,
    /// What it waits for, or why the target has rejected it.
    reason: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    since: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RowStatus)]
pub(crate) enum Status {
    Rejected,
    Unmappable,
    Conflict,
    Held,
    Pending,
    Published,
    /// The target has no row of this item, and is due none.
    Absent,
}

/// Which items to list in place of all that are not deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ItemFilter)]
pub(crate) enum Filter {
    Held,
    Rejected,
    Conflict,
    Unmappable,
    Deleted,
}

impl Status {
    pub(crate) fn of(row: &RowState) -> Self {
        match row.trouble.as_ref().map(|trouble| trouble.kind) {
            Some(TroubleKind::Held | TroubleKind::MassRemoval) => Self::Held,
            Some(TroubleKind::Rejected) => Self::Rejected,
            Some(TroubleKind::Conflict) => Self::Conflict,
            Some(TroubleKind::Unmappable) => Self::Unmappable,
            None if row.unknown || row.removing => Self::Pending,
            None => Self::Published,
        }
    }
}

impl From<&Version> for Origin {
    fn from(version: &Version) -> Self {
        let counter = version
            .counter
            .as_ref()
            .map(|counter| counter.trim_start_matches('0').to_owned())
            .filter(|text| !text.is_empty());
        Self { load_id: version.load, version: Timestamp::from_microsecond(version.time).ok(), counter }
    }
}

impl Pool {
    /// The stored keys that a key in a path may stand for, the likeliest first: SAP pads numbers with zeros,
    /// which a model may have taken off.
    pub(crate) fn spellings(&self, item_type: ItemTypeId, key: &str) -> Vec<String> {
        let in_parts = self.model().items[item_type].key_length() > 1 && !key.contains(KEY_SEPARATOR);
        let key = if in_parts { key.replace('|', &KEY_SEPARATOR.to_string()) } else { key.to_owned() };
        let mut keys = vec![key.clone(), unpad(&key).to_owned()];
        keys.dedup();
        keys.retain(|key| key.len() <= duebridge_model::MAX_KEY_BYTES);
        keys
    }

    pub(crate) fn item(&self, item_type: ItemTypeId, key: &str) -> Result<Option<ItemView>> {
        let keys = self.spellings(item_type, key);
        let known = self.read_items(item_type, keys)?.into_iter().find(|(_, item)| item.newest().is_some());
        Ok(self.views(item_type, known.into_iter().collect())?.pop().map(|(_, view)| view))
    }

    /// In key order, each with its stored key.
    pub(crate) fn items(
        &self,
        item_type: ItemTypeId,
        filter: Option<Filter>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, ItemView)>> {
        let status = match filter {
            Some(Filter::Held) => Status::Held,
            Some(Filter::Rejected) => Status::Rejected,
            Some(Filter::Conflict) => Status::Conflict,
            Some(Filter::Unmappable) => Status::Unmappable,
            Some(Filter::Deleted) | None => {
                let deleted = filter == Some(Filter::Deleted);
                let scan = |after: Option<&str>, limit| self.canonical.scan(item_type, after, limit);
                let all = one_by_one(Chunks::new(PAGE, scan).after(after));
                return self.views(item_type, first_matching(all, limit, |item| item.is_live() != deleted)?);
            }
        };
        let mut keys = BTreeSet::new();
        for outlet in &self.outlets {
            for row_type in self.row_types(outlet, item_type) {
                let fits = |rows: &Vec<RowState>| rows.iter().any(|row| Status::of(row) == status);
                let found = first_matching(outlet.troubled(row_type, after), limit, fits)?;
                keys.extend(found.into_iter().map(|(key, _)| key));
            }
        }
        self.views(item_type, self.read_items(item_type, keys.into_iter().take(limit).collect())?)
    }

    fn read_items(&self, item_type: ItemTypeId, keys: Vec<String>) -> Result<Vec<(String, Item)>> {
        let items = self.canonical.items(item_type, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(keys.into_iter().zip(items).collect())
    }

    fn row_types(&self, outlet: &Outlet, item_type: ItemTypeId) -> impl Iterator<Item = RowTypeId> {
        outlet.rows.iter().copied().filter(move |&row_type| self.model().rows[row_type].item == item_type)
    }

    fn views(&self, item_type: ItemTypeId, items: Vec<(String, Item)>) -> Result<Vec<(String, ItemView)>> {
        let model = self.model();
        let mut renderer = Renderer::new(model, self.today());
        let any_row_type = model.rows.find(|row| row.item == item_type);
        let states: Vec<_> =
            self.outlets.iter().map(|outlet| outlet.ledgers.publisher()).collect::<Result<_, _>>()?;
        let view = |(key, item): (String, Item)| {
            let attributes = model.items[item_type].fields.fields().filter_map(|(name, slot, kind)| {
                let origin = item.version_of(slot)?.into();
                Some((name.to_owned(), Attribute { value: item.value(slot).to_json(kind), origin }))
            });
            let rendered =
                any_row_type.map(|row_type| renderer.render(row_type, &key, &item, &mut NoLookups));
            let targets = self.outlets.iter().zip(&states).map(|(outlet, state)| {
                Ok((outlet.name.clone(), self.at_target(outlet, state, item_type, &key)?))
            });
            let view = ItemView {
                key: if key.contains('|') { key.clone() } else { key.replace(KEY_SEPARATOR, "|") },
                deleted: !item.is_live(),
                waits_for: rendered
                    .iter()
                    .flat_map(|found| &found.waits_for)
                    .map(|&name| name.into())
                    .collect(),
                last_change: item.newest().map(Origin::from),
                attributes: attributes.collect(),
                targets: targets.collect::<Result<_>>()?,
            };
            Ok((key, view))
        };
        items.into_iter().map(view).collect()
    }

    fn at_target(
        &self,
        outlet: &Outlet,
        state: &PublisherState,
        item_type: ItemTypeId,
        key: &str,
    ) -> Result<AtTarget> {
        let (mut rows, mut pending) = (Vec::new(), false);
        for row_type in self.row_types(outlet, item_type) {
            pending |= outlet.ledgers.is_under_way(row_type, key, state)?;
            rows.extend(outlet.ledgers.rows(row_type, key)?.into_iter().map(|row| RowView {
                object: self.model().rows[row_type].name.clone(),
                id: row.id.to_string(),
                status: Status::of(&row),
                accepted: row.accepted.is_some(),
                code: row.trouble.as_ref().map(|trouble| trouble.code.clone()),
                reason: row.trouble.as_ref().map(|trouble| trouble.message.clone()),
                since: row.trouble.as_ref().map(|trouble| trouble.since),
            }));
        }
        let status = rows.iter().map(|row| row.status).chain(pending.then_some(Status::Pending)).min();
        Ok(AtTarget { status: status.unwrap_or(Status::Absent), pending, rows })
    }
}

fn first_matching<T>(
    entries: impl Iterator<Item = Result<(String, T)>>,
    limit: usize,
    wanted: impl Fn(&T) -> bool,
) -> Result<Vec<(String, T)>> {
    entries.filter(|entry| entry.as_ref().map_or(true, |(_, value)| wanted(value))).take(limit).collect()
}
