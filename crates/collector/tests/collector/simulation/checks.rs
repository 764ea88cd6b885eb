//! The promises of docs/guarantees.md. Each failure starts with the name of its check.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_clock::Clock;
use duebridge_collector::Ending;
use duebridge_control_api::RunStatus;
use duebridge_engine::store::{Archive, Store, WriteBatch};
use duebridge_engine::{Engine, PipelineState, RowErrorKind, RowState};
use duebridge_model::Model;
use duebridge_sandbox::{Changes, Difference, Effect, Expected, OBJECTS, Utility};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::universe::{Universe, day};

/// What the checks and the story must remember.
#[derive(Default)]
pub struct Past {
    /// Rows that the Loader chokes on, by object.
    pub poison: Vec<(&'static str, Effect)>,
    /// SAP hides a company code.
    pub hidden: bool,
    /// The last run to move the watermark went on with an earlier run's full read.
    pub resumed: bool,
    /// It left a row waiting for its parent.
    pub waits_for_parent: bool,
    pub rendered_on_wrong_day: bool,
    /// SAP has ignored `$orderby`, so a read that is under way may have passed over rows.
    pub was_out_of_order: bool,
    /// A read has missed rows, because SAP hid a company code or gave a page out of order.
    pub missed_history: bool,
    /// Another state has been at work, and this one may not have learnt that yet.
    pub doubled: bool,
    /// Some item has been made unmappable.
    pub is_spoiled: bool,
    /// SAP after each change.
    states: Vec<State>,
    /// For each run, the state in which it found SAP.
    starts: BTreeMap<String, usize>,
    /// The same by the time at which a run says that it started.
    times: BTreeMap<Timestamp, usize>,
    watermark: Option<Timestamp>,
    /// The last run whose watermark was checked.
    vouched: String,
}

struct State {
    sap: Utility,
    /// What the Loader ought to have held.
    expected: Expected,
    /// SAP hid some of it.
    hidden: bool,
}

impl State {
    /// The row that this partner would give on a day, with or without an account in scope.
    fn as_debtor(&self, id: &str, day: Date) -> Option<Value> {
        let mut sap = self.sap.clone();
        sap.add_account(id.parse().unwrap(), "1000").ok()?;
        sap.expected(&[], day).rows["debtors"].get(id).cloned()
    }
}

/// As much of the pipeline's record as the checks need.
#[derive(Deserialize)]
struct Stored {
    checkpoint: Checkpoint,
}

#[derive(Deserialize)]
struct Checkpoint {
    watermark: Option<Timestamp>,
    full_read: Option<IgnoredAny>,
    run: Run,
}

#[derive(Deserialize)]
struct Run {
    id: String,
    started_at: Timestamp,
    to: Timestamp,
    mode: String,
    /// The sources that could not be read.
    failures: BTreeMap<String, String>,
}

impl Past {
    pub fn note_start(&mut self, run: &str) {
        self.starts.insert(run.to_owned(), self.states.len() - 1);
    }
}

fn reasons(row: &Value) -> &[Value] {
    row["dunning_block_reasons"].as_array().map_or(&[], Vec::as_slice)
}

fn without_reasons(row: &Value) -> Value {
    let mut row = row.clone();
    row.as_object_mut().unwrap().retain(|name, _| !name.starts_with("dunning_"));
    row
}

thread_local! {
    pub static MODEL: Model = Model::compile("s4-fica", duebridge_model::bundled::text("s4-fica").unwrap()).unwrap();
}

impl Universe {
    pub fn remember_sap(&self) {
        let codes = self.handler().config().company_codes;
        let sap = &self.sandbox().utility;
        let expected = sap.expected(&codes.iter().map(String::as_str).collect::<Vec<_>>(), sap.today());
        let mut past = self.past();
        let state = State { sap: sap.clone(), expected, hidden: past.hidden };
        past.states.push(state);
    }

    pub fn note_restore(&self) {
        let mut past = self.past();
        (past.doubled, past.watermark) = (true, self.checkpoint().unwrap().watermark);
    }

    fn checkpoint(&self) -> Option<Checkpoint> {
        PipelineState::load(&*self.store, "sap", "loader").unwrap().checkpoint().unwrap()
    }

    pub fn is_reading_everything(&self) -> bool {
        self.checkpoint().is_some_and(|checkpoint| checkpoint.full_read.is_some())
    }

    pub fn latest_run(&self) -> Option<String> {
        self.checkpoint().map(|checkpoint| checkpoint.run.id)
    }

    /// Where the Loader departs from SAP as it is now.
    pub fn differences(&self) -> Vec<Difference> {
        let latest = self.past().states.len() - 1;
        self.differences_from(latest)
    }

    fn differences_from(&self, state: usize) -> Vec<Difference> {
        let (handler, sandbox, past) = (self.handler().clone(), self.sandbox(), self.past());
        let (config, first, expected) =
            (handler.config(), &past.states[0].expected, &past.states[state].expected);
        let in_scope = |account: &Value| {
            config.company_codes.is_empty()
                || config.company_codes.iter().any(|code| account["company_code"] == **code)
        };
        let before_start = |row: &Value, field: &str| {
            config
                .sap
                .start_date
                .is_some_and(|start| row[field].as_str().unwrap() < start.to_string().as_str())
        };
        let mut differences = expected.diff(&sandbox.loader).differences;
        differences.retain(|Difference { object, id, expected: row, actual }| match (*object, row, actual) {
            _ if !config.objects.iter().any(|sent| sent == object) => false,
            // The rows of a company code that was taken out are left as they are.
            (_, None, _) => !handler.narrowed,
            ("contract_accounts", Some(row), _) if handler.narrowed && !in_scope(row) => false,
            // A parent from another company code is owed only with a child, and the child is checked.
            ("contract_accounts", Some(row), None) => in_scope(row),
            ("debtors", Some(_), None) => expected.rows["contract_accounts"]
                .values()
                .any(|row| row["debtor_id"] == **id && in_scope(row)),
            ("open_items", Some(row), None) => {
                let closed = !["open", "in_installment_plan"].iter().any(|status| row["status"] == *status);
                let paid_since = expected.rows["payments"]
                    .values()
                    .any(|payment| payment["item_id"] == **id && !before_start(payment, "date"));
                !(closed
                    && before_start(row, "posting_date")
                    && !paid_since
                    && first.rows[object].get(id) == Some(row))
            }
            ("payments", Some(row), None) => {
                !before_start(row, "date")
                    || sandbox.loader.row("open_items", row["item_id"].as_str().unwrap()).is_some()
            }
            _ => true,
        });
        differences
    }

    /// Looks at the state after each write, since a watermark must be true from the moment it lands.
    pub fn watch_state(&self, writes: &WriteBatch) {
        let Some(group) = writes.groups().find(|group| group.space() == "publishers") else { return };
        let Checkpoint { watermark, run, .. } =
            serde_json::from_slice::<Stored>(group.sorted()[0].1.unwrap()).unwrap().checkpoint;
        let mut past = self.past();
        let start = past.starts[&run.id];
        past.times.entry(run.started_at).or_insert(start);
        past.missed_history |= past.hidden && run.mode == "full" && !run.failures.is_empty();
        past.rendered_on_wrong_day |= day(run.started_at) != day(self.time.now());
        if std::mem::replace(&mut past.watermark, watermark) != watermark && watermark.is_some() {
            drop(past);
            // A source that fails keeps its own watermark, and the next run that reads it answers for all it has missed.
            if run.failures.keys().any(|name| !name.starts_with("delivery")) && watermark <= Some(run.to) {
                return self.met("source_left_behind");
            }
            assert!(watermark <= Some(run.to), "watermark: {} moved it past {}", run.id, run.to);
            // A source that has caught up on a full read speaks only for the time when that was first tried.
            let to = watermark.unwrap_or(run.to);
            self.check_watermark(&Run {
                mode: if to < run.to { "delta".into() } else { run.mode },
                to,
                ..run
            });
        }
    }

    /// Every row is as SAP had it when the window ended or later, or else is kept with a reason.
    fn check_watermark(&self, run: &Run) {
        let (rejects, is_narrowed) = (self.rejects(), self.handler().narrowed);
        let mut past = self.past();
        past.vouched.clone_from(&run.id);
        past.resumed = run.to != run.started_at;
        past.waits_for_parent = rejects.values().any(|row| row.error.as_ref().unwrap().parent.is_some());
        let states = past.times[&run.to]..past.states.len();
        let (resumed, wrong_day, waits) = (past.resumed, past.rendered_on_wrong_day, past.waits_for_parent);
        let hidden = past.states[states.clone()].iter().any(|state| state.hidden);
        past.missed_history |= hidden && run.mode == "full";
        let is_spoiled = past.is_spoiled;
        let blind = hidden || past.missed_history || past.doubled;
        drop(past);
        for (kind, _) in [("full_read_resumed", resumed), ("row_held", waits)].iter().filter(|(_, met)| *met)
        {
            self.met(kind);
        }
        // A window in the future finds nothing. What counts is that the runs after the clock is set right do.
        if blind || day(run.to) > day(self.time.now()) {
            return;
        }
        let is_open = |row: &Option<Value>| row.as_ref().is_some_and(|row| row["status"] == "open");
        let changed_meanwhile = |object: &str, id: &str, row: &Option<Value>| {
            self.past().states[states.clone()]
                .iter()
                .any(|state| state.expected.rows[object].get(id) != row.as_ref())
        };
        // A debtor is two reads: the partner gives the row, and an account the right to send it. Each must be from
        // the window's end or later, but the account may be newer than a change of the partner.
        let both_reads_are_fresh = |id: &str, row: &Option<Value>| {
            let since = &self.past().states[states.clone()];
            row.is_some()
                && since.iter().any(|state| state.expected.rows["debtors"].contains_key(id))
                && since.iter().any(|state| {
                    // A full read that goes on days later chooses the address for that later day.
                    [state.sap.today(), day(run.started_at)]
                        .iter()
                        .any(|&day| state.as_debtor(id, day) == *row)
                })
        };
        // A row's reasons come from several reads. If SAP changed between them, those that held throughout count.
        let is_blocked_enough = |Difference { object, id, expected, actual }: &Difference| {
            let (Some(expected), Some(actual)) = (expected, actual) else { return false };
            let since = &self.past().states[states.clone()];
            let rows: Vec<&Value> =
                since.iter().filter_map(|state| state.expected.rows[object].get(id)).collect();
            let always = |reason: &Value| rows.iter().all(|row| reasons(row).contains(reason));
            without_reasons(expected) == without_reasons(actual)
                && (wrong_day
                    // It may be a credit that cannot be read, and then the account's items are `unknown`.
                    || is_spoiled && (reasons(actual).contains(&"unknown".into()))
                    // A credit of a company code that was taken out is not known to be gone, and still blocks.
                    || is_narrowed && reasons(actual).iter().filter(|it| *it != "unapplied_credit").eq(reasons(expected))
                    // Its account and its locks may have been read before this row was there.
                    || rows.len() < since.len()
                    || since.len() > 1
                        && reasons(expected)
                            .iter()
                            .filter(|it| always(it))
                            .all(|it| reasons(actual).contains(it)))
        };
        let differences_from = |state| {
            let mut differences = self.differences_from(state);
            differences.retain(|difference| !is_blocked_enough(difference));
            differences
        };
        let mut stale = differences_from(states.start);
        stale.retain(|Difference { object, id, expected, actual }| match (*object, &*run.mode) {
            _ if rejects.contains_key(&(*object, id.clone())) => false,
            ("debtors", _) if wrong_day || both_reads_are_fresh(id, actual) => false,
            // A plan's header and its installments are two reads, and SAP changed it between them.
            ("installment_plans", _) if changed_meanwhile(object, id, expected) => false,
            (_, "deep" | "full") => true,
            _ if self.changes == Changes::Visible => true,
            // An item that is cleared between the delta and the scan is the next delta's.
            ("open_items", "reconcile") => {
                (is_open(expected) || is_open(actual)) && !changed_meanwhile(object, id, expected)
            }
            _ => false,
        });
        for state in states.clone().skip(1) {
            if !stale.is_empty() {
                let later = differences_from(state);
                stale.retain(|row| {
                    later.iter().any(|other| (other.object, &other.id) == (row.object, &row.id))
                });
            }
        }
        self.met("watermark_checked");
        // A page that only looked sorted has left rows behind the cursor, and SAP's later changes hide that in the count.
        let is_only_missing = !stale.is_empty() && stale.iter().all(|row| row.actual.is_none());
        let ignores_order = self.sandbox().sap.options.quirks.ignores_orderby;
        if is_only_missing && states.len() > 1 && (ignores_order || resumed && self.past().was_out_of_order) {
            self.past().missed_history = true;
            return;
        }
        if let Some(row) = stale.first() {
            let version =
                |state: &State| serde_json::json!(state.expected.rows[row.object].get(&row.id)).to_string();
            let versions: Vec<String> = self.past().states[states].iter().map(version).collect();
            panic!(
                "watermark: {} ({}) moved it past {row}\nSince then it was:\n{}",
                run.id,
                run.mode,
                versions.join("\n")
            );
        }
    }

    /// The rows that the engine lists as held, rejected or unmappable.
    fn rejects(&self) -> BTreeMap<(&'static str, String), RowState> {
        let engine = MODEL.with(|model| Engine::open(self.store.clone(), model, Vec::new())).unwrap();
        let (ledgers, mut all) = (engine.pool("sap").ledgers("loader"), BTreeMap::new());
        for object in OBJECTS {
            let items = ledgers.rejects(engine.model().row(object).unwrap(), None, usize::MAX).unwrap();
            all.extend(
                items.into_iter().flat_map(|(_, rows)| rows).map(|row| ((object, row.id.to_string()), row)),
            );
        }
        all
    }

    /// Whether a mass removal is held. Its rows must be gone from SAP, and none may be dunnable.
    pub fn holds_mass_removal(&self) -> bool {
        let mut held = self.rejects();
        held.retain(|_, row| row.error_kind() == Some(RowErrorKind::MassRemoval));
        let differences = self.differences();
        for ((object, id), row) in &held {
            let is_gone =
                differences.iter().any(|it| (it.object, &it.id, &it.expected) == (object, id, &None));
            assert!(is_gone, "flow: the delete of {object} {id} is held, and SAP has it");
            assert!(!row.is_dunnable(), "dunnable: the delete of {object} {id} is held without a block");
        }
        !held.is_empty()
    }

    /// What must hold after every run, however it ended.
    pub fn check_run(&self, run: &str, ending: Option<&Ending>, first_batch: usize) {
        let manifests = duebridge_collector::manifests(&*self.store, run).unwrap();
        for manifest in manifests.iter().filter(|manifest| manifest.status == RunStatus::Delivered) {
            assert!(manifest.adds_up(), "manifest: it does not add up: {}", serde_json::json!(manifest));
        }
        if ending == Some(&Ending::Delivered) {
            let delivered =
                manifests.iter().filter(|manifest| manifest.status == RunStatus::Delivered).count();
            assert!(
                delivered == self.handler().config().objects.len(),
                "manifest: {run} delivered only {delivered}"
            );
            let latest = self.checkpoint().unwrap().run;
            // With the clock behind, a run delivers without moving the watermark.
            if latest.id == run && self.past().vouched != run {
                self.check_watermark(&latest);
            }
        }
        self.check_dunnable(&manifests, first_batch);
        let sandbox = self.sandbox();
        if let Some(breach) = sandbox.loader.violations().first() {
            panic!("protocol: {:?}: {}", breach.violation, breach.detail);
        }
        if let Some(row) = sandbox.invented_amounts().first() {
            panic!("amount: SAP never had {row}");
        }
    }

    /// Whether, from this batch on, the Loader repeated an earlier answer: any, or else one with a rejection.
    pub fn repeated_an_answer(&self, from: usize, any: bool) -> bool {
        let sandbox = self.sandbox();
        let (earlier, later) = sandbox.loader.batches().split_at(from);
        let rejected = |key: &str| earlier.iter().any(|first| first.key == key && !first.rejected.is_empty());
        // A job's outcome is settled when it is taken, and told later.
        let was_job = |key: &str| earlier.iter().any(|first| first.key == key && first.status == Some(202));
        later.iter().any(|batch| {
            !batch.rejected.is_empty() && was_job(&batch.key)
                || batch.replayed && (any || rejected(&batch.key))
        })
    }

    pub fn check_equal(&self, objects: &[&str]) {
        let mut differences = self.differences();
        differences.retain(|difference| objects.contains(&difference.object));
        assert!(
            differences.is_empty(),
            "equal: {} rows differ, such as {}",
            differences.len(),
            differences[0]
        );
    }

    /// What must hold in the end.
    pub fn check_at_rest(&self) {
        self.check_versions();
        let rejects = self.rejects();
        assert!(rejects.is_empty(), "rest: these rows still have an error: {rejects:?}");
        let left = self.outbox.list("outbox/", None, 1).unwrap();
        assert!(left.is_empty(), "rest: the outbox still holds {left:?}");
        for space in self.store.spaces() {
            let work = ["pending/", "removing/", "wanted/", "probes/", "unsent"]
                .iter()
                .any(|kind| space.starts_with(kind));
            assert!(!work, "rest: {space} still holds {:?}", self.store.scan(&space, "", None, 3).unwrap());
        }
        if self.handler().config().control_plane_url.is_none() {
            return;
        }
        let (control, runs) = (self.control(), self.past().starts.clone());
        for own in runs.keys().flat_map(|run| duebridge_collector::manifests(&*self.store, run).unwrap()) {
            let heard =
                control.manifests.get(&(own.run_id.clone(), own.object.clone())).map(|heard| heard.status);
            assert!(
                heard == Some(own.status),
                "report: {} {} was {:?}, and is {heard:?} there",
                own.run_id,
                own.object,
                own.status
            );
        }
        for manifest in control.manifests.values() {
            assert!(
                manifest.status != RunStatus::Running,
                "report: {} {} runs for ever",
                manifest.run_id,
                manifest.object
            );
        }
    }

    /// No receivable went back to an older amount, and payments and installments were sent as SAP had them.
    fn check_versions(&self) {
        let (sandbox, past, mut reached) = (self.sandbox(), self.past(), BTreeMap::new());
        let mut deleted = BTreeSet::new();
        for (batch, row) in
            sandbox.loader.batches().iter().flat_map(|batch| batch.rows.iter().map(move |row| (batch, row)))
        {
            let id = row["id"].as_str().unwrap();
            let field = match batch.object.as_str() {
                _ if row["deleted"] == true => {
                    deleted.insert(id);
                    continue;
                }
                // A row that is blocked as stale is an old version on purpose.
                _ if reasons(row).contains(&"stale".into()) => {
                    self.met("stale_row_blocked");
                    continue;
                }
                // Until it learns of the other, a restored state may send what it knew.
                "open_items" if batch.applied && !past.doubled => {
                    let (history, at) = (sandbox.utility.amount_history(id), reached.entry(id).or_insert(0));
                    let later =
                        history[*at..].iter().position(|(_, open)| row["open_amount"] == open.to_string());
                    *at += later.unwrap_or_else(|| panic!("order: {id} went back to {}", row["open_amount"]));
                    continue;
                }
                "payments" => "amount",
                "installment_plans" if row["status"] == "active" => "installments",
                _ => continue,
            };
            let had: Vec<_> =
                past.states.iter().filter_map(|state| state.expected.rows[&*batch.object].get(id)).collect();
            assert!(
                had.is_empty() || had.iter().any(|had| had[field] == row[field]),
                "amount: SAP never had {row}"
            );
        }
        deleted.iter().for_each(|_| self.met("row_deleted"));
    }
}
