//! `status`: where a handler stands.

use std::fmt;

use duebridge_control_api::{Manifest, RunStatus};
use duebridge_engine::store::{Chunks, Store};
use duebridge_engine::{CHUNK, ERASED, PipelineState, RowErrorKind, SET_ASIDE};
use duebridge_model::RowTypeId;
use duebridge_source_odata::gone_keyspace;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::view::{View, is_shown};
use crate::state::{POOL, State, TARGET};
use crate::text::{Table, plain, time};
use crate::{Host, RunError, history, manifest, mapping, plan, sap_words};

const RUNS_SHOWN: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    data_handler_id: String,
    variant: Option<String>,
    /// As last heard from the control plane.
    paused: bool,
    /// Of all objects.
    watermark: Option<Timestamp>,
    /// The start of a read of everything that has not finished.
    full_read_since: Option<Timestamp>,
    reconciled: Option<Date>,
    deep_reconciled: Option<Date>,
    outbox: Outbox,
    objects: Vec<Object>,
    set_aside: u64,
    erased_debtors: u64,
    unsent_manifests: u64,
    /// Newest first, each as its manifests.
    runs: Vec<Vec<Manifest>>,
    /// What SAP wrote into an error reply in the last of them.
    #[serde(default)]
    sap_said: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Outbox {
    batches: usize,
    rows: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Object {
    object: String,
    held: u64,
    mass_removal: u64,
    rejected: u64,
    unmappable: u64,
    /// Some rows wait to be compared with the Loader's.
    pending: bool,
}

pub(super) fn status(host: &Host) -> Result<Status, RunError> {
    let store = &*host.store;
    let pipeline = PipelineState::load(store, POOL, TARGET)?;
    let (state, mapping) = (State::of(&pipeline)?, mapping::stored(store)?);
    let mut runs = history::recent(store, history::KEPT_RUNS)?;
    if let Some(run) = &state.run
        && let Some(running) = manifest::running(run, |object| pipeline.tallies.get(object).cloned())
    {
        runs.retain(|manifests| manifests[0].run_id != run.id);
        runs.insert(0, run.manifests.iter().cloned().chain([running]).collect());
    }
    runs.truncate(RUNS_SHOWN);
    let failed = runs.first().and_then(|run| run.iter().find(|manifest| manifest.error.is_some()));
    Ok(Status {
        sap_said: failed.map(|manifest| sap_words::of_run(store, &manifest.run_id)).transpose()?.flatten(),
        data_handler_id: host.config.id.clone(),
        paused: mapping.as_ref().is_some_and(|mapping| mapping.status == duebridge_config::Status::Paused),
        variant: mapping.map(|mapping| mapping.variant),
        watermark: state.watermark,
        full_read_since: state.full_read.map(|full| full.since),
        reconciled: state.reconciled,
        deep_reconciled: state.deep_reconciled,
        outbox: Outbox {
            batches: pipeline.outbox.len(),
            rows: pipeline.outbox.iter().map(|batch| batch.rows).sum(),
        },
        objects: View::open(&host.store)?.map_or(Ok(Vec::new()), |view| objects(host, &view))?,
        set_aside: count(store, SET_ASIDE)?,
        erased_debtors: count(store, ERASED)?,
        unsent_manifests: count(store, history::UNSENT)?,
        runs,
    })
}

fn objects(host: &Host, view: &View) -> Result<Vec<Object>, RunError> {
    let shown: Vec<RowTypeId> =
        view.model.rows.ids().filter(|&row| is_shown(host, &view.model, row)).collect();
    let object = |&row_type: &RowTypeId| {
        let (object, pending) = (view.model.rows[row_type].name.clone(), view.ledgers.has_pending(row_type)?);
        let mut counts = Object { object, pending, ..Object::default() };
        for raw in plan::reads(&view.model, &shown, row_type) {
            counts.mass_removal += count(&*host.store, &gone_keyspace(&view.model.raws[raw]))?;
        }
        for chunk in Chunks::new(CHUNK, |after, limit| view.ledgers.rejects(row_type, after, limit)) {
            for error in chunk?.into_iter().flat_map(|(_, rows)| rows).filter_map(|row| row.error) {
                match error.kind {
                    RowErrorKind::Rejected => counts.rejected += 1,
                    RowErrorKind::Unmappable => counts.unmappable += 1,
                    RowErrorKind::MassRemoval => counts.mass_removal += 1,
                    RowErrorKind::Held | RowErrorKind::Conflict => counts.held += 1,
                }
            }
        }
        Ok(counts)
    };
    shown.iter().map(object).collect()
}

fn count(store: &dyn Store, space: &str) -> Result<u64, RunError> {
    let chunks = Chunks::new(CHUNK, |after, limit| store.scan(space, "", after, limit));
    chunks.map(|chunk| Ok(chunk?.len() as u64)).sum()
}

fn or_never(day: Option<Date>) -> String {
    day.map_or_else(|| "never".to_owned(), |day| day.to_string())
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = &self.data_handler_id;
        let Some(variant) = &self.variant else {
            return writeln!(
                f,
                "{id} has not run on this state yet. If it should have, check --data and --database."
            );
        };
        writeln!(f, "{id} ({variant}){}", if self.paused { ", paused at its last run" } else { "" })?;
        writeln!(f, "  Watermark    {}", self.watermark.map_or("none yet".to_owned(), time))?;
        if let Some(since) = self.full_read_since {
            writeln!(f, "  Full read    begun {}, not finished", time(since))?;
        }
        writeln!(
            f,
            "  Reconciled   {} (deep: {})",
            or_never(self.reconciled),
            or_never(self.deep_reconciled)
        )?;
        match self.outbox {
            Outbox { batches: 0, .. } => writeln!(f, "  Outbox       empty")?,
            Outbox { batches, rows } => writeln!(f, "  Outbox       batches: {batches}, rows: {rows}")?,
        }
        let others = [
            ("Set aside", self.set_aside, "rows without a readable key"),
            ("Erased", self.erased_debtors, "debtors"),
            ("Unreported", self.unsent_manifests, "manifests for the control plane"),
        ];
        for (name, count, what) in others.into_iter().filter(|other| other.1 > 0) {
            writeln!(f, "  {name:<12} {what}: {count}")?;
        }

        let objects = self.objects.iter().map(|o| {
            let [held, mass_removal, rejected, unmappable] =
                [o.held, o.mass_removal, o.rejected, o.unmappable].map(|count| count.to_string());
            let pending = if o.pending { "yes" } else { "no" }.to_owned();
            [o.object.clone(), held, mass_removal, rejected, unmappable, pending]
        });
        let headings = ["Object", ">Held", ">Mass removal", ">Rejected", ">Unmappable", "Pending"];
        write!(f, "\n{}", Table::new(headings, objects))?;

        let runs = self
            .runs
            .iter()
            .filter_map(|run| Some((run, run.iter().find(|it| it.error.is_some()).or(run.last())?)))
            .map(|(run, last)| {
                let status = match last.status {
                    RunStatus::Delivered => "delivered".to_owned(),
                    RunStatus::Running => format!("running, or killed, at {}", last.object),
                    RunStatus::Failed => format!("failed at {}", last.object),
                };
                let total = |count: fn(&Manifest) -> u64| run.iter().map(count).sum::<u64>().to_string();
                [
                    last.run_id.clone(),
                    last.started_at.map(time).unwrap_or_default(),
                    total(|m| m.received),
                    total(|m| m.stored),
                    total(|m| m.rejected),
                    status,
                ]
            });
        if !self.runs.is_empty() {
            write!(
                f,
                "\n{}",
                Table::new(["Run", "Started", ">Read", ">Stored", ">Rejected", "Status"], runs)
            )?;
        }
        if let Some(error) =
            self.runs.first().and_then(|run| run.iter().rev().find_map(|it| it.error.as_ref()))
        {
            writeln!(f, "\nThe last run failed: {}", plain(error))?;
        }
        self.sap_said.iter().try_for_each(|words| writeln!(f, "SAP said: {}", plain(words)))
    }
}
