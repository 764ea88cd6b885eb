//! Keeps each run's row, and decides whether a delivery has caught up.

use duebridge_config::Schedule;
use duebridge_control_api::RunStatus;
use jiff::{SignedDuration, Timestamp};

use super::locked::LockedHandler;
use super::runs::{REPORT_COLUMNS, report_from_row};
use crate::brief::{Report, RunBrief, was_paused};
use crate::db::params;
use crate::error::Result;

/// Notes that `object` has a new manifest among `reports`, which are all of one run.
pub(super) fn follow_run(locked: &mut LockedHandler, reports: &[Report], object: &str) -> Result<()> {
    let Some(new) = reports.iter().find(|report| report.manifest.object == object) else { return Ok(()) };
    let select = "SELECT brief FROM control_runs WHERE handler = $1 AND run_id = $2 AND brief IS NOT NULL";
    let known =
        locked.sql.one(select, params![&locked.record.id, &new.manifest.run_id], |row| row.json(0))?;
    let (expected, mut caught_up) = match known {
        Some(RunBrief { not_reached, caught_up, .. }) => (not_reached, caught_up),
        None if locked.record.is_hub => (Vec::new(), Vec::new()),
        None => (locked.record.objects.clone(), Vec::new()),
    };
    caught_up.retain(|known| known != object);
    if has_caught_up(locked, new)? {
        caught_up.push(object.to_owned());
    }
    store(locked, reports, &expected, caught_up)
}

/// For a run that was stored without a brief. What was configured then is not known, so only a run that
/// broke off is measured against today's objects.
pub(super) fn note_old_run(locked: &mut LockedHandler, reports: &[Report]) -> Result<()> {
    let is_latest =
        |report: &Report| locked.recent_runs.first().is_some_and(|run| run.run_id == report.manifest.run_id);
    let broke_off =
        reports.iter().any(|report| report.manifest.status != RunStatus::Delivered || is_latest(report));
    let expected = if broke_off { locked.record.objects.clone() } else { Vec::new() };
    let mut caught_up = Vec::new();
    for report in reports {
        if has_caught_up(locked, report)? {
            caught_up.push(report.manifest.object.clone());
        }
    }
    store(locked, reports, &expected, caught_up)
}

fn store(
    locked: &mut LockedHandler,
    reports: &[Report],
    expected: &[String],
    caught_up: Vec<String>,
) -> Result<()> {
    let Some(brief) = RunBrief::of(reports, expected) else { return Ok(()) };
    let brief = RunBrief { caught_up, ..brief };
    let word = |status: RunStatus, paused| if paused { "paused" } else { status.as_str() };
    let reached = reports
        .iter()
        .map(|Report { manifest, .. }| (&manifest.object, word(manifest.status, was_paused(manifest))));
    let not_reached = brief.not_reached.iter().map(|object| (object, word(brief.status, brief.paused)));
    let states: String =
        reached.chain(not_reached).map(|(object, state)| format!(",{object}:{state}")).collect();
    let upsert = "INSERT INTO control_runs (handler, run_id, run_at, delivered, states, brief) \
                  VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (handler, run_id) \
                  DO UPDATE SET run_at = $3, delivered = $4, states = $5, brief = $6";
    let is_delivered = brief.status == RunStatus::Delivered;
    let text = serde_json::to_string(&brief)?;
    locked.sql.run(
        upsert,
        params![&locked.record.id, &brief.run_id, brief.started_at, is_delivered, &(states + ","), &text],
    )?;
    brief.join(&mut locked.recent_runs);
    Ok(())
}

/// Whether this delivery covers a run that did not deliver the object, or one that never started.
fn has_caught_up(locked: &LockedHandler, Report { run_at, manifest, .. }: &Report) -> Result<bool> {
    let window = manifest.watermark_from.zip(manifest.watermark_to);
    let Some((from, to)) = window.filter(|_| manifest.status == RunStatus::Delivered) else {
        return Ok(false);
    };
    let id = &locked.record.id;
    let select = format!(
        "SELECT {REPORT_COLUMNS} FROM control_manifests WHERE handler = $1 AND object = $2 AND run_at < $3 \
         AND status = 'delivered' ORDER BY run_at DESC, turn DESC LIMIT 1"
    );
    let before = locked.sql.one(&select, params![id, &manifest.object, *run_at], report_from_row)?;
    let between = "SELECT seq FROM control_runs WHERE handler = $1 AND run_at > $2 AND run_at < $3 AND run_id <> $4 LIMIT 1";
    let last_delivery = before.as_ref().map_or(from, |before| before.run_at);
    if locked.sql.any(between, params![id, last_delivery, *run_at, &manifest.run_id])? {
        return Ok(true);
    }
    // No run is due while another is under way, and an operator may ask for a window that reaches further back.
    let busy_until = before.map(|before| before.manifest.finished_at.unwrap_or(before.run_at));
    let free_since = from.max(busy_until.max(locked.summary.schedule_changed_at).unwrap_or(from));
    Ok(left_out_a_run(&locked.record.schedule, free_since, to).unwrap_or(false))
}

/// Friday to Monday leaves out none on a schedule without weekends.
fn left_out_a_run(schedule: &Schedule, from: Timestamp, to: Timestamp) -> Option<bool> {
    // A run may start a little early by our clock, and a good deal late.
    let mut times = schedule.after(from.checked_add(SignedDuration::from_mins(1)).ok()?);
    let (due, next) = (times.next()?, times.next()?);
    let lateness =
        (next.duration_since(due) / 2).clamp(SignedDuration::from_mins(4), SignedDuration::from_hours(1));
    Some(to.duration_since(due) > lateness)
}
