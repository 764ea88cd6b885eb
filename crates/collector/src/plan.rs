//! A run's tasks, in order. They follow from the model and the mode, so a run stores only which one it is at.

use duebridge_engine::source::Mode;
use duebridge_engine::streams;
use duebridge_model::{Model, RawTypeId, ReadWhole, RowTypeId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// Reports the object as running.
    Announce,
    /// Clears what a move or a new full read makes worthless, and delivers what earlier runs left in the outbox.
    Prepare,
    Read(RawTypeId),
    /// Flags the rows that depend on which sources could be read, if that has changed.
    Review,
    /// Publishes the changed items. If no row then waits for a parent, the run goes straight on to `Publish`.
    Send,
    /// Reads by key the parents that no delta has brought, such as an account of another company code.
    ReadParents(RawTypeId),
    /// Publishes those, and brings the manifests of their objects up to date.
    SendParents,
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
    tasks.push(Task::Review);
    let parents = parents(model, rows, row_type);
    if !parents.is_empty() {
        let raws = parents.iter().flat_map(|&parent| reads(model, rows, parent));
        let is_read_by_key = |&raw: &RawTypeId| {
            let raw = &model.raws[raw];
            raw.odata.is_some() && !raw.has_whole_documents() && raw.read_whole() != ReadWhole::Always
        };
        tasks.push(Task::Send);
        tasks.extend(raws.filter(is_read_by_key).map(Task::ReadParents));
        tasks.extend([Task::Review, Task::SendParents]);
    }
    tasks.push(Task::Publish);
    tasks.extend(reconciles(model, row_type, mode).then_some(Task::Total));
    tasks.push(Task::Conclude);
    tasks
}

/// The row types that come earlier, and whose rows this one's name as their parents.
pub(crate) fn parents(model: &Model, rows: &[RowTypeId], row_type: RowTypeId) -> Vec<RowTypeId> {
    let is_parent =
        |&row: &RowTypeId| model.rows[row_type].parents.iter().any(|it| it.row == row && !it.part_of);
    rows.iter().copied().take_while(|&row| row != row_type).filter(is_parent).collect()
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
