//! Does the tasks of a run's plan, one chunk at a time.

use duebridge_engine::{Error, Extent, Progress, SET_ASIDE};

use crate::bookkeeping::OfRun;
use crate::conclude::conclude;
use crate::error::Interrupt;
use crate::plan::{Task, tasks};
use crate::reader::Reader;
use crate::report::Reporter;
use crate::workspace::Workspace;
use crate::{Host, Next, adoption, custody, late_parents, reconciliation, sources};

pub(crate) struct Runner<'a> {
    host: &'a Host,
    reader: Reader<'a>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(host: &'a Host, workspace: &Workspace) -> Result<Self, Error> {
        Ok(Self { host, reader: Reader::new(host, sources::of(host), workspace.context(), &OfRun)? })
    }

    /// Does one chunk of the current task.
    pub(crate) fn advance(&mut self, workspace: &mut Workspace) -> Result<(), Interrupt> {
        let run = &workspace.run;
        let row_type = *workspace.rows.get(run.manifests.len()).ok_or_else(Error::damaged)?;
        let tasks = tasks(workspace.model(), &workspace.rows, row_type, run.mode);
        let task = *tasks.get(run.task_of_object).ok_or_else(Error::damaged)?;
        if self.host.only == Some(Next::Deliver) {
            workspace.pipeline.flush()?;
        }
        match task {
            Task::Announce | Task::Conclude => {}
            Task::Read(_) | Task::ReadParents(_) if self.host.can(Next::Collect) => {}
            _ => self.host.require(Next::Transform)?,
        }
        let progress = match task {
            Task::Announce => Reporter::new(self.host, workspace).announce().map(|()| Progress::Done)?,
            Task::Prepare => self.prepare(workspace)?,
            Task::Read(raw_type) => self.reader.step(workspace, row_type, raw_type)?,
            Task::Review => workspace.pipeline.publish(Extent::Review, &workspace.rows)?,
            Task::Send if workspace.lacks_documents(row_type) => Progress::Done,
            Task::Send => workspace.pipeline.publish(Extent::Pending, &[row_type])?,
            Task::ReadParents(raw_type) => self.reader.step_for_parents(workspace, row_type, raw_type)?,
            Task::SendParents => late_parents::send(workspace, row_type)?,
            Task::Publish => self.reader.publish(workspace, row_type)?,
            Task::Total => reconciliation::sum_loader(workspace, row_type)?,
            Task::Conclude => return Ok(conclude(self.host, workspace, row_type)?),
        };
        if progress == Progress::Done {
            workspace.run.task_of_object = match tasks.iter().position(|&task| task == Task::Publish) {
                Some(publish) if task == Task::Send && !late_parents::are_wanted(workspace, row_type) => {
                    publish
                }
                _ => workspace.run.task_of_object + 1,
            };
            workspace.save()?;
        }
        Ok(())
    }

    fn prepare(&self, workspace: &mut Workspace) -> Result<Progress, Error> {
        if adoption::advance(&self.host.store, workspace)? == Progress::More
            || custody::catch_up_on_erasures(self.host, workspace)? == Progress::More
        {
            return Ok(Progress::More);
        }
        if let Some(full) = workspace.state.full_read.as_mut().filter(|full| !full.prepared) {
            for raw in workspace.pool.model().raws.iter() {
                let sources = self.reader.sources.iter().filter(|source| source.serves(raw));
                sources
                    .flat_map(|source| source.keyspaces(raw))
                    .try_for_each(|keyspace| workspace.pipeline.clear(&keyspace))?;
            }
            // The read meets every row again, and sets aside anew those that still have no key.
            workspace.pipeline.clear(SET_ASIDE)?;
            full.prepared = true;
            workspace.state.cursors.clear();
            workspace.save()?;
        }
        workspace.pipeline.publish(Extent::Preparation, &workspace.rows)
    }
}
