//! Finds the archived pages that hold an item or a debtor.

use std::collections::BTreeSet;

use duebridge_engine::{Debtor, Error, Search};
use duebridge_model::{Item, ItemTypeId, Mapper, Model, Stamp, Unreadable, unpad};
use jiff::Timestamp;
use jiff::civil::Date;

use super::archive::{PageArchive, PageName, day};
use super::convert::Converter;
use super::optional;
use crate::{Field, Kind};

/// The pages of the loads that set the item's values, and how many of those loads have none left.
pub fn pages_of_item(
    archive: &PageArchive,
    model: &Model,
    item_type: ItemTypeId,
    key: &str,
    item: &Item,
) -> Result<(Vec<String>, usize), Error> {
    let versions = model.items[item_type].fields.fields().filter_map(|(_, slot, _)| item.version_of(slot));
    pages_of_loads(archive, model, item_type, key, &versions.map(|it| (it.load, it.time)).collect::<Vec<_>>())
}

/// The same for these loads, each given by its number and the time of the item's version.
pub fn pages_of_loads(
    archive: &PageArchive,
    model: &Model,
    item_type: ItemTypeId,
    key: &str,
    versions: &[(u64, i64)],
) -> Result<(Vec<String>, usize), Error> {
    let mut days = archive.days()?;
    // A version that the source dates does not say when it was read.
    if !model.raws.iter().any(|raw| raw.has_own_versions()) {
        let read_on = |time: i64| Timestamp::from_microsecond(time).ok().map(day);
        days.retain(|&day| versions.iter().any(|&(_, time)| read_on(time) == Some(day)));
    }
    let loads: BTreeSet<u64> = versions.iter().map(|&(load, _)| load).collect();
    let (mut found, mut missing) = (Vec::new(), loads.clone());
    for day in days {
        for name in archive.names(day, None)? {
            let Some(page) = PageName::parse(&name).filter(|page| loads.contains(&page.load)) else {
                continue;
            };
            let Some(raw) = model.raw(page.source).filter(|&raw| model.raws[raw].odata.is_some()) else {
                continue;
            };
            // A load may have many pages. One that today's fields cannot be read from is named all the same.
            let holds_it =
                archive.get(&name, &optional::archived_fields(&model.raws[raw])).map_or(true, |rows| {
                    let mut mapper = Mapper::new(model, page.load, 0, day, Unreadable::Store);
                    let (converter, mut updates) = (
                        Converter::new(&model.raws[raw].fields, &optional::names(&model.raws[raw])),
                        Vec::new(),
                    );
                    rows.iter().any(|row| {
                        updates.clear();
                        mapper.map(raw, &converter.record(&row), &Stamp::default(), &mut updates).is_ok()
                            && updates.iter().any(|update| update.item_type == item_type && update.key == key)
                    })
                });
            if holds_it {
                missing.remove(&page.load);
                found.push(name);
            }
        }
    }
    Ok((found, missing.len()))
}

/// The day of the last archived page that holds the debtor. When in doubt, a page does.
pub fn last_day_of_debtor(
    archive: &PageArchive,
    model: &Model,
    debtor: &Debtor,
    search: &Search,
) -> Result<Option<Date>, Error> {
    let holds_them = |name: &String| {
        let Some(raw) = PageName::parse(name).and_then(|page| model.raw(page.source)) else { return true };
        let Some(field) = model.raws[raw].debtor.map(|index| &model.raws[raw].fields[index]) else {
            return false;
        };
        archive.get(name, &[Field::new(&field.from, Kind::Text)]).map_or(true, |rows| {
            rows.iter().any(|row| row.text(0).is_some_and(|id| unpad(id.trim()) == debtor.0))
        })
    };
    // The newest page comes first, so the position is the oldest that has been opened.
    let search = search.about("last day");
    let opened = search.position();
    for day in archive.days()?.into_iter().rev() {
        let names = archive.names(day, None)?;
        for name in names.iter().rev().filter(|name| opened.as_ref().is_none_or(|opened| *name < opened)) {
            if holds_them(name) {
                return Ok(Some(day));
            }
            search.advance(name)?;
        }
    }
    Ok(None)
}
