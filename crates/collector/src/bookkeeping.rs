//! What a read means for the state's record of its source. A run moves that record on. A maintenance run reads one
//! debtor's rows or an archive, which says nothing about the rest.

use duebridge_engine::Error;
use duebridge_engine::source::{Gaps, Mode, RunContext};
use duebridge_model::{RawType, RawTypeId, ReadWhole};
use jiff::Timestamp;

use crate::begin::first_day;
use crate::state::Cursors;
use crate::workspace::Workspace;
use crate::{Host, Next, sync_status};

/// The defaults keep no record.
pub(crate) trait Bookkeeping {
    fn cursors<'w>(&self, workspace: &'w mut Workspace) -> &'w mut Cursors;

    fn load_sync_status(&self, _: &Host, _: &mut Workspace, _: RawTypeId) -> Result<(), Error> {
        Ok(())
    }

    /// Fits the run's context to one source, and gives the name of the cursor to read with.
    fn prepare(&self, _: &Host, _: &Workspace, raw: &RawType, _: &mut RunContext) -> String {
        raw.name.clone()
    }

    /// Takes note of the optional fields that the source lacks. Says whether the read must start afresh for that.
    fn note_lacking(&self, _: &mut Workspace, _: &RawType, _: &[String]) -> bool {
        false
    }

    /// The source has no more to give. If a further read must follow, this gives the name of its cursor.
    fn begin_catching_up(&self, _: &mut Workspace, _: &RawType) -> Option<String> {
        None
    }

    /// The read has ended with these gaps. It may find that they make the source unreliable.
    fn note_end(&self, _: &mut Workspace, _: &RawType, _: &mut Gaps) {}
}

/// It has cursors of its own, and leaves the stored ones where they are.
pub(crate) struct OfMaintenance;

impl Bookkeeping for OfMaintenance {
    fn cursors<'w>(&self, workspace: &'w mut Workspace) -> &'w mut Cursors {
        &mut workspace.run.cursors
    }
}

pub(crate) struct OfRun;

impl Bookkeeping for OfRun {
    fn cursors<'w>(&self, workspace: &'w mut Workspace) -> &'w mut Cursors {
        &mut workspace.state.cursors
    }

    fn load_sync_status(
        &self,
        host: &Host,
        workspace: &mut Workspace,
        raw_type: RawTypeId,
    ) -> Result<(), Error> {
        if host.can(Next::Transform) {
            sync_status::load(host, workspace, raw_type)
        } else {
            Err(Error::NeedsLoad)
        }
    }

    /// The source's own watermark and what it owes decide how it is read.
    fn prepare(&self, host: &Host, workspace: &Workspace, raw: &RawType, context: &mut RunContext) -> String {
        let run = &workspace.run;
        if let Some(source) = workspace.state.sources.get(&raw.name) {
            context.after_failure = source.has_failed;
            context.is_behind =
                source.owed.is_some() || (source.has_failed && resumed_from(workspace, raw).is_some());
            context.mode = context.mode.max(source.owed.map(|(mode, _)| mode).unwrap_or_default());
            if let Some(watermark) = source.watermark {
                context.first_day = first_day(host, watermark.min(run.to), &run.flags);
            }
        }
        let Some(since) = resumed_from(workspace, raw).filter(|_| run.catching_up.contains(&raw.name)) else {
            return raw.name.clone();
        };
        context.first_day = context.first_day.min(first_day(host, since, &run.flags));
        context.mode = Mode::Delta;
        context.after_failure = false;
        context.id.push_str("-since");
        catch_up_cursor(raw)
    }

    fn note_lacking(&self, workspace: &mut Workspace, raw: &RawType, lacking: &[String]) -> bool {
        let source = workspace.state.sources.entry(raw.name.clone()).or_default();
        let has_changed = source.lacking.replace(lacking.to_vec()).is_some_and(|before| before != lacking);
        if has_changed {
            source.owed = Some((Mode::Full, workspace.run.to));
            workspace.run.catching_up.remove(&raw.name);
        }
        has_changed
    }

    /// What an earlier run has read may be days old, so the changes since then follow before any row goes.
    fn begin_catching_up(&self, workspace: &mut Workspace, raw: &RawType) -> Option<String> {
        resumed_from(workspace, raw)?;
        workspace.run.catching_up.insert(raw.name.clone()).then(|| catch_up_cursor(raw))
    }

    fn note_end(&self, workspace: &mut Workspace, raw: &RawType, gaps: &mut Gaps) {
        let Workspace { state, run, pipeline, pool, .. } = workspace;
        let source = state.sources.entry(raw.name.clone()).or_default();
        source.has_failed = false;
        if gaps.held == 0 {
            source.read_at = Some(run.started_at);
        } else if source.is_too_old(run.started_at) {
            gaps.unreliable = Some(format!(
                "for over 24 hours SAP has shown less than half of the known rows of `{}`, so the rows that depend on \
                 it are blocked as `unknown`. Check the user's authorization, or, if they are really gone, run with \
                 `--allow-mass-removal`",
                raw.name
            ));
        }
        pipeline.set_readable(&raw.name, gaps.unreliable.is_none());
        // These documents are new, so what is known of the sources that have failed is too old to go with them.
        for other in pool.model().raws.iter().filter(|_| raw.has_whole_documents()) {
            let has_failed = state.sources.get(&other.name).is_some_and(|source| source.has_failed);
            if has_failed && run.failures.contains_key(&other.name) && other.read_whole() != ReadWhole::Always
            {
                pipeline.set_readable(&other.name, false);
            }
        }
    }
}

/// The name of the cursor with which a full read that took several runs is brought up to date.
fn catch_up_cursor(raw: &RawType) -> String {
    format!("{} since", raw.name)
}

/// When the full read began that this run goes on with, if an earlier run began it.
fn resumed_from(workspace: &Workspace, raw: &RawType) -> Option<Timestamp> {
    let Workspace { run, state, .. } = workspace;
    let owed = state.sources.get(&raw.name).and_then(|source| source.owed);
    let full = [Some((run.mode, run.to)), owed].into_iter().flatten().filter(|(mode, _)| *mode == Mode::Full);
    let since = full.map(|(_, since)| since).min()?;
    (since != run.started_at && raw.read_whole() != ReadWhole::Always).then_some(since)
}
