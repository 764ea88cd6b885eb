//! Carries what a source gives into the pipeline, and keeps the source's cursor.

use std::sync::Arc;

use duebridge_engine::source::{Cursor, Gaps, Mode, Read, RunContext, Source, Step};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Error, Extent, Load, Progress, streams};
use duebridge_model::{RawType, RawTypeId, ReadWhole, RowTypeId};
use jiff::Timestamp;

use crate::begin::first_day;
use crate::sap_pace::SapPace;
use crate::state::Cursors;
use crate::workspace::Workspace;
use crate::{Host, Next, logon, sap_words, sync_status};

/// Ends the name of the cursor with which a full read that took several runs is brought up to date.
const CATCH_UP: &str = " since";

pub(crate) struct Reader<'a> {
    pub sources: Vec<Arc<dyn Source>>,
    pub context: RunContext,
    pub host: &'a Host,
    /// A maintenance run has cursors of its own, and leaves the stored ones where they are.
    pub is_maintenance: bool,
    pub pace: SapPace,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        host: &'a Host,
        sources: Vec<Arc<dyn Source>>,
        context: RunContext,
    ) -> Result<Self, Error> {
        host.sap.iter().try_for_each(|sap| logon::recall(&*host.store, sap))?;
        let pace = SapPace::recall(host, &context.id)?;
        Ok(Self { sources, context, host, is_maintenance: false, pace })
    }

    /// Makes one step of reading a raw type, which is read for `row_type`. A source that fails is done for this run,
    /// and its error is among the run's failures.
    pub(crate) fn step(
        &mut self,
        workspace: &mut Workspace,
        row_type: RowTypeId,
        raw_type: RawTypeId,
    ) -> Result<Progress, Error> {
        if workspace.pipeline.publish(Extent::Review, &workspace.rows)? == Progress::More {
            return Ok(Progress::More);
        }
        if sync_status::is_raw_type(&workspace.model().raws[raw_type]) {
            return match self.is_maintenance {
                true => Ok(Progress::Done),
                false if !self.host.can(Next::Transform) => Err(Error::NeedsLoad),
                false => sync_status::load(self.host, workspace, raw_type).map(|()| Progress::Done),
            };
        }
        let (read, cursor_name) = self.read(workspace, raw_type);
        self.step_of(workspace, row_type, &read, &cursor_name)
    }

    /// The same for a raw type that has been read already, and of which rows of `row_type` lack some as their parents.
    pub(crate) fn step_for_parents(
        &mut self,
        workspace: &mut Workspace,
        row_type: RowTypeId,
        raw_type: RawTypeId,
    ) -> Result<Progress, Error> {
        let context = RunContext { parents_of: Some(row_type), ..self.context.clone() };
        let read = Read { raw_type, load: workspace.state.load + 1, run: Arc::new(context) };
        if workspace.run.failures.contains_key(&read.raw().name) {
            return Ok(Progress::Done);
        }
        self.step_of(workspace, row_type, &read, &read.raw().name)
    }

    fn step_of(
        &mut self,
        workspace: &mut Workspace,
        row_type: RowTypeId,
        read: &Read,
        cursor_name: &str,
    ) -> Result<Progress, Error> {
        let outcome = match workspace.run.logon_failure.clone() {
            Some(error) => Err(Error::Logon(error)),
            None => self.try_step(workspace, row_type, read, cursor_name),
        };
        self.pace.remember(self.host, &workspace.settings.lease)?;
        if let Some(sap) = &self.host.sap
            && matches!(outcome, Ok(Progress::Done) | Err(Error::Logon(_)))
        {
            logon::remember(&*self.host.store, sap)?;
        }
        if let Some(words) =
            self.host.sap.as_ref().filter(|_| outcome.is_err()).and_then(|sap| sap.take_words())
        {
            self.host
                .store
                .write(Some(&workspace.settings.lease), &sap_words::keep(&workspace.run.id, &words)?)?;
        }
        let error = match outcome {
            Err(Error::Logon(error)) => workspace.run.logon_failure.insert(error).clone(),
            Err(Error::Source(error)) => read.raw().explain_failure(&error),
            Err(Error::Skipped(error)) => {
                self.cursors(workspace).remove(cursor_name);
                error
            }
            other => return other,
        };
        let name = &read.raw().name;
        let source = workspace.state.sources.entry(name.clone()).or_default();
        source.has_failed = true;
        // While documents are read for the first time, none of them is out of date.
        let is_first_read =
            read.raw().has_whole_documents() && source.read_at.or(workspace.state.watermark).is_none();
        if source.is_too_old(workspace.run.started_at) && !is_first_read {
            workspace.pipeline.set_readable(name, false);
        }
        workspace.run.failures.insert(name.clone(), error);
        Ok(Progress::Done)
    }

    /// When the full read began that this run goes on with, if an earlier run began it.
    fn resumed_from(&self, workspace: &Workspace, raw: &RawType) -> Option<Timestamp> {
        let Workspace { run, state, .. } = workspace;
        let owed = state.sources.get(&raw.name).and_then(|source| source.owed);
        let since =
            [Some((run.mode, run.to)), owed].into_iter().flatten().filter(|(mode, _)| *mode == Mode::Full);
        let applies = !self.is_maintenance && raw.read_whole() != ReadWhole::Always;
        since.map(|(_, since)| since).min().filter(|since| applies && *since != run.started_at)
    }

    /// The source's own watermark and what it owes decide how it is read. Gives the name of the cursor too.
    fn read(&self, workspace: &Workspace, raw_type: RawTypeId) -> (Read, String) {
        let mut context = self.context.clone();
        let source = workspace.state.sources.get(&workspace.model().raws[raw_type].name);
        if let Some(source) = source.filter(|_| !self.is_maintenance) {
            context.after_failure = source.has_failed;
            context.mode = context.mode.max(source.owed.map(|(mode, _)| mode).unwrap_or_default());
            if let Some(watermark) = source.watermark {
                context.first_day =
                    first_day(self.host, watermark.min(workspace.run.to), &workspace.run.flags);
            }
        }
        let raw = &workspace.model().raws[raw_type];
        let mut cursor_name = raw.name.clone();
        if let Some(since) =
            self.resumed_from(workspace, raw).filter(|_| workspace.run.catching_up.contains(&raw.name))
        {
            context.first_day = context.first_day.min(first_day(self.host, since, &workspace.run.flags));
            (context.mode, context.after_failure) = (Mode::Delta, false);
            context.id.push_str("-since");
            cursor_name.push_str(CATCH_UP);
        }
        (Read { raw_type, load: workspace.state.load + 1, run: Arc::new(context) }, cursor_name)
    }

    fn try_step(
        &mut self,
        workspace: &mut Workspace,
        row_type: RowTypeId,
        read: &Read,
        cursor_name: &str,
    ) -> Result<Progress, Error> {
        let raw_type = read.raw_type;
        let name = &read.raw().name;
        let Some(source) = self.sources.iter().find(|source| source.serves(read.raw())).cloned() else {
            return Err(Error::Source(format!(
                "nothing can read the raw type `{name}`; give it an `odata` table in the variant"
            )));
        };
        let cursor = self.cursors(workspace).get(cursor_name).cloned().unwrap_or_default();
        let is_for_parents = read.run.parents_of.is_some();
        let gaps = if is_for_parents { Gaps::default() } else { source.gaps(read, &cursor)? };
        if self.follow_gaps(workspace, name, &gaps)? == Progress::More {
            return Ok(Progress::More);
        }
        match source.next(read, &cursor)? {
            Step::Done if is_for_parents => return Ok(Progress::Done),
            // What an earlier run has read may be days old, so the changes since then follow before any row goes.
            Step::Done if cursor_name == name && self.resumed_from(workspace, read.raw()).is_some() => {
                workspace.run.catching_up.insert(name.clone());
                self.save(workspace, &format!("{name}{CATCH_UP}"), cursor, WriteBatch::default())?;
            }
            Step::Done => return Ok(self.finish(workspace, read, gaps)),
            Step::Fetch(cursor) => self.load(workspace, &*source, read, (cursor_name, &cursor), row_type)?,
            Step::Advance(cursor, records) => self.save(workspace, cursor_name, cursor, records)?,
            Step::Publish(cursor) => {
                let can_publish = streams(workspace.pool.model(), row_type, raw_type);
                if !can_publish || workspace.pipeline.publish(Extent::Changes, &[row_type])? == Progress::Done
                {
                    self.save(workspace, cursor_name, cursor, WriteBatch::default())?;
                }
            }
        }
        Ok(Progress::More)
    }

    /// Says whether it has done something that takes a step of its own.
    fn follow_gaps(&mut self, workspace: &mut Workspace, name: &str, gaps: &Gaps) -> Result<Progress, Error> {
        if gaps.unreliable.is_some() && !workspace.pipeline.status().unreadable.contains(name) {
            workspace.pipeline.set_readable(name, false);
            return workspace.save().map(|()| Progress::More);
        }
        let source = workspace.state.sources.entry(name.to_owned()).or_default();
        if let Some(lacking) = gaps.lacking.as_ref().filter(|_| !self.is_maintenance)
            && source.lacking.replace(lacking.clone()).is_some_and(|before| before != *lacking)
        {
            source.owed = Some((Mode::Full, workspace.run.to));
            workspace.run.catching_up.remove(name);
            return self
                .save(workspace, name, Cursor::default(), WriteBatch::default())
                .map(|()| Progress::More);
        }
        Ok(Progress::Done)
    }

    fn finish(&self, workspace: &mut Workspace, read: &Read, gaps: Gaps) -> Progress {
        let (raw, Workspace { state, run, pipeline, .. }) = (read.raw(), workspace);
        run.held.extend((gaps.held > 0).then(|| (raw.name.clone(), gaps.held)));
        let mut failure = gaps.unreliable;
        // Reading one debtor's rows, or an archive, says nothing about the rest.
        if !self.is_maintenance {
            let source = state.sources.entry(raw.name.clone()).or_default();
            source.has_failed = false;
            if gaps.held == 0 {
                source.read_at = Some(run.started_at);
            } else if source.is_too_old(run.started_at) {
                failure = Some(format!(
                    "for over 24 hours SAP has shown less than half of the known rows of `{}`, so the rows that depend on \
                     it are blocked as `unknown`. Check the user's authorization, or, if they are really gone, run with \
                     `--allow-mass-removal`",
                    raw.name
                ));
            }
            pipeline.set_readable(&raw.name, failure.is_none());
            // These documents are new, so what is known of the sources that have failed is too old to go with them.
            for other in read.run.pool.model().raws.iter().filter(|_| raw.has_whole_documents()) {
                let has_failed = state.sources.get(&other.name).is_some_and(|source| source.has_failed);
                if has_failed
                    && run.failures.contains_key(&other.name)
                    && other.read_whole() != ReadWhole::Always
                {
                    pipeline.set_readable(&other.name, false);
                }
            }
        }
        run.has_missed_rows |= gaps.incomplete.is_some();
        run.failures.extend(failure.or(gaps.incomplete).map(|failure| (raw.name.clone(), failure)));
        Progress::Done
    }

    fn load(
        &mut self,
        workspace: &mut Workspace,
        source: &dyn Source,
        read: &Read,
        (cursor_name, cursor): (&str, &Cursor),
        row_type: RowTypeId,
    ) -> Result<(), Error> {
        let reply = match source.fetch(read, cursor) {
            Ok(reply) => reply,
            Err(Error::NeedsSource) => return workspace.pipeline.flush().and(Err(Error::NeedsSource)),
            Err(error) => return Err(error),
        };
        let batch = reply.batch(read)?;
        workspace.state.load = read.load;
        self.cursors(workspace).insert(cursor_name.to_owned(), batch.cursor);
        let load = Load {
            sequence: read.load,
            arrival: read.run.arrival,
            run_id: read.run.id.clone(),
            publishing: Some(row_type),
        };
        workspace.pipeline.load(&load, batch.content, workspace.checkpoint(batch.records)?)?;
        reply.loaded()
    }

    fn save(
        &mut self,
        workspace: &mut Workspace,
        name: &str,
        cursor: Cursor,
        records: WriteBatch,
    ) -> Result<(), Error> {
        self.cursors(workspace).insert(name.to_owned(), cursor);
        workspace.pipeline.save(workspace.checkpoint(records)?)
    }

    fn cursors<'w>(&self, workspace: &'w mut Workspace) -> &'w mut Cursors {
        if self.is_maintenance { &mut workspace.run.cursors } else { &mut workspace.state.cursors }
    }
}
