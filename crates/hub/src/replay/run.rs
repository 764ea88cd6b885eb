//! One replay, from the request to the report.

use std::collections::BTreeSet;
use std::sync::Arc;

use duebridge_formats::{DateOrder, DecimalMark};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::deleted::Deleted;
use super::mapped::{Covered, SortedUpdates};
use super::notes::Notes;
use super::remap::Remap;
use super::report::Replay;
use super::rewrite::Rewrite;
use crate::compose::{Composition, Compositions};
use crate::dismissals::Dismissals;
use crate::error::Result;
use crate::leases::Held;
use crate::load::{Load, Reread, SeenIdocs};
use crate::overflow;
use crate::signal::News;
use crate::target::PoolTarget;
use crate::unfinished::UnfinishedReplay;

/// These can stand in the query or in the body.
#[derive(Debug, Default, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ReplayRequest {
    /// Only says what would change.
    pub preview: Option<bool>,
    /// For the loads that came without one.
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

pub(crate) struct Replays {
    pub reread: Reread,
    pub seen: SeenIdocs,
    pub compositions: Arc<Compositions>,
    pub targets: Arc<[PoolTarget]>,
}

impl Replays {
    pub(crate) fn run(&self, request: &ReplayRequest) -> Result<Replay> {
        self.replay(&self.compositions.items.lease.wait()?, request)
    }

    /// Makes a replay again that was cut off, unless somebody has the items' lease.
    pub(crate) fn resume(&self) -> Result<()> {
        let records = &self.compositions.history.records;
        if UnfinishedReplay::of(records)?.is_none() {
            return Ok(());
        }
        let Some(held) = self.compositions.items.lease.if_free()? else { return Ok(()) };
        if let Some(UnfinishedReplay { decimal_mark, date_order }) = UnfinishedReplay::of(records)? {
            tracing::warn!(
                pool = records.pool,
                "a replay was cut off, and is made again; publishing waits for it"
            );
            self.replay(&held, &ReplayRequest { preview: None, decimal_mark, date_order })?;
        }
        Ok(())
    }

    /// Waits for the publications under way, and keeps others from starting.
    fn hold_publishing(&self, &ReplayRequest { decimal_mark, date_order, .. }: &ReplayRequest) -> Result<()> {
        let _idle = self.targets.iter().map(|target| target.lease.wait()).collect::<Result<Vec<_>>>()?;
        UnfinishedReplay { decimal_mark, date_order }.save(&self.compositions.history.records)
    }

    fn replay(&self, held: &Held<'_>, request: &ReplayRequest) -> Result<Replay> {
        let Compositions { items, history, erased, signal, .. } = &*self.compositions;
        let preview = request.preview.unwrap_or(false);
        let ids = history.ids::<Load>()?;
        if !preview {
            // What waits in the queue was mapped by the old model, and would come in behind the replay.
            self.compositions.compose_all(held)?;
        }
        let mut remap = Remap {
            reread: &self.reread,
            seen: &self.seen,
            erased: &*erased.read()?,
            conventions: &self.reread.conventions(request.decimal_mark, request.date_order),
            deleted: Deleted::read(&self.reread, &ids)?,
            updates: SortedUpdates::new(&self.reread.kept.spool),
            covered: Covered::default(),
            notes: Notes::new(&self.reread.kept.spool)?,
            report: Replay { preview, ..Replay::default() },
            newly_partial: Vec::new(),
            new_idocs: BTreeSet::new(),
        };
        for id in ids {
            signal.check_open()?;
            history.entry(id)?.map_or(Ok(()), |load| remap.load(load))?;
        }
        let Remap { updates, covered, notes, mut report, newly_partial, .. } = remap;
        if !preview {
            self.hold_publishing(request)?;
        }
        let write = |changed: &[_]| {
            signal.check_open()?;
            if preview {
                Ok(())
            } else {
                items.replace(held, history.next_number::<Composition>()?.id, changed)
            }
        };
        let overflows = Rewrite::new(items, &covered, &mut report, write).run(updates)?;
        if preview {
            return Ok(report);
        }
        newly_partial.into_iter().try_for_each(|(load, kept)| self.reread.kept.save(load, kept))?;
        notes.write(history, &self.seen)?;
        for (load, item_type, key) in overflows {
            overflow::set_aside(history, load, &items.model().items[item_type].name, &key)?;
        }
        if report.newly_set_aside > 0 {
            Dismissals { history: history.clone() }.dismiss(0)?;
        }
        UnfinishedReplay::clear(&history.records)?;
        signal.announce(News::Composed);
        Ok(report)
    }
}
