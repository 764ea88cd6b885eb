//! Whether an item that is made of a header and a document becomes complete, which no `$metadata` can tell.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use duebridge_engine::Error;
use duebridge_engine::source::{Mode, Read, RunContext};
use duebridge_model::{NoLookups, RawTypeId, Renderer, RowTypeId, Update};

use super::convert::{PageRecords, grouped_updates};
use super::phases::Fetch;
use super::query::{Selection, entity_query, one_of};
use super::queue::forms;
use crate::{Client, Cursor, Filter};

const SAMPLE: usize = 20;
/// The first headers are the oldest, and may all be finished ones that need no document.
const MAX_PAGES: usize = 25;

/// `None` if the row type is not of that kind.
pub(super) fn completeness(
    sap: &Client,
    selection: &Selection,
    run: &Arc<RunContext>,
    row_type: RowTypeId,
    lacking: &BTreeMap<RawTypeId, Vec<String>>,
) -> Result<Option<String>, Error> {
    let model = &**run.pool.model();
    let today = run.today;
    let (row, of) = (&model.rows[row_type], &model.items[model.rows[row_type].item]);
    let (Some(header), Some(reread)) = (row.source, of.rereads.iter().find(|reread| reread.first_read))
    else {
        return Ok(None);
    };
    let page = |raw_type: RawTypeId, keys: Option<&Filter>, cursor: &Cursor| {
        let read = Read { raw_type, load: 1, run: run.clone() };
        let filter: Vec<Filter> =
            selection.filter_in(Mode::Full, &read, Fetch::Rows).into_iter().chain(keys.cloned()).collect();
        let filter = (!filter.is_empty()).then_some(Filter::And(filter));
        let lacking = lacking.get(&raw_type).map_or(&[][..], Vec::as_slice);
        let page = sap.page(&entity_query(read.raw(), Fetch::Rows, lacking), filter.as_ref(), cursor)?;
        let mut updates =
            grouped_updates(&read, &PageRecords::new(read.raw(), &page.parts, lacking), |_, _| ())?;
        updates.retain(|update| update.item_type == row.item);
        Ok::<_, Error>((updates, page.next))
    };
    let mut renderer = Renderer::new(model, today);
    let mut waits_for =
        |item: &Update| renderer.render(row_type, &item.key, &item.change, &mut NoLookups).waits_for.clone();

    let (mut items, mut cursor) = (Vec::new(), Some(Cursor::default()));
    for _ in 0..MAX_PAGES {
        let Some(at) = cursor.take().filter(|_| items.len() < SAMPLE) else { break };
        let (headers, next) = page(header, None, &at)?;
        items.extend(headers.into_iter().filter(|item| !waits_for(item).is_empty()));
        cursor = next;
    }
    items.truncate(SAMPLE);
    let values = items.iter().flat_map(|item| reread.values(&of.record(&item.key, &item.change), today));
    let forms = values.map(|value| forms(&model.raws[reread.raw].fields[reread.field], &value));
    let keys = Filter::Or(forms.map(|(name, forms)| one_of(&name, None, &forms)).collect());
    let (mut answered, mut cursor) = (BTreeSet::new(), Some(Cursor::default()).filter(|_| !items.is_empty()));
    while let Some(at) = cursor {
        let (updates, next) = page(reread.raw, Some(&keys), &at)?;
        for update in updates {
            if let Some(item) = items.iter_mut().find(|item| item.key == update.key) {
                item.change.merge(update.change);
                answered.insert(update.key);
            }
        }
        cursor = next;
    }

    // SAP may have archived the documents of the others.
    items.retain(|item| answered.contains(&item.key));
    let waiting: Vec<_> = items
        .iter()
        .map(|item| (&item.key, waits_for(item)))
        .filter(|(_, waits)| !waits.is_empty())
        .collect();
    match waiting.first() {
        Some((key, waits)) if waiting.len() * 2 > items.len() => Err(Error::Source(format!(
            "{} of {} in a sample, such as {key}, still wait for `{}` when their documents have been read, and would be \
             held for ever. SAP may send one repetition template in place of a row for each. Have the service expand \
             it, or take {} out of `objects`",
            waiting.len(),
            items.len(),
            waits.join("`, `"),
            row.name
        ))),
        _ if items.is_empty() => Ok(Some("none was found to try its completeness on".to_owned())),
        _ => Ok(Some(format!(
            "{} of {} in a sample arrive complete",
            items.len() - waiting.len(),
            items.len()
        ))),
    }
}
