//! Reading the history of runs.

use duebridge_control_api::{Manifest, RunStatus};
use duebridge_http_server::{Page, Paging};
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::IntoParams;

use super::record::{no_such_handler, read_record};
use crate::db::{Database, Param, Row, Sql, params};
use crate::error::Result;
use crate::findings::is_catch_up;
use crate::history::{LatestReconciliation, Report, RunBrief, Summary, delivery_rank};
use crate::{Action, Actor};

pub(super) const REPORT_COLUMNS: &str = "run_at, reported_at, body, seq";

/// `run_at` and `seq`.
type Position = (i64, i64);

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunFilter {
    pub object: Option<String>,
    #[param(inline)]
    pub status: Option<RunStatus>,
    pub run_id: Option<String>,
    /// Runs that started at or after this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// Runs that started before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
}

/// A whole run.
#[derive(Debug, Clone)]
pub struct Run {
    pub brief: RunBrief,
    /// Its window is longer than the schedule's gap.
    pub catch_up: bool,
    /// In the order of delivery.
    pub manifests: Vec<Manifest>,
}

pub struct Runs {
    pub(super) db: Database,
}

impl Runs {
    pub(crate) fn manifests(
        &self,
        actor: &Actor,
        id: &str,
        filter: &RunFilter,
        paging: &Paging,
    ) -> Result<Page<Manifest>> {
        actor.may(Action::Read)?;
        let found = self.db.read(|sql| {
            read_record(sql, id)?;
            matching(sql, id, filter, paging.position()?, paging.limit() + 1)
        })?;
        Ok(paging.page(found))
    }

    /// The runs that have a manifest which passes the filter, each with all of its manifests.
    /// The limit counts runs.
    pub fn list(&self, actor: &Actor, id: &str, filter: &RunFilter, paging: &Paging) -> Result<Page<Run>> {
        actor.may(Action::Read)?;
        self.db.read(|sql| {
            let record = read_record(sql, id)?;
            let mut runs = Vec::<(Position, Run)>::new();
            let mut before = paging.position()?;
            while runs.len() <= paging.limit() {
                let found = matching(sql, id, filter, before, 200)?;
                let Some((last, _)) = found.last() else { break };
                before = Some(*last);
                for (position, Manifest { run_id, .. }) in found {
                    if let Some((end, _)) = runs.last_mut().filter(|(_, run)| run.brief.run_id == run_id) {
                        *end = position;
                    } else if runs.len() <= paging.limit()
                        && runs.iter().all(|(_, run)| run.brief.run_id != run_id)
                    {
                        let reports = reports_of_run(sql, id, &run_id)?;
                        let Some(brief) = RunBrief::of(&reports, &record) else { continue };
                        let mut manifests: Vec<_> =
                            reports.into_iter().map(|report| report.manifest).collect();
                        manifests.sort_by_key(|manifest| delivery_rank(&manifest.object));
                        let catch_up =
                            manifests.iter().any(|manifest| is_catch_up(manifest, &record.schedule));
                        runs.push((position, Run { brief, catch_up, manifests }));
                    }
                }
            }
            Ok(paging.page(runs))
        })
    }

    pub(crate) fn reconciliation(&self, actor: &Actor, id: &str) -> Result<Option<LatestReconciliation>> {
        actor.may(Action::Read)?;
        let select = "SELECT summary FROM control_handlers WHERE id = $1";
        let summary = self.db.read(|sql| sql.one(select, params![id], |row| row.json::<Summary>(0)))?;
        Ok(summary.ok_or_else(|| no_such_handler(id))?.reconciliation)
    }
}

fn matching(
    sql: Sql,
    id: &str,
    filter: &RunFilter,
    before: Option<Position>,
    most: usize,
) -> Result<Vec<(Position, Manifest)>> {
    let until = (filter.until.map_or(i64::MAX, |until| until.as_microsecond()), 0);
    let (run_at, seq) = before.map_or(until, |before| before.min(until));
    let since = filter.since.map_or(i64::MIN, |since| since.as_microsecond());
    let mut values = params![id, since, run_at, seq, most].to_vec();
    // One run is found by its key; `+ 0` keeps the planner from walking an index of time instead.
    let time = if filter.run_id.is_some() { "run_at + 0" } else { "run_at" };
    let mut conditions = format!("handler = $1 AND {time} >= $2 AND ({time}, seq) < ($3, $4)");
    let status = filter.status.map(RunStatus::as_str);
    for (column, value) in
        [("object", filter.object.as_deref()), ("run_id", filter.run_id.as_deref()), ("status", status)]
    {
        if let Some(value) = value {
            values.push(Param::from(value));
            conditions += &format!(" AND {column} = ${}", values.len());
        }
    }
    if filter.status.is_some_and(|status| status != RunStatus::Delivered) {
        // Spelt out, so that the partial index is seen to apply.
        conditions += " AND status <> 'delivered'";
    }
    let select = format!(
        "SELECT {REPORT_COLUMNS} FROM control_manifests WHERE {conditions} ORDER BY {time} DESC, seq DESC LIMIT $5"
    );
    sql.all(&select, &values, |row| Ok(((row.get(0)?, row.get(3)?), row.json(2)?)))
}

pub(super) fn reports_of_run(sql: Sql, id: &str, run_id: &str) -> Result<Vec<Report>> {
    let select = format!("SELECT {REPORT_COLUMNS} FROM control_manifests WHERE handler = $1 AND run_id = $2");
    sql.all(&select, params![id, run_id], report_from_row)
}

pub(super) fn report_from_row(row: Row) -> Result<Report> {
    Ok(Report { run_at: row.time(0)?, reported_at: row.time(1)?, manifest: row.json(2)? })
}
