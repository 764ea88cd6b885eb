//! A run's tasks, in order. They follow from the model and the mode, so a run stores only which one it is at.

use duebridge_model::{Model, RawTypeId, RowTypeId};

use crate::state::Mode;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// Reports the object as running.
    Announce,
    /// Clears what a move or a new scan makes worthless.
    Reset,
    /// Delivers what earlier runs left in the outbox.
    Settle,
    Fetch(RawTypeId, Read),
    /// Asks for the parents and headers that held rows wait for.
    Want(RawTypeId),
    /// Asks for the stored documents that a scan should have seen and did not.
    Sweep(RawTypeId),
    /// Publishes the pending items.
    Pending,
    /// Tries held, rejected and unmappable rows again.
    Retry,
    Remove,
    /// Sums what the Loader has accepted.
    Total,
    /// Writes the object's manifest, and after the last object the watermark.
    Conclude,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Read {
    /// Loads the delta, or everything.
    Rows,
    /// Asks for the documents that the delta, or `start_date`, touches.
    Discover,
    /// Asks for the documents that hold a value which another source has named.
    Probe,
    /// Compares the open rows with the stored ones, and asks for the documents that differ.
    Scan,
    /// Loads what has been asked for by key.
    Wanted,
}

impl Read {
    /// Whether its pages are loads, and so belong in the raw archive.
    pub(crate) fn loads(self) -> bool {
        matches!(self, Self::Rows | Self::Wanted)
    }
}

/// Each task with the row type in whose step it is done. No document is loaded twice in a run: whatever names
/// documents only asks for them, and they are read together at the end.
pub(crate) fn itinerary(
    model: &Model,
    rows: &[RowTypeId],
    mode: Mode,
    has_start_date: bool,
) -> Vec<(RowTypeId, Task)> {
    let (mut all, mut read) = (Vec::new(), Vec::new());
    for &row_type in rows {
        let row = &model.rows[row_type];
        let mut tasks = vec![Task::Announce];
        if all.is_empty() {
            tasks.extend([Task::Reset, Task::Settle]);
        }
        for &raw in &row.reads {
            let Some(odata) = model.raws[raw].odata.as_ref().filter(|_| !read.contains(&raw)) else {
                continue;
            };
            read.push(raw);
            let fetch = |read| Task::Fetch(raw, read);
            let sweep = [Task::Sweep(raw), fetch(Read::Wanted)];
            match mode {
                _ if !odata.whole_documents => {
                    tasks.push(fetch(Read::Rows));
                    tasks.extend(streams(model, row_type, raw).then_some(Task::Pending));
                    tasks.extend([Task::Want(raw), fetch(Read::Wanted)]);
                }
                Mode::Full if has_start_date => {
                    tasks.extend([fetch(Read::Discover), fetch(Read::Wanted)].into_iter().chain(sweep))
                }
                Mode::Full => tasks.extend([fetch(Read::Rows)].into_iter().chain(sweep)),
                Mode::Reconcile | Mode::Deep if odata.reconcile.is_some() => {
                    tasks.extend(
                        [Read::Discover, Read::Probe, Read::Scan].map(fetch).into_iter().chain(sweep),
                    );
                }
                _ => tasks.extend([Read::Discover, Read::Probe, Read::Wanted].map(fetch)),
            }
        }
        tasks.extend([Task::Pending, Task::Retry, Task::Remove]);
        tasks.extend(reconciles(model, row_type, mode).then_some(Task::Total));
        tasks.push(Task::Conclude);
        all.extend(tasks.into_iter().map(|task| (row_type, task)));
    }
    all
}

/// Whether the row type can be published page by page while `raw` is read: nothing later can change its rows.
pub(crate) fn streams(model: &Model, row_type: RowTypeId, raw: RawTypeId) -> bool {
    let (row, source) = (&model.rows[row_type], &model.raws[raw]);
    let whole = source.odata.as_ref().is_some_and(|odata| odata.whole_documents)
        && source.snapshots().next().is_some_and(|(item_type, _)| item_type == row.item);
    row.source == Some(raw)
        && row.reads.last() == Some(&raw)
        && row.lookups.is_empty()
        && (whole || !source.collects_into(row.item))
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
