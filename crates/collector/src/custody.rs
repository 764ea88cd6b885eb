//! Notices a state that is old, lost or doubled, by what the data folder and the control plane remember of the last one.
//!
//! Such a state's ledgers do not say what the Loader has. It therefore reconciles deeply, sends everything again, and
//! takes over the other state's erased debtors.

use duebridge_control_api::{CheckIn, ControlError};
use duebridge_engine::source::Mode;
use duebridge_engine::store::{Chunks, WriteBatch};
use duebridge_engine::{CHUNK, Debtor, ERASED, Error, Findings, PipelineState, Progress, Search};
use duebridge_source_odata::{PageArchive, thin_archive};
use serde::{Deserialize, Serialize};

use crate::state::{POOL, State, TARGET};
use crate::workspace::Workspace;
use crate::{Host, Moved, RunError, history, mapping};

const MARK: &str = "owner/state.json";
const FORMAT: u32 = 1;
/// Holds the findings of an erasure that takes several steps of a run.
const ERASURE: &str = "erasure";
/// How many runs are remembered that the control plane may or may not have heard of.
const MOST_RUN_IDS: usize = 50;

/// The collector's state's own part in this.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Custody {
    /// The id of the run that made this state, or that first opened one of 0.1.0.
    origin: String,
    handler: String,
    /// The address at which the control plane last took a check-in.
    control_plane: Option<String>,
    /// The last run that the control plane has confirmed, and those that have tried since.
    run_ids: Vec<String>,
    /// Another state has been at work, and no deep reconciliation has finished since.
    pub is_in_doubt: bool,
    /// Debtors whom another state has erased, and of whom this one may still hold something.
    to_erase: Vec<String>,
}

/// What the data folder remembers.
#[derive(Serialize, Deserialize)]
struct Mark {
    format: u32,
    origin: String,
    handler: String,
    pass: u64,
    erased: Vec<String>,
}

fn mark(host: &Host) -> Result<Option<Mark>, RunError> {
    let Some(bytes) = host.folder.as_ref().map(|folder| folder.get(MARK)).transpose()?.flatten() else {
        return Ok(None);
    };
    let mark: Mark = serde_json::from_slice(&bytes).map_err(|error| {
        RunError::Config(format!(
            "{MARK} in the data folder cannot be read: {error}. Restore it, or delete it"
        ))
    })?;
    Error::check_format(MARK, mark.format, FORMAT)?;
    Ok(Some(mark))
}

fn control_plane(host: &Host) -> Option<String> {
    host.config.control_plane_url.as_ref().map(|url| url.trim_end_matches('/').to_owned())
}

/// The control plane's token goes only where it has worked before, until a move is confirmed.
pub(crate) fn admit_control_plane(host: &Host, moved: Option<Moved>) -> Result<(), RunError> {
    let Some(new) = control_plane(host).filter(|_| moved.is_none()) else { return Ok(()) };
    match State::load(&*host.store).ok().and_then(|state| state.custody.control_plane) {
        Some(old) if old != new => Err(RunError::Config(format!(
            "`control_plane_url` was {old} and is now {new}. Run once with `--moved keep` if that is right"
        ))),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Look,
    /// Never behind the back of the state's control plane, whose pause and variant would be passed over.
    Write,
}

/// Refuses a data folder that belongs to another handler or another state, unless `moved` says what that means.
pub(crate) fn admit(host: &Host, moved: Option<Moved>, access: Access) -> Result<(), RunError> {
    admit_control_plane(host, moved)?;
    let Some(folder) = host.folder.as_ref().filter(|_| moved != Some(Moved::Resend)) else { return Ok(()) };
    let pipeline = PipelineState::load(&*host.store, POOL, TARGET)?;
    let (State { custody, run, .. }, mark) = (State::of(&pipeline)?, mark(host)?);
    // A state of 0.1.0 names its handler only in its runs, of which the last may have been a command's.
    let filed =
        history::recent(&*host.store, if custody.handler.is_empty() { history::KEPT_RUNS } else { 0 })?;
    let filed = filed.first().map(|manifests| manifests[0].data_handler_id.clone());
    let marked = mark.as_ref().map(|it| it.handler.clone());
    let mut handlers =
        [Some(custody.handler), run.map(|run| run.handler), marked, filed].into_iter().flatten();
    let other = handlers.find(|id| !id.is_empty()).filter(|id| *id != host.config.id);
    let is_another_state =
        mark.as_ref().is_some_and(|it| !custody.origin.is_empty() && it.origin != custody.origin);
    // Only a control plane's variants have a version.
    let passes_over = access == Access::Write
        && control_plane(host).is_none()
        && mapping::stored(&*host.store)?.is_some_and(|mapping| mapping.version > 0);
    Err(RunError::Config(match other {
        Some(other) if moved.is_none() => format!(
            "the data folder belongs to the handler `{other}`. Give each handler its own folder. If the handler \
             has only been given a new id, run once with `--moved keep`"
        ),
        _ if pipeline.pass == 0 && (mark.is_some() || !folder.list("raw/", None, 1)?.is_empty()) => {
            "the data folder shows earlier runs, but there is no state. Give `--database` if the state is there, or \
             restore state.sqlite from a backup. If it is lost, run once with `--moved resend` to read and send \
             everything again"
                .to_owned()
        }
        _ if is_another_state && moved.is_none() => {
            "the data folder was last used with another state. Check `--database`. If this state is the right one, \
             run once with `--moved keep`, which sends everything again"
                .to_owned()
        }
        _ if passes_over && moved.is_none() => {
            "this state follows a control plane, but the config has no `control_plane_url`. Use the handler's \
             desired state as the config, or run once with `--moved keep` to leave the control plane"
                .to_owned()
        }
        _ => return Ok(()),
    }))
}

/// To be called before the workspace's run begins, whose first write then stores the outcome.
pub(crate) fn compare_with_folder(host: &Host, workspace: &mut Workspace) -> Result<(), RunError> {
    let (custody, pass) = (&workspace.state.custody, workspace.pipeline.status().pass);
    if let Some(mark) = mark(host)?.filter(|mark| mark.origin != custody.origin || mark.pass > pass) {
        take_over(host, workspace, &mark.erased)?;
    }
    let Workspace { state: State { custody, .. }, run, .. } = workspace;
    if custody.origin.is_empty() {
        custody.origin.clone_from(&run.id);
    }
    custody.handler.clone_from(&host.config.id);
    custody.control_plane.take_if(|_| run.flags.moved.is_some());
    if custody.run_ids.len() >= MOST_RUN_IDS {
        custody.run_ids.remove(1);
    }
    custody.run_ids.push(run.id.clone());
    Ok(())
}

/// Tells the control plane and the data folder which state is at work, and whom it has erased.
pub(crate) fn check_in(host: &Host, workspace: &mut Workspace) -> Result<(), RunError> {
    let is_silent = workspace.run.silent_until > workspace.run.started_at;
    while let Some(control) = host.control.as_ref().filter(|_| !is_silent) {
        let check_in = CheckIn {
            run_ids: workspace.state.custody.run_ids.clone(),
            erased: to_remember(host, workspace)?,
        };
        match control.check_in(&host.config.id, &check_in).map(|reply| reply.other) {
            Ok(Some(other)) if !check_in.run_ids.contains(&other.run_id) => {
                take_over(host, workspace, &other.erased)?;
                workspace.state.custody.run_ids.insert(0, other.run_id);
                workspace.save()?;
                continue;
            }
            Ok(_) => {
                workspace.state.custody.run_ids = vec![workspace.run.id.clone()];
                workspace.state.custody.control_plane = control_plane(host);
            }
            Err(ControlError::Down(why) | ControlError::Refused { message: why, .. }) => {
                tracing::warn!("{why}; the next run finds out whether another state has been at work");
            }
        }
        break;
    }
    let Some(folder) = &host.folder else { return Ok(()) };
    let Custody { origin, handler, .. } = workspace.state.custody.clone();
    let mark = Mark {
        format: FORMAT,
        origin,
        handler,
        pass: workspace.pipeline.status().pass,
        erased: to_remember(host, workspace)?,
    };
    Ok(folder.put(MARK, &serde_json::to_vec(&mark)?)?)
}

fn to_remember(host: &Host, workspace: &Workspace) -> Result<Vec<String>, RunError> {
    Ok([erased(host)?, workspace.state.custody.to_erase.clone()].concat())
}

fn erased(host: &Host) -> Result<Vec<String>, RunError> {
    let mut ids = Vec::new();
    for chunk in Chunks::new(CHUNK, |after, limit| host.store.scan(ERASED, "", after, limit)) {
        ids.extend(chunk?.into_iter().map(|(id, _)| id));
    }
    Ok(ids)
}

fn take_over(host: &Host, workspace: &mut Workspace, erased_there: &[String]) -> Result<(), RunError> {
    tracing::warn!(
        "another state has been at work since this one: it was restored or replaced, or the handler runs twice. \
         Everything is compared with SAP and sent again"
    );
    let erased_here = erased(host)?;
    let debtors = erased_there.iter().filter_map(|id| Debtor::parse(id)).map(|debtor| debtor.0);
    let new = debtors.filter(|id| erased_here.binary_search(id).is_err());
    if workspace.state.load > 0 {
        workspace.state.custody.to_erase.extend(new);
    } else {
        let mut writes = WriteBatch::default();
        let list = writes.then(ERASED);
        new.for_each(|id| list.put(&id, &[]));
        host.store.write(Some(&workspace.settings.lease), &writes)?;
    }
    workspace.pipeline.distrust();
    workspace.state.custody.is_in_doubt = true;
    workspace.run.mode = workspace.run.mode.max(Mode::Deep);
    Ok(())
}

/// Erases one of the debtors whom another state has erased.
pub(crate) fn catch_up_on_erasures(host: &Host, workspace: &mut Workspace) -> Result<Progress, Error> {
    let Some(id) = workspace.state.custody.to_erase.last().cloned() else { return Ok(Progress::Done) };
    let (key, deadline) = (format!("{} {id}", workspace.run.id), workspace.settings.deadline);
    let stored = deadline.map(|_| host.store.get(ERASURE, &key)).transpose()?.flatten();
    let findings: Option<Findings> = stored.map(|bytes| serde_json::from_slice(&bytes)).transpose()?;
    let search = Search::new(findings.unwrap_or_default(), host.clock.clone(), deadline);
    if let Err(error) = workspace.pipeline.erase(&Debtor(id), &search) {
        if deadline.is_some() && matches!(error, Error::OutOfTime | Error::NeedsTarget) {
            let mut writes = WriteBatch::default();
            writes.then(ERASURE).put(&key, &serde_json::to_vec(&search.findings())?);
            host.store.write(Some(&workspace.settings.lease), &writes)?;
        }
        return Err(error);
    }
    workspace.pipeline.clear(ERASURE)?;
    // A host that does only one stage may not write pages, and leaves them to the next full read.
    if workspace.state.custody.to_erase.len() == 1 && host.only.is_none() {
        thin_archive(&PageArchive(host.raw.clone()), &workspace.pool, &Search::default())?;
    }
    workspace.state.custody.to_erase.pop();
    workspace.save().map(|()| Progress::More)
}
