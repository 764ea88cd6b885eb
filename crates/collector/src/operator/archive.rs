//! Finds pages in the raw archive, whose names are `raw/DAY/RUN/FILE`.

use std::collections::BTreeSet;

use duebridge_engine::CHUNK;
use duebridge_engine::store::{Archive, Chunks};
use duebridge_model::{Item, ItemTypeId, Mapper, Model, Stamp, Unreadable, unpad};
use duebridge_source_odata::{Field, Kind};
use jiff::Timestamp;
use jiff::civil::Date;

use super::debtor::Debtor;
use crate::itinerary::Read;
use crate::read::{self, Converter, PageName};
use crate::{Host, RunError};

/// The days that have pages, oldest first.
pub(super) fn days(archive: &dyn Archive) -> Result<Vec<Date>, RunError> {
    let (mut days, mut after) = (Vec::new(), None::<String>);
    while let Some(name) = archive.list("raw/", after.as_deref(), 1)?.pop() {
        let day = name.split('/').nth(1).and_then(|day| day.parse::<Date>().ok());
        days.extend(day);
        // No run's id sorts after a tilde.
        after = Some(day.map(|day| format!("raw/{day}/~")).filter(|end| *end > name).unwrap_or(name));
    }
    Ok(days)
}

/// The names of a day's pages, or of those of one run on that day.
pub(super) fn pages(archive: &dyn Archive, day: Date, run: Option<&str>) -> Result<Vec<String>, RunError> {
    let prefix = run.map_or_else(|| format!("raw/{day}/"), |run| format!("raw/{day}/{run}/"));
    let chunks = Chunks::new(CHUNK, |after, limit| archive.list(&prefix, after, limit));
    Ok(chunks.collect::<Result<Vec<_>, _>>()?.concat())
}

/// The pages of the loads that set the item's values, and how many of those loads have none left.
pub(super) fn pages_of_item(
    host: &Host,
    model: &Model,
    item_type: ItemTypeId,
    key: &str,
    item: &Item,
) -> Result<(Vec<String>, usize), RunError> {
    let versions: Vec<_> =
        model.items[item_type].fields.fields().filter_map(|(_, slot, _)| item.version_of(slot)).collect();
    let mut days = days(&*host.raw)?;
    // A version that the source dates does not say when it was read.
    if !model.raws.iter().any(|raw| raw.has_own_versions()) {
        let read_on = |time: i64| Timestamp::from_microsecond(time).ok().map(read::day);
        days.retain(|&day| versions.iter().any(|version| read_on(version.time) == Some(day)));
    }
    let loads: BTreeSet<u64> = versions.iter().map(|version| version.load).collect();
    let (mut found, mut missing) = (Vec::new(), loads.clone());
    for day in days {
        for name in pages(&*host.raw, day, None)? {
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
                found.push(name);
            }
        }
    }
    Ok((found, missing.len()))
}

/// The day of the last archived page that holds the debtor. When in doubt, a page does.
pub(super) fn last_day_of_debtor(
    host: &Host,
    model: &Model,
    debtor: &Debtor,
    deadline: Option<Timestamp>,
) -> Result<Option<Date>, RunError> {
    let holds_them = |name: &String| {
        let Some(raw) = PageName::parse(name).and_then(|page| model.raw(page.source)) else { return true };
        let Some(field) = model.raws[raw].debtor.map(|index| &model.raws[raw].fields[index]) else {
            return false;
        };
        deadline.is_some_and(|deadline| host.clock.now() >= deadline)
            || read::page(&*host.raw, name, &[Field::new(&field.from, Kind::Text)]).map_or(true, |rows| {
                rows.iter().any(|row| row.text(0).is_some_and(|id| unpad(id.trim()) == debtor.0))
            })
    };
    for day in days(&*host.raw)?.into_iter().rev() {
        if pages(&*host.raw, day, None)?.iter().any(holds_them) {
            return Ok(Some(day));
        }
    }
    Ok(None)
}
