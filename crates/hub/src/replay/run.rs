//! One replay, from the request to the report.

use std::collections::BTreeSet;
use std::sync::Arc;

use duebridge_formats::{DateOrder, DecimalMark};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::mapped::{Covered, SortedUpdates};
use super::notes::Notes;
use super::remap::Remap;
use super::report::Replay;
use super::rewrite::Rewrite;
use crate::compose::{Composition, Compositions};
use crate::dismissals::Dismissals;
use crate::error::Result;
use crate::load::{Load, Reread, SeenIdocs};
use crate::overflow;
use crate::signal::News;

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
}

impl Replays {
    pub(crate) fn run(&self, request: &ReplayRequest) -> Result<Replay> {
        let Compositions { items, history, erased, signal, .. } = &*self.compositions;
        let preview = request.preview.unwrap_or(false);
        let held = items.lease.wait()?;
        let ids = history.ids::<Load>()?;
        if !preview {
            // What waits in the queue was mapped by the old model, and would come in behind the replay.
            self.compositions.compose_all(&held)?;
        }
        let mut remap = Remap {
            reread: &self.reread,
            seen: &self.seen,
            erased: &*erased.read()?,
            conventions: &self.reread.conventions(request.decimal_mark, request.date_order),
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
        let write = |changed: &[_]| {
            signal.check_open()?;
            if preview {
                Ok(())
            } else {
                items.replace(&held, history.next_number::<Composition>()?.id, changed)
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
        signal.announce(News::Composed);
        Ok(report)
    }
}
