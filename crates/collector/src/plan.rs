//! A run's tasks, in order. They follow from the model and the mode, so a run stores only which one it is at.

use duebridge_engine::source::Mode;
use duebridge_engine::streams;
use duebridge_model::{Model, RawTypeId, RowTypeId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// Reports the object as running.
    Announce,
    /// Clears what a move or a new full read makes worthless, and delivers what earlier runs left in the outbox.
    Prepare,
    Read(RawTypeId),
    /// Flags the rows that depend on which sources could be read, if that has changed.
    Review,
    Publish,
    /// Sums what the Loader has accepted.
    Total,
    /// Writes the object's manifest, and after the last object the watermark.
    Conclude,
}

/// The tasks for one of the row types in `rows`.
pub(crate) fn tasks(model: &Model, rows: &[RowTypeId], row_type: RowTypeId, mode: Mode) -> Vec<Task> {
    let mut tasks = vec![Task::Announce];
    tasks.extend((rows.first() == Some(&row_type)).then_some(Task::Prepare));
    tasks.extend(reads(model, rows, row_type).map(Task::Read));
    tasks.extend([Task::Review, Task::Publish]);
    tasks.extend(reconciles(model, row_type, mode).then_some(Task::Total));
    tasks.push(Task::Conclude);
    tasks
}

/// The raw types that are read for a row type: those that no earlier one has read.
pub(crate) fn reads(
    model: &Model,
    rows: &[RowTypeId],
    row_type: RowTypeId,
) -> impl Iterator<Item = RawTypeId> {
    let earlier = move || rows.iter().take_while(move |&&row| row != row_type);
    let is_new = move |raw: &RawTypeId| !earlier().any(|&row| model.rows[row].reads.contains(raw));
    model.rows[row_type].reads.iter().copied().filter(is_new)
}

/// Whether the run sees every open row of this type, so that its totals can be compared.
pub(crate) fn reconciles(model: &Model, row_type: RowTypeId, mode: Mode) -> bool {
    let row = &model.rows[row_type];
    let scanned = row.source.is_some_and(|raw| {
        streams(model, row_type, raw)
            && model.raws[raw].odata.as_ref().is_some_and(|odata| odata.reconcile.is_some())
    });
    mode != Mode::Delta && row.has_balance() && scanned
}

/// Whether an object has failed when this raw type could not be read.
pub(crate) fn depends_on(model: &Model, rows: &[RowTypeId], row_type: RowTypeId, raw: RawTypeId) -> bool {
    let row = &model.rows[row_type];
    row.source == Some(raw)
        || (row.asks_readable && row.reads.contains(&raw))
        || reads(model, rows, row_type).any(|read| read == raw)
}
