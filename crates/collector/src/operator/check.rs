//! `check`: tries everything that a run depends on, and goes on after a failure as far as it can.

use std::fmt;
use std::sync::Arc;

use duebridge_config::Status;
use duebridge_engine::source::RunContext;
use duebridge_engine::target::{Answer, Batch};
use duebridge_model::{Model, RowTypeId};
use duebridge_source_odata::check_services;
use serde::{Deserialize, Serialize};

use super::dependencies::Dependencies;
use super::overlay::Overlay;
use crate::text::plain;
use crate::workspace::{Purpose, Workspace};
use crate::{Flags, Host, RunError, RunRequest, custody, logon, mapping};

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

pub(super) fn check(mut host: Host, dependencies: &Dependencies<'_>) -> Checked {
    let store = host.store.clone();
    host.store = Overlay::on(&host.store, None);
    host.config.sap.page_size = host.config.sap.page_size.min(PAGE_SIZE);
    // Somebody is waiting for the answer.
    host.config.retry.attempts = host.config.retry.attempts.min(2);
    let (mut checked, names) =
        (Checked { ok: true, checks: Vec::new(), sap_said: None }, host.config.secrets.clone());
    let resolves = |name: &str| format!("`{name}` resolves");
    checked.note("SAP's secret", dependencies.connect_sap(&mut host).map(|()| resolves(&names.sap)));
    checked.note(
        "the Loader's secret",
        dependencies.connect_loader(&mut host).map(|()| resolves(&names.loader)),
    );
    if let Some(name) = names.control_plane.filter(|_| host.config.control_plane_url.is_some())
        && !checked.note(
            "the control plane's secret",
            dependencies.connect_control(&mut host).map(|()| resolves(&name)),
        )
    {
        return checked;
    }
    if let Err(error) = custody::admit_control_plane(&host, None) {
        checked.note("control plane", Err::<String, _>(error));
        return checked;
    }
    let Some(model) = variant(&host, &mut checked) else { return checked };
    let now = host.clock.now();
    let today = host.day(now);
    let purpose = Purpose {
        lease: RunRequest::new(now, Flags::default()).lease(),
        flags: Flags::default(),
        today,
        deadline: None,
        retries: false,
        heeds_pause: false,
    };
    // No secret goes to an address that a run would refuse.
    let opened = custody::admit(&host, None).and_then(|()| Workspace::open(&host, &model, purpose));
    let verdict = |workspace: &Workspace| {
        if workspace.pipeline.status().pass > 0 { "fits these addresses" } else { "none yet" }
    };
    checked.note("state", opened.as_ref().map(|workspace| verdict(workspace).to_owned()));
    let Ok(workspace) = opened else { return checked };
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
    checked
}

fn variant(host: &Host, checked: &mut Checked) -> Option<Arc<Model>> {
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
        None => mapping::current(host).map(|(mapping, _)| mapping),
    };
    let model = mapping.and_then(|mapping| {
        let model = mapping::compile(&mapping)?;
        mapping::objects(&host.config, &model).map(|_| model)
    });
    checked.note("variant", model.as_ref().map(|_| format!("`{}` compiles", host.config.variant)));
    model.ok()
}

fn loader(host: &Host, workspace: &Workspace, checked: &mut Checked) {
    let Some(target) = &host.loader else { return };
    let attempt = |&row_type: &RowTypeId| {
        let shape = duebridge_engine::shape(&workspace.model().rows[row_type]);
        let framing = host.format.framing(&shape);
        let (object, key) = (&shape.object, format!("check{:032x}", fastrand::u128(..)));
        let body = [framing.head, framing.tail].concat();
        let cause = match target.send(&Batch::new(object, 0, &key, 0, &body)) {
            Answer::Accepted { accepted: 0, rejected } if rejected.is_empty() => return Ok(()),
            Answer::Pending { .. } => return Ok(()),
            Answer::Accepted { .. } => format!("it counted rows in an empty batch of {object}"),
            Answer::Refused { code, message } => {
                return Err(RunError::Failed(format!(
                    "it refused an empty batch of {object} ({code}). Compare the settings under `delivery.api` with \
                     the Loader's format{LOADER_SAID}{message}"
                )));
            }
            Answer::ServerError { error, .. }
            | Answer::Unaccounted { error }
            | Answer::Unavailable { error } => {
                return Err(RunError::Failed(error));
            }
        };
        Err(RunError::Failed(format!(
            "{cause}. Compare the settings under `delivery.api` with the Loader's format"
        )))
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
