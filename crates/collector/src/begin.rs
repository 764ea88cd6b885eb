//! The start of a run, which decides what it must read.

use duebridge_config::Status;
use duebridge_engine::source::Mode;
use duebridge_engine::store::Lease;
use duebridge_engine::{Pass, Retries, Window};
use duebridge_source_odata::{PageArchive, gone_keyspace};
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::custody::Access;
use crate::report::{self, SILENCE};
use crate::state::{FullRead, Run, State};
use crate::workspace::{Purpose, Workspace};
use crate::{Flags, Host, RunError, RunRequest, custody, mapping};

/// How far the clock may step back without casting doubt on the watermark.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(1);

/// `None` if the handler is paused. The caller holds the lease.
pub(crate) fn begin(
    host: &Host,
    request: &RunRequest,
    lease: &Lease,
    deadline: Option<Timestamp>,
) -> Result<Option<Workspace>, RunError> {
    let started_at = host.clock.now();
    custody::admit(host, request.flags.moved, Access::Write)?;
    let (mapping, down) = mapping::current(host)?;
    if mapping.status == Status::Paused {
        mapping::save(&*host.store, lease, &mapping)?;
        report::send_backlog(host, lease, deadline).ok();
        return Ok(None);
    }
    let purpose = Purpose {
        lease: lease.clone(),
        flags: request.flags.clone(),
        today: host.day(started_at),
        deadline,
        retries: Retries::All,
        heeds_pause: true,
    };
    let mut workspace = Workspace::open(host, &*mapping::compile(&mapping)?, purpose)?;
    if host.only.is_none() {
        // Before the first write, since it may be what makes room for that.
        PageArchive(host.raw.clone()).expire(started_at, host.config.retention_days)?;
    }
    mapping::save(&*host.store, lease, &mapping)?;

    let mut run = new_run(host, &mut workspace, request, started_at)?;
    run.variant = (mapping.version > 0).then(|| (mapping.variant.clone(), mapping.version));
    if down {
        run.silent_until = started_at.saturating_add(SILENCE).unwrap_or(started_at);
    }
    let pass = Pass {
        window: run
            .from
            .map_or_else(Window::default, |from| Window::new(from, run.to, &host.config.sap.zone())),
        continues_read: workspace.state.full_read.as_ref().is_some_and(|full| full.prepared),
        refreshes: run.mode >= Mode::Deep,
        ..workspace.pass(&run, &mapping)
    };
    workspace.begin(host, run, pass)?;
    Ok(Some(workspace))
}

/// Starts a full read, or goes on with one, unless the deltas since the watermark are enough.
fn plan_full_read(state: &mut State, scope: &str, now: Timestamp) {
    let latest = state.sources.values().map(|source| source.watermark).fold(state.watermark, Option::max);
    if let Some(future) = latest.filter(|at| at.duration_since(now) > CLOCK_SLACK) {
        state.watermark = None;
        // If the clock was ahead, the deltas of that time looked at days that had not come, and found nothing.
        tracing::warn!(
            "the watermark {future} is in the future, so a clock is or was wrong; reading everything again"
        );
        state.scope.clear();
    }
    if state.scope != scope {
        state.scope.clear();
        state.sources.values_mut().for_each(|source| (source.watermark, source.owed) = (None, None));
        let resumed = state.full_read.take().filter(|full| full.scope == scope);
        state.full_read =
            resumed.or_else(|| Some(FullRead { since: now, scope: scope.to_owned(), prepared: false }));
    }
}

/// Only a read of all rows can tell whether held deletes still stand. So while there are any, a source that is
/// otherwise read whole once a week is read whole in every run.
fn plan_whole_reads(workspace: &mut Workspace, flags: &Flags, now: Timestamp) -> Result<(), RunError> {
    let Workspace { state, pool, pipeline, rows, .. } = workspace;
    let model = pool.model();
    for (raw_type, raw) in model.raws.entries().filter(|(_, raw)| raw.is_compared_only_deeply()) {
        let mut is_due =
            flags.allow_mass_removal || !pool.store().scan(&gone_keyspace(raw), "", None, 1)?.is_empty();
        for &row_type in rows.iter().filter(|&&row| model.rows[row].source == Some(raw_type)) {
            is_due |= pipeline.ledgers().has_removals(row_type)?;
        }
        if is_due {
            let owed = &mut state.sources.entry(raw.name.clone()).or_default().owed;
            *owed = owed.filter(|(mode, _)| *mode >= Mode::Deep).or(Some((Mode::Deep, now)));
        }
    }
    Ok(())
}

fn new_run(
    host: &Host,
    workspace: &mut Workspace,
    request: &RunRequest,
    started_at: Timestamp,
) -> Result<Run, RunError> {
    let flags = &request.flags;
    let scope = mapping::scope(&host.config, workspace.model(), &workspace.rows);
    plan_full_read(&mut workspace.state, &scope, started_at);
    let to = workspace.state.full_read.as_ref().map_or(started_at, |full| full.since);
    plan_whole_reads(workspace, flags, to)?;
    // The clock may have stepped back a little.
    let watermark = workspace.state.watermark.map(|watermark| watermark.min(to));
    Ok(Run {
        id: request.id.clone(),
        handler: host.config.id.clone(),
        started_at,
        flags: flags.clone(),
        mode: mode(host, workspace, flags, host.reconciliation_day(started_at))?,
        scope,
        objects: workspace.objects(),
        from: watermark
            .map(|watermark| flags.since.map_or(watermark, |since| watermark.min(host.start_of(since)))),
        to,
        first_day: first_day(host, watermark.unwrap_or(to), flags),
        ..Run::default()
    })
}

/// The first day of a delta from this watermark, with the overlap.
pub(crate) fn first_day(host: &Host, watermark: Timestamp, flags: &Flags) -> Date {
    let day = host.day(watermark).saturating_sub(i64::from(host.config.sap.overlap_days).days());
    flags.since.map_or(day, |since| since.min(day))
}

fn mode(host: &Host, workspace: &Workspace, flags: &Flags, day: Date) -> Result<Mode, RunError> {
    let config = &host.config;
    let state = &workspace.state;
    let due = |last: Option<Date>, every: u32| {
        let days = last.map(|last| last.duration_until(day).as_hours() / 24);
        config.reconcile_every_days > 0
            && every > 0
            && days.is_none_or(|days| days < 0 || days >= every.into())
    };
    // Rows that are back in SAP must be seen before their deletes are let through.
    let mut doubtful = flags.allow_mass_removal;
    for &row_type in workspace.rows.iter().filter(|_| config.reconcile_every_days > 0) {
        doubtful |= workspace.model().rows[row_type].has_balance()
            && workspace.pipeline.ledgers().has_removals(row_type)?;
    }
    Ok(if state.full_read.is_some() {
        Mode::Full
    } else if flags.reconcile
        || state.custody.is_in_doubt
        || due(state.deep_reconciled, config.deep_reconcile_every_days)
    {
        Mode::Deep
    } else if doubtful || due(state.reconciled, config.reconcile_every_days) {
        Mode::Reconcile
    } else {
        Mode::Delta
    })
}
