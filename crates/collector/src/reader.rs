//! Carries what a source gives into the pipeline, and keeps the source's cursor.

use std::sync::Arc;

use duebridge_engine::source::{Cursor, Gaps, Outdated, Read, RunContext, Source, Step};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Error, Extent, Load, Progress, streams};
use duebridge_model::{RawType, RawTypeId, RowTypeId};

use crate::bookkeeping::Bookkeeping;
use crate::sap_pace::SapPace;
use crate::workspace::Workspace;
use crate::{Host, logon, sap_words, sync_status};

pub(crate) struct Reader<'a> {
    pub sources: Vec<Arc<dyn Source>>,
    context: RunContext,
    host: &'a Host,
    books: &'a dyn Bookkeeping,
    pace: SapPace,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        host: &'a Host,
        sources: Vec<Arc<dyn Source>>,
        context: RunContext,
        books: &'a dyn Bookkeeping,
    ) -> Result<Self, Error> {
        host.sap.iter().try_for_each(|sap| logon::recall(&*host.store, sap))?;
        let pace = SapPace::recall(host, &context.id)?;
        Ok(Self { sources, context, host, books, pace })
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
            return self.books.load_sync_status(self.host, workspace, raw_type).map(|()| Progress::Done);
        }
        let mut context = self.context.clone();
        let cursor_name =
            self.books.prepare(self.host, workspace, &workspace.model().raws[raw_type], &mut context);
        let read = Read { raw_type, load: workspace.state.load + 1, run: Arc::new(context) };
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

    /// Makes one step of publishing a row type whose sources have been read, as far as they could be.
    pub(crate) fn publish(&self, workspace: &mut Workspace, row_type: RowTypeId) -> Result<Progress, Error> {
        let model = workspace.model();
        let feeds_item = |&raw: &RawTypeId| model.raws[raw].items().any(|it| it == model.rows[row_type].item);
        let unread = workspace.unread_documents(row_type).find(feeds_item);
        let outdated = |after: Option<&str>| {
            let read = unread.map(|raw_type| Read { raw_type, load: 0, run: Arc::new(self.context.clone()) });
            read.map_or_else(
                || Ok(Outdated::default()),
                |read| self.source(read.raw())?.outdated(&read, after),
            )
        };
        let extent =
            if workspace.lacks_documents(row_type) { Extent::Safe(&outdated) } else { Extent::Everything };
        workspace.pipeline.publish(extent, &[row_type])
    }

    fn source(&self, raw: &RawType) -> Result<Arc<dyn Source>, Error> {
        self.sources.iter().find(|source| source.serves(raw)).cloned().ok_or_else(|| {
            Error::Source(format!(
                "nothing can read the raw type `{}`; give it an `odata` table in the variant",
                raw.name
            ))
        })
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
                self.books.cursors(workspace).remove(cursor_name);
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

    fn try_step(
        &mut self,
        workspace: &mut Workspace,
        row_type: RowTypeId,
        read: &Read,
        cursor_name: &str,
    ) -> Result<Progress, Error> {
        let raw_type = read.raw_type;
        let source = self.source(read.raw())?;
        let cursor = self.books.cursors(workspace).get(cursor_name).cloned().unwrap_or_default();
        let is_for_parents = read.run.parents_of.is_some();
        let gaps = if is_for_parents { Gaps::default() } else { source.gaps(read, &cursor)? };
        if self.follow_gaps(workspace, read.raw(), &gaps)? == Progress::More {
            return Ok(Progress::More);
        }
        match source.next(read, &cursor)? {
            Step::Done if is_for_parents => return Ok(Progress::Done),
            Step::Done => match self.books.begin_catching_up(workspace, read.raw()) {
                Some(next_cursor) => self.save(workspace, &next_cursor, cursor, WriteBatch::default())?,
                None => return Ok(self.finish(workspace, read.raw(), gaps)),
            },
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
    fn follow_gaps(
        &mut self,
        workspace: &mut Workspace,
        raw: &RawType,
        gaps: &Gaps,
    ) -> Result<Progress, Error> {
        let name = &raw.name;
        if gaps.unreliable.is_some() && !workspace.pipeline.status().unreadable.contains(name) {
            workspace.pipeline.set_readable(name, false);
            return workspace.save().map(|()| Progress::More);
        }
        if gaps.lacking.as_ref().is_some_and(|lacking| self.books.note_lacking(workspace, raw, lacking)) {
            return self
                .save(workspace, name, Cursor::default(), WriteBatch::default())
                .map(|()| Progress::More);
        }
        Ok(Progress::Done)
    }

    fn finish(&self, workspace: &mut Workspace, raw: &RawType, mut gaps: Gaps) -> Progress {
        self.books.note_end(workspace, raw, &mut gaps);
        let run = &mut workspace.run;
        run.held.extend((gaps.held > 0).then(|| (raw.name.clone(), gaps.held)));
        run.has_missed_rows |= gaps.incomplete.is_some();
        run.failures.extend(gaps.unreliable.or(gaps.incomplete).map(|failure| (raw.name.clone(), failure)));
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
        self.books.cursors(workspace).insert(cursor_name.to_owned(), batch.cursor);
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
        self.books.cursors(workspace).insert(name.to_owned(), cursor);
        workspace.pipeline.save(workspace.checkpoint(records)?)
    }
}
