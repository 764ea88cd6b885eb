//! Canonical items as the API shows them: where each attribute came from, and how far each row has got.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use duebridge_engine::{PipelineState, RowState};
use duebridge_model::{Item, ItemTypeId, KEY_SEPARATOR, NoLookups, Renderer, RowTypeId, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::canonical::CanonicalItems;
use crate::error::Result;
use crate::records::one_by_one;
use crate::size::{Size, one_page};
use crate::status::Status;
use crate::target::PoolTarget;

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
    /// That of its first row with an error, if there is one.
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

/// Answers questions about one pool's items.
pub(crate) struct ItemViews {
    pub items: CanonicalItems,
    pub targets: Arc<[PoolTarget]>,
}

impl ItemViews {
    pub(crate) fn one(&self, item_type: ItemTypeId, key: &str) -> Result<Option<ItemView>> {
        let keys = self.items.spellings(item_type, key);
        let known = self.items.read(item_type, keys)?.into_iter().find(|(_, item)| item.newest().is_some());
        Ok(self.views(item_type, known.into_iter().collect())?.pop().map(|(_, view)| view))
    }

    /// In key order, each with its stored key. It also says whether more follow.
    pub(crate) fn list(
        &self,
        item_type: ItemTypeId,
        filter: Option<Filter>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<(String, ItemView)>, bool)> {
        let page = |items: &mut dyn Iterator<Item = Result<(String, Item)>>| {
            let (items, has_next) = one_page(items, limit, |(_, item)| Size::of(item).bytes)?;
            Ok((self.views(item_type, items)?, has_next))
        };
        let status = match filter {
            Some(Filter::Held) => Status::Held,
            Some(Filter::Rejected) => Status::Rejected,
            Some(Filter::Conflict) => Status::Conflict,
            Some(Filter::Unmappable) => Status::Unmappable,
            Some(Filter::Deleted) | None => {
                let deleted = filter == Some(Filter::Deleted);
                let all = self.items.scan(item_type, after);
                return page(&mut matching(all, |item| item.is_live() != deleted));
            }
        };
        let mut keys = BTreeSet::new();
        for target in &*self.targets {
            for row_type in self.row_types(target, item_type) {
                let fits = |rows: &Vec<RowState>| rows.iter().any(|row| Status::of(row) == status);
                for found in matching(target.rejects(row_type, after), fits).take(limit + 1) {
                    keys.insert(found?.0);
                }
            }
        }
        page(&mut one_by_one(keys.into_iter().map(|key| self.items.read(item_type, vec![key]))))
    }

    fn row_types(&self, target: &PoolTarget, item_type: ItemTypeId) -> impl Iterator<Item = RowTypeId> {
        target
            .rows
            .iter()
            .copied()
            .filter(move |&row_type| self.items.model().rows[row_type].item == item_type)
    }

    fn views(&self, item_type: ItemTypeId, items: Vec<(String, Item)>) -> Result<Vec<(String, ItemView)>> {
        let model = self.items.model();
        let mut renderer = Renderer::new(model, self.items.calendar.today());
        let any_row_type = model.rows.find(|row| row.item == item_type);
        let mut states = Vec::new();
        for target in &*self.targets {
            let state = target.ledgers.state()?;
            states.push((target.is_behind(&state)?, state));
        }
        let view = |(key, item): (String, Item)| {
            let attributes = model.items[item_type].fields.fields().filter_map(|(name, slot, kind)| {
                let origin = item.version_of(slot)?.into();
                Some((name.to_owned(), Attribute { value: item.value(slot).to_json(kind), origin }))
            });
            let rendered =
                any_row_type.map(|row_type| renderer.render(row_type, &key, &item, &mut NoLookups));
            let targets = self.targets.iter().zip(&states).map(|(target, state)| {
                Ok((target.name.clone(), self.at_target(target, state, item_type, &key)?))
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
        target: &PoolTarget,
        (is_behind, state): &(bool, PipelineState),
        item_type: ItemTypeId,
        key: &str,
    ) -> Result<AtTarget> {
        let mut rows = Vec::new();
        let mut pending = *is_behind;
        for row_type in self.row_types(target, item_type) {
            pending |= target.ledgers.is_under_way(row_type, key, state)?;
            rows.extend(target.ledgers.rows(row_type, key)?.into_iter().map(|row| RowView {
                object: self.items.model().rows[row_type].name.clone(),
                id: row.id.to_string(),
                status: Status::of(&row),
                accepted: row.accepted.is_some(),
                code: row.error.as_ref().map(|error| error.code.clone()),
                reason: row.error.as_ref().map(|error| error.message.clone()),
                since: row.error.as_ref().map(|error| error.since),
            }));
        }
        let status = rows.iter().map(|row| row.status).chain(pending.then_some(Status::Pending)).min();
        Ok(AtTarget { status: status.unwrap_or(Status::Absent), pending, rows })
    }
}

fn matching<T>(
    entries: impl Iterator<Item = Result<(String, T)>>,
    wanted: impl Fn(&T) -> bool,
) -> impl Iterator<Item = Result<(String, T)>> {
    entries.filter(move |entry| entry.as_ref().map_or(true, |(_, value)| wanted(value)))
}
