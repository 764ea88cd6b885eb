//! Does the tasks of a run's plan, one chunk at a time.

use std::sync::Arc;

use duebridge_control_api::RunStatus;
use duebridge_engine::source::Mode;
use duebridge_engine::{Error, Extent, Progress, SET_ASIDE};
use duebridge_model::RowTypeId;

use crate::error::Interrupt;
use crate::plan::{Task, reconciles, tasks};
use crate::reader::Reader;
use crate::report::Reporter;
use crate::workspace::Workspace;
use crate::{Host, Next, reconciliation, sources};

pub(crate) struct Runner<'a> {
    host: &'a Host,
    reader: Reader,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(host: &'a Host, workspace: &Workspace) -> Self {
        Self {
            host,
            reader: Reader {
                sources: sources::of(host),
                context: Arc::new(workspace.context()),
                own_cursors: None,
            },
        }
    }

    /// Does one chunk of the current task.
    pub(crate) fn advance(&mut self, workspace: &mut Workspace) -> Result<(), Interrupt> {
        let run = &workspace.run;
        let row_type = *workspace.rows.get(run.manifests.len()).ok_or_else(Error::damaged)?;
        let task = *tasks(workspace.model(), &workspace.rows, row_type, run.mode)
            .get(run.task_of_object)
            .ok_or_else(Error::damaged)?;
        if self.host.only == Some(Next::Deliver) {
            workspace.pipeline.flush()?;
        }
        match task {
            Task::Announce | Task::Conclude => {}
            Task::Read(_) if self.host.can(Next::Collect) => {}
            _ => self.host.require(Next::Transform)?,
        }
        let progress = match task {
            Task::Announce => Reporter::new(self.host, workspace).announce().map(|()| Progress::Done)?,
            Task::Prepare => self.prepare(workspace)?,
            Task::Read(raw_type) => self.reader.step(workspace, row_type, raw_type)?,
            Task::Publish => workspace.pipeline.publish(Extent::Everything, &[row_type])?,
            Task::Total => reconciliation::sum_loader(workspace, row_type)?,
            Task::Conclude => return Ok(self.conclude(workspace, row_type)?),
        };
        if progress == Progress::Done {
            workspace.run.task_of_object += 1;
            workspace.save()?;
        }
        Ok(())
    }

    fn prepare(&self, workspace: &mut Workspace) -> Result<Progress, Error> {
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

    fn conclude(&self, workspace: &mut Workspace, row_type: RowTypeId) -> Result<(), Error> {
        workspace.pipeline.flush()?;
        let mut manifest = workspace.running().ok_or_else(Error::damaged)?;
        manifest.status = RunStatus::Delivered;
        manifest.finished_at = Some(self.host.clock.now());
        if reconciles(workspace.model(), row_type, workspace.run.mode) {
            manifest.reconciliation =
                Some(reconciliation::lines(workspace, &manifest.object, &self.host.config.company_codes));
        }
        let Workspace { state, run, rows, .. } = workspace;
        run.manifests.push(manifest.clone());
        run.announced = false;
        run.task_of_object = 0;
        if rows.last() == Some(&row_type) {
            run.ended = true;
            state.watermark = state.watermark.max(Some(run.to));
            let day = Some(self.host.day(run.to));
            if run.mode >= Mode::Reconcile {
                state.reconciled = day;
            }
            if run.mode >= Mode::Deep {
                state.deep_reconciled = day;
            }
            if let Some(full) = state.full_read.take() {
                state.scope = full.scope;
            }
        }
        workspace.save()?;
        self.host.progress.iter().for_each(|progress| progress(&manifest));
        Ok(())
    }
}
