//! `status OBJECT ID`: one row's state, and the pages that it came from.

use std::collections::BTreeSet;
use std::fmt;

use duebridge_engine::{CHUNK, RowState};
use duebridge_model::{Item, Mapper, Stamp, Unreadable};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::archive;
use super::rejects::{Reject, kind_name};
use super::text::{plain, time};
use super::view::{View, row_type, unknown_row};
use crate::itinerary::Read;
use crate::read::{self, Converter, PageName};
use crate::{Host, RunError};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowStatus {
    object: String,
    id: String,
    state: String,
    /// Whether the Loader has accepted some version.
    at_loader: bool,
    /// What that version adds to the open total.
    open_amount: Option<String>,
    trouble: Option<Reject>,
    /// As the stored data gives it today.
    row: Option<Map<String, Value>>,
    /// The archived pages that last changed the stored data.
    pages: Vec<String>,
    /// How many more such pages have left the archive.
    expired_pages: usize,
}

pub(super) fn status(host: &Host, object: &str, id: &str) -> Result<RowStatus, RunError> {
    let view = View::open(&host.store)?.ok_or_else(|| unknown_row(object, id))?;
    let row_type = row_type(&view.model, object)?;
    let (key, state) = find(&view, row_type, id.trim())?.ok_or_else(|| unknown_row(object, id))?;
    let json = view.render(row_type, &key, &state.id, host.day(host.clock.now()))?;
    let name = match &state.trouble {
        Some(trouble) => kind_name(trouble.kind),
        None if state.removing => "removing",
        None if state.left => "kept",
        None if state.unknown => "unknown",
        None if json.as_ref().is_some_and(|json| !state.is_accepted_as(json)) => "outdated",
        None => "delivered",
    };
    let item_type = view.model.rows[row_type].item;
    let item = view.pool.items(item_type, &[&key])?.pop().unwrap_or_default();
    let (pages, expired_pages) = pages(host, &view, item_type, &key, &item)?;
    Ok(RowStatus {
        object: object.to_owned(),
        id: state.id.to_string(),
        state: name.to_owned(),
        at_loader: state.accepted.is_some(),
        open_amount: state.balance().map(|balance| format!("{} {}", balance.amount, balance.currency)),
        trouble: Reject::of(object, &state),
        row: json.map(|json| serde_json::from_slice(&json)).transpose()?,
        pages,
        expired_pages,
    })
}

/// The row, and the key of its item.
fn find(view: &View, row_type: usize, id: &str) -> Result<Option<(String, RowState)>, RunError> {
    let pick = |(key, rows): (String, Vec<RowState>)| Some((key, rows.into_iter().find(|row| row.id == id)?));
    // Most ids start with their item's key, which saves the scan.
    let parts: Vec<&str> = id.split('-').collect();
    if let Some(parts) = parts.get(..view.model.items[view.model.rows[row_type].item].key_length()) {
        let key = parts.join(duebridge_model::KEY_SEPARATOR.encode_utf8(&mut [0; 4]));
        if (1..=duebridge_model::MAX_KEY_BYTES).contains(&key.len())
            && !key.contains('\0')
            && let Some(found) = pick((key.clone(), view.ledgers.rows(row_type, &key)?))
        {
            return Ok(Some(found));
        }
    }
    let mut after = None;
    loop {
        let chunk = view.ledgers.scan(row_type, after.as_deref(), CHUNK)?;
        after = chunk.get(CHUNK - 1).map(|(key, _)| key.clone());
        let found = chunk.into_iter().find_map(pick);
        if found.is_some() || after.is_none() {
            return Ok(found);
        }
    }
}

/// The pages of the loads that set the item's values, and how many of those loads have none left.
fn pages(
    host: &Host,
    view: &View,
    item_type: usize,
    key: &str,
    item: &Item,
) -> Result<(Vec<String>, usize), RunError> {
    let model = &*view.model;
    let versions: Vec<_> =
        model.items[item_type].fields.fields().filter_map(|(_, slot, _)| item.version_of(slot)).collect();
    let mut days = archive::days(&*host.raw)?;
    // A version that the source dates does not say when it was read.
    if !model.raws.iter().any(|raw| raw.has_own_versions()) {
        let read_on = |time: i64| Timestamp::from_microsecond(time).ok().map(read::day);
        days.retain(|&day| versions.iter().any(|version| read_on(version.time) == Some(day)));
    }
    let loads: BTreeSet<u64> = versions.iter().map(|version| version.load).collect();
    let (mut pages, mut missing) = (Vec::new(), loads.clone());
    for day in days {
        for name in archive::pages(&*host.raw, day, None)? {
            let Some(page) = PageName::parse(&name).filter(|page| loads.contains(&page.load)) else {
                continue;
            };
            let Some(raw) = model.raw(page.source).filter(|&raw| model.raws[raw].odata.is_some()) else {
                continue;
            };
            // A load may have many pages. One that today's fields cannot be read from is named all the same.
            let holds_it = read::page(&*host.raw, &name, &read::source(&model.raws[raw], Read::Rows).fields)
                .map_or(true, |rows| {
                    let mut mapper = Mapper::new(model, page.load, 0, day, Unreadable::Store);
                    let (converter, mut updates) = (Converter::new(&model.raws[raw].fields), Vec::new());
                    rows.iter().any(|row| {
                        updates.clear();
                        mapper.map(raw, &converter.record(&row), &Stamp::default(), &mut updates).is_ok()
                            && updates.iter().any(|update| update.item_type == item_type && update.key == key)
                    })
                });
            if holds_it {
                missing.remove(&page.load);
                pages.push(name);
            }
        }
    }
    Ok((pages, missing.len()))
}

impl fmt::Display for RowStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match &*self.state {
            "delivered" => "the Loader has accepted it",
            "outdated" => "the Loader has another version, until a run or `refresh` sends this one",
            "unknown" => "the next run sends it again",
            "removing" => "the next run deletes it",
            "kept" => "SAP no longer gives it, and it stays at the Loader",
            _ if self.at_loader => "the Loader has an earlier version",
            _ => "the Loader has never accepted it",
        };
        writeln!(f, "{} {}: {}; {meaning}", self.object, plain(&self.id), self.state)?;
        if let Some(Reject { since, code, message, .. }) = &self.trouble {
            writeln!(f, "  Since {}: {} ({})", time(*since), plain(message), plain(code))?;
        }
        if let Some(amount) = &self.open_amount {
            writeln!(f, "  Open at the Loader: {}", plain(amount))?;
        }
        if let Some(row) = &self.row {
            writeln!(f, "\nAs last read from SAP:")?;
            let width = row.keys().map(String::len).max().unwrap_or(0);
            for (name, value) in row.iter().filter(|(_, value)| !value.is_null()) {
                writeln!(
                    f,
                    "  {name:width$}  {}",
                    plain(&value.as_str().map_or(value.to_string(), str::to_owned))
                )?;
            }
        }
        writeln!(f, "\nFrom these pages of the archive:")?;
        self.pages.iter().try_for_each(|page| writeln!(f, "  {page}"))?;
        match self.expired_pages {
            0 => Ok(()),
            count => writeln!(f, "  ({count} expired, or on another machine)"),
        }
    }
}
