//! `check`: tries everything that a run depends on, and goes on after a failure as far as it can.

use std::fmt;
use std::sync::Arc;

use duebridge_config::Status;
use duebridge_control_api::Mapping;
use duebridge_engine::Retries;
use duebridge_engine::source::RunContext;
use duebridge_engine::target::{Answer, Batch};
use duebridge_model::{Model, RowTypeId};
use duebridge_source_odata::check_services;
use serde::{Deserialize, Serialize};

use super::dependencies::Dependencies;
use super::overlay::Overlay;
use crate::custody::Access;
use crate::text::plain;
use crate::workspace::{Purpose, Workspace};
use crate::{Flags, Host, Next, RunError, RunRequest, custody, logon, mapping};

/// Enough to show that rows arrive.
const PAGE_SIZE: usize = 200;
/// What follows this in a detail may name a debtor.
pub(super) const LOADER_SAID: &str = "\nThe Loader said: ";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checked {
    pub(super) ok: bool,
    pub(super) checks: Vec<Check>,
    /// What SAP wrote into its last error reply. It may name a debtor.
    #[serde(default)]
    sap_said: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Check {
    pub name: String,
    pub ok: bool,
    /// Of a failure, its cause and its remedy.
    pub detail: String,
}

impl Checked {
    /// Says whether it passed.
    fn note(&mut self, name: &str, outcome: Result<String, impl ToString>) -> bool {
        let ok = outcome.is_ok();
        self.checks.push(Check {
            name: name.to_owned(),
            ok,
            detail: outcome.unwrap_or_else(|error| error.to_string()),
        });
        self.ok &= ok;
        ok
    }
}

/// Where each stage of a run has a host of its own, each has its own secrets and its own way through the network.
/// So once this host has passed, `ask` has each of those do [`check_stage`].
pub fn check_with_stages(
    host: &Host,
    dependencies: &Dependencies<'_>,
    ask: &(dyn Fn(Next, &Mapping) -> Result<Checked, RunError> + Sync),
) -> Checked {
    let (mut checked, mapping) = examine(Host { only: None, ..host.clone() }, dependencies, None);
    let Some(mapping) = mapping.as_ref().filter(|_| checked.ok) else { return checked };
    let stages = [Next::Collect, Next::Transform, Next::Deliver, Next::Report];
    let answers = std::thread::scope(|scope| {
        let asked = stages.map(|stage| scope.spawn(move || ask(stage, mapping)));
        asked.map(|answer| answer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    for (stage, answer) in stages.into_iter().zip(answers) {
        let from = format!("from `{stage:?}`").to_lowercase();
        match answer {
            Err(error) => _ = checked.note(&from, Err::<String, _>(error)),
            Ok(answer) if answer.ok => {
                checked.note(&from, Ok::<_, String>("reaches all that it uses".to_owned()));
            }
            Ok(answer) => {
                for failed in answer.checks.into_iter().filter(|check| !check.ok) {
                    checked.note(&format!("{} {from}", failed.name), Err::<String, _>(failed.detail));
                }
                checked.sap_said = checked.sap_said.or(answer.sap_said);
            }
        }
    }
    checked
}

/// Tries what the host's one stage uses. Only the stage that reports can fetch the mapping, so it is given.
pub fn check_stage(host: &Host, dependencies: &Dependencies<'_>, mapping: Mapping) -> Checked {
    examine(host.clone(), dependencies, Some(mapping).filter(|_| !host.can(Next::Report))).0
}

pub(super) fn check(host: Host, dependencies: &Dependencies<'_>) -> Checked {
    examine(host, dependencies, None).0
}

/// Also gives the mapping, if it compiles.
fn examine(
    mut host: Host,
    dependencies: &Dependencies<'_>,
    given: Option<Mapping>,
) -> (Checked, Option<Mapping>) {
    let store = host.store.clone();
    host.store = Overlay::on(&host.store, None);
    host.config.sap.page_size = host.config.sap.page_size.min(PAGE_SIZE);
    // Somebody is waiting for the answer.
    host.config.retry.attempts = host.config.retry.attempts.min(2);
    let (mut checked, names) =
        (Checked { ok: true, checks: Vec::new(), sap_said: None }, host.config.secrets.clone());
    let resolves = |name: &str| format!("`{name}` resolves");
    if host.can(Next::Collect) {
        checked.note("SAP's secret", dependencies.connect_sap(&mut host).map(|()| resolves(&names.sap)));
    }
    if host.can(Next::Deliver) {
        let connected = dependencies.connect_loader(&mut host);
        checked.note("the Loader's secret", connected.map(|()| resolves(&names.loader)));
    }
    if let Some(name) = names.control_plane.filter(|_| host.config.control_plane_url.is_some())
        && host.can(Next::Report)
        && !checked.note(
            "the control plane's secret",
            dependencies.connect_control(&mut host).map(|()| resolves(&name)),
        )
    {
        return (checked, None);
    }
    if let Err(error) = custody::admit_control_plane(&host, None) {
        checked.note("control plane", Err::<String, _>(error));
        return (checked, None);
    }
    let Some((mapping, model)) = variant(&host, given, &mut checked) else { return (checked, None) };
    let now = host.clock.now();
    let today = host.day(now);
    let purpose = Purpose {
        lease: RunRequest::new(now, Flags::default()).lease(),
        flags: Flags::default(),
        today,
        deadline: None,
        retries: Retries::None,
        heeds_pause: false,
    };
    // No secret goes to an address that a run would refuse.
    let opened =
        custody::admit(&host, None, Access::Write).and_then(|()| Workspace::open(&host, &model, purpose));
    let verdict = |workspace: &Workspace| {
        if workspace.pipeline.status().pass > 0 { "fits these addresses" } else { "none yet" }
    };
    checked.note("state", opened.as_ref().map(|workspace| verdict(workspace).to_owned()));
    let Ok(workspace) = opened else { return (checked, None) };
    if let Some(sap) = &host.sap {
        let context = Arc::new(RunContext { first_day: today, ..workspace.context() });
        let mut has_logged_on = false;
        for (name, outcome) in check_services(sap, &host.selection(), &context) {
            has_logged_on |= checked.note(&name, outcome);
        }
        if let Some(words) = sap.take_words().filter(|_| !checked.ok) {
            checked.sap_said = Some(words);
        }
        if has_logged_on && logon::has_refused_logons(&*store) {
            let cleared =
                logon::remember(&*store, sap).map(|()| "works again, so runs may use it".to_owned());
            checked.note("SAP's password", cleared);
        }
    }
    loader(&host, &workspace, &mut checked);
    (checked, Some(mapping))
}

fn variant(host: &Host, given: Option<Mapping>, checked: &mut Checked) -> Option<(Mapping, Arc<Model>)> {
    let mapping = match host.control.as_ref().map(|control| control.mapping(&host.config.id)) {
        Some(Ok(mapping)) => {
            let paused = if mapping.status == Status::Paused {
                "; the handler is paused, so runs are skipped"
            } else {
                ""
            };
            checked.note("control plane", Ok::<_, String>(format!("accepts the token{paused}")));
            Ok(mapping)
        }
        Some(Err(error)) => {
            checked.note("control plane", Err::<String, _>(error));
            Ok(mapping::stored(&*host.store).ok()??)
        }
        None => given.map_or_else(|| mapping::current(host).map(|(mapping, _)| mapping), Ok),
    };
    let model = mapping.and_then(|mapping| {
        let model = mapping::compile(&mapping)?;
        mapping::objects(&host.config, &model).map(|_| (mapping, model))
    });
    checked.note("variant", model.as_ref().map(|_| format!("`{}` compiles", host.config.variant)));
    model.ok()
}

fn loader(host: &Host, workspace: &Workspace, checked: &mut Checked) {
    const REMEDY: &str = "Compare the settings under `delivery.api` with the Loader's format";
    let Some(target) = &host.loader else { return };
    let attempt = |&row_type: &RowTypeId| {
        let shape = duebridge_engine::shape(&workspace.model().rows[row_type]);
        let framing = host.format.framing(&shape);
        let (object, key) = (&shape.object, format!("check{:032x}", fastrand::u128(..)));
        let body = [framing.head, framing.tail].concat();
        match target.send(&Batch::new(object, 0, &key, 0, &body)) {
            Answer::Accepted { accepted: 0, rejected } if rejected.is_empty() => Ok(()),
            Answer::Pending { .. } => Ok(()),
            Answer::Accepted { .. } => {
                Err(format!("it counted rows in an empty batch of {object}. {REMEDY}"))
            }
            Answer::Refused { code, message } => {
                Err(format!("it refused an empty batch of {object} ({code}). {REMEDY}{LOADER_SAID}{message}"))
            }
            Answer::ServerError { error, .. }
            | Answer::Unaccounted { error }
            | Answer::Unavailable { error } => Err(error),
        }
    };
    let outcome = workspace.rows.iter().try_for_each(attempt);
    checked.note("Loader", outcome.map(|()| "takes an empty batch of each object".to_owned()));
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Check { name, ok, detail } in &self.checks {
            let lines: Vec<String> = detail.lines().map(plain).collect();
            writeln!(f, "{}  {name}: {}", if *ok { "ok    " } else { "FAILED" }, lines.join("\n        "))?;
        }
        self.sap_said.iter().try_for_each(|words| writeln!(f, "SAP last said: {}", plain(words)))?;
        match self.checks.iter().filter(|check| !check.ok).count() {
            0 => writeln!(f, "All checks passed."),
            failed => writeln!(f, "{failed} failed. What depends on a failed check was not tried."),
        }
    }
}
