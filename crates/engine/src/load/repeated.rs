//! Counts the rows of items that a delta has brought once more. A quiet run does little else, so it renders nothing.

use std::collections::HashSet;

use compact_str::CompactString;
use duebridge_model::codec::put_number;
use duebridge_model::{Item, Renderer, RowTypeId};

use crate::keyspaces::{dirty_flag, flagged_key};
use crate::ledger::Sources;
use crate::outbox::Outbox;
use crate::store::Group;
use crate::window::{Counter, Covers, Seen};
use crate::{CHUNK, Error, ReasonKind};

/// Gives the dirty flags of the items that must be compared all the same: those that are flagged already or have a row
/// with an error, and all of them in a pass that refreshes rows, or that has counted some when it emptied the outbox.
pub(crate) fn count_repeated(
    outbox: &mut Outbox,
    row_type: RowTypeId,
    items: &[(CompactString, Item)],
    covers: &Covers<'_>,
) -> Result<Group, Error> {
    let Outbox { ledgers, committer, .. } = outbox;
    let (model, object) = (ledgers.pool.model(), ledgers.object(row_type));
    let index = ledgers.keyspaces.failed(object);
    let keys: Vec<&str> = items.iter().map(|(key, _)| key.as_str()).collect();
    let has_error = match ledgers.keys(&index, None, 1)?.is_empty() {
        true => vec![false; keys.len()],
        false => ledgers.pool.engine.read(&index, &keys, |_| Ok(true))?,
    };
    let pending = ledgers.keys(&ledgers.keyspaces.pending(object), None, CHUNK)?;
    let flagged: HashSet<&str> = pending.iter().map(|flag| flagged_key(flag)).collect();
    let (pass, refreshes) = (committer.state.pass, committer.state.refreshes);
    let counter = Counter::new(model, row_type, &committer.state.window, None);
    let mut renderer = Renderer::new(model, committer.writer.settings.today);
    let (tally, mut flags) = (committer.state.tally(object), Group::new(&ledgers.keyspaces.pending(object)));
    let compares_all = refreshes || tally.carried > 0 || pending.len() == CHUNK;
    let mut members = Vec::new();
    for ((key, item), has_error) in items.iter().zip(has_error) {
        if has_error || compares_all || flagged.contains(key.as_str()) {
            flags.put_with(&dirty_flag(key, "d"), |out| put_number(pass, out));
            continue;
        }
        members.clear();
        renderer.classify(row_type, (key, item), covers, |record, fate| {
            let in_window = counter.seen(record) == Seen::InWindow;
            match fate {
                Ok(group) => members.push((group, u64::from(in_window))),
                Err(rule) => tally.drop_locally(ReasonKind::Rule, rule, key, in_window),
            }
        });
        members.sort_unstable();
        for row in members.chunk_by(|a, b| a.0 == b.0) {
            tally.enter(Sources { read: row.len() as u64, in_window: row.iter().map(|it| it.1).sum() }, 1);
            tally.unchanged += 1;
        }
    }
    Ok(flags)
}
