//! Carries what a source gives into the pipeline, and keeps the source's cursor.

use std::sync::Arc;

use duebridge_engine::source::{Cursor, Read, RunContext, Source, Step};
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Error, Extent, Load, Progress, streams};
use duebridge_model::{RawTypeId, RowTypeId};

use crate::state::Cursors;
use crate::workspace::Workspace;

pub(crate) struct Reader {
    pub sources: Vec<Arc<dyn Source>>,
    pub context: Arc<RunContext>,
    /// A maintenance run has cursors of its own, and leaves the stored ones where they are.
    pub own_cursors: Option<Cursors>,
}

impl Reader {
    /// Makes one step of reading a raw type, which is read for `row_type`.
    pub(crate) fn step(
        &mut self,
        workspace: &mut Workspace,
        row_type: RowTypeId,
        raw_type: RawTypeId,
    ) -> Result<Progress, Error> {
        let read = Read { raw_type, load: workspace.state.load + 1, run: self.context.clone() };
        let name = &read.raw().name;
        let Some(source) = self.sources.iter().find(|source| source.serves(read.raw())).cloned() else {
            return Err(Error::Source(format!(
                "nothing can read the raw type `{name}`; give it an `odata` table in the variant"
            )));
        };
        let cursor = self.cursors(workspace).get(name).cloned().unwrap_or_default();
        match source.next(&read, &cursor)? {
            Step::Done => return Ok(Progress::Done),
            Step::Fetch(cursor) => self.load(workspace, &*source, &read, &cursor, row_type)?,
            Step::Advance(cursor, records) => self.save(workspace, name, cursor, records)?,
            Step::Publish(cursor) => {
                let can_publish = streams(workspace.pool.model(), row_type, raw_type);
                if !can_publish || workspace.pipeline.publish(Extent::Changes, &[row_type])? == Progress::Done
                {
                    self.save(workspace, name, cursor, WriteBatch::default())?;
                }
            }
        }
        Ok(Progress::More)
    }

    fn load(
        &mut self,
        workspace: &mut Workspace,
        source: &dyn Source,
        read: &Read,
        cursor: &Cursor,
        row_type: RowTypeId,
    ) -> Result<(), Error> {
        let reply = match source.fetch(read, cursor) {
            Ok(reply) => reply,
            Err(Error::NeedsSource) => return workspace.pipeline.flush().and(Err(Error::NeedsSource)),
            Err(error @ Error::Source(_)) => {
                // What was read before a failure is still delivered, and counted.
                workspace.pipeline.flush().ok();
                return Err(error);
            }
            Err(error) => return Err(error),
        };
        let batch = reply.batch(read)?;
        workspace.state.load = read.load;
        self.cursors(workspace).insert(read.raw().name.clone(), batch.cursor);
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

    fn cursors<'a>(&'a mut self, workspace: &'a mut Workspace) -> &'a mut Cursors {
        self.own_cursors.as_mut().unwrap_or(&mut workspace.state.cursors)
    }
}
