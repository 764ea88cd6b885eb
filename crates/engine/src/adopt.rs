//! Makes the rows blockable that were sent under a model without `blocking`, of which the ledger has only a hash.

use duebridge_model::{Renderer, RowTypeId};
use jiff::civil::Date;

use crate::lookups::{Finder, ItemCache};
use crate::store::WriteBatch;
use crate::{CHUNK, Error, Ledgers, OpenVersion, Pool};

/// Renders some items past `after` with the model of `earlier`, and keeps each open row that comes out as the target
/// has it. Gives the last key if there may be more.
pub(crate) fn adopt(
    ledgers: &Ledgers,
    earlier: &Pool,
    row_type: RowTypeId,
    after: Option<&str>,
    today: Date,
) -> Result<(WriteBatch, Option<String>), Error> {
    let (row, model) = (&ledgers.pool.model().rows[row_type], earlier.model());
    let Some(old_type) = model.row(&row.name).filter(|_| row.blocking.is_some()) else {
        return Ok(Default::default());
    };
    let keys = ledgers.keys(&ledgers.keyspaces.ledger(&row.name), after, CHUNK)?;
    let names: Vec<&str> = keys.iter().map(String::as_str).collect();
    let (items, none) = (earlier.items(model.rows[old_type].item, &names)?, Default::default());
    let (mut renderer, mut cache) = (Renderer::new(model, today), ItemCache::default());
    let mut finder = Finder::new(earlier, &none, &mut cache);
    let mut edits = ledgers.edits(row_type);
    for ((key, item), mut ledger) in names.iter().zip(items).zip(ledgers.read(row_type, &names)?) {
        let rendered = renderer.render(old_type, key, &item, &mut finder);
        let mut has_changed = false;
        for state in
            ledger.rows.iter_mut().filter(|it| it.open.is_none() && (it.is_dunnable() || !row.has_balance()))
        {
            let ready =
                rendered.rows.iter().find(|it| it.id == state.id).and_then(|it| it.content.as_ref().ok());
            let json =
                ready.map(|ready| &rendered.json[ready.json.clone()]).filter(|it| state.is_accepted_as(it));
            // A row without a balance that cannot be blocked must still be counted as overstated.
            let json =
                json.or((!row.has_balance() && state.at_target() && state.is_outdated()).then_some(&[]));
            state.open =
                json.map(|json| Box::new(OpenVersion { reasons: Default::default(), json: json.into() }));
            has_changed |= state.open.is_some();
        }
        // Format 1 had no index of outdated rows.
        ledger.indexed[2] = false;
        if has_changed { edits.save(key, &mut ledger) } else { edits.index(key, &ledger) }
    }
    finder.error.map_or(Ok((edits.into_writes(), keys.get(CHUNK - 1).cloned())), Err)
}
