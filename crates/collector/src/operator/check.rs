//! `check`: tries everything that a run depends on, and goes on after a failure as far as it can.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use duebridge_config::Status;
use duebridge_engine::target::{Answer, Batch};
use duebridge_model::{Model, RawType, RawTypeId, RowTypeId};
use duebridge_source_odata::{Client, Cursor, ErrorKind, Filter, Literal};
use serde::{Deserialize, Serialize};

use super::overlay::Overlay;
use super::{Means, sample};
use crate::itinerary::Read;
use crate::session::Session;
use crate::state::Mode;
use crate::text::plain;
use crate::{Flags, Host, RunError, RunRequest, mapping, read};

/// Enough to show that rows arrive.
const PAGE_SIZE: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checked {
    pub(super) ok: bool,
    checks: Vec<Check>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Check {
    name: String,
    ok: bool,
    /// Of a failure, its cause and its remedy.
    detail: String,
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

pub(super) fn check(mut host: Host, means: &Means<'_>) -> Checked {
    host.store = Overlay::on(&host.store, None);
    host.config.sap.page_size = host.config.sap.page_size.min(PAGE_SIZE);
    // Somebody is waiting for the answer.
    host.config.retry.attempts = host.config.retry.attempts.min(2);
    let (mut checked, names) = (Checked { ok: true, checks: Vec::new() }, host.config.secrets.clone());
    let resolves = |name: &str| format!("`{name}` resolves");
    checked.note("SAP's secret", means.connect_sap(&mut host).map(|()| resolves(&names.sap)));
    checked.note("the Loader's secret", means.connect_loader(&mut host).map(|()| resolves(&names.loader)));
    if let Some(name) = names.control_plane.filter(|_| host.config.control_plane_url.is_some())
        && !checked
            .note("the control plane's secret", means.connect_control(&mut host).map(|()| resolves(&name)))
    {
        return checked;
    }
    let Some(model) = variant(&host, &mut checked) else { return checked };
    let (now, flags) = (host.clock.now(), Flags::default());
    let lease = RunRequest::new(now, flags.clone()).lease();
    let mut session = match Session::open(&host, &model, lease, &flags, host.day(now), None) {
        Ok(session) => session,
        Err(error) => {
            checked.note("state", Err::<String, _>(error));
            return checked;
        }
    };
    let known = if session.state.addresses.is_some() { "fits these addresses" } else { "none yet" };
    checked.note("state", session.follow_move(None).map(|()| known.to_owned()));
    if let Some(sap) = &host.sap {
        sources(&mut session, sap, &mut checked);
    }
    loader(&session, &mut checked);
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

fn sources(session: &mut Session<'_>, sap: &Client, checked: &mut Checked) {
    let model = session.model.clone();
    let read: BTreeSet<RawTypeId> =
        session.rows.iter().flat_map(|&row| model.rows[row].reads.clone()).collect();
    let mut sound = BTreeSet::new();
    for (index, raw) in
        read.into_iter().map(|raw| (raw, &model.raws[raw])).filter(|(_, raw)| raw.odata.is_some())
    {
        let source = read::source(raw, Read::Rows);
        let name = format!("SAP {}", source.set);
        let outcome = sap.metadata(&source).and_then(|metadata| {
            let mut problems = metadata.problems(&source);
            for problem in metadata.filter_problems(&source, &filtered_by(&model, index, session.host)) {
                if !problems.iter().any(|known| known.path == problem.path) {
                    problems.push(problem);
                }
            }
            for problem in &problems {
                checked.note(&name, Err::<String, _>(problem));
            }
            problems.is_empty().then(|| first_rows(session, sap, raw)).transpose()
        });
        // More attempts would only wait again, or have SAP lock the user.
        let hopeless = matches!(&outcome, Err(error) if matches!(error.kind(), ErrorKind::Authentication | ErrorKind::Unavailable));
        if outcome.transpose().is_some_and(|outcome| checked.note(&name, outcome)) {
            sound.insert(index);
        }
        if hopeless {
            return;
        }
    }
    session.run.mode = Mode::Full;
    for &row_type in &session.rows {
        let row = &model.rows[row_type];
        if row.reads.iter().all(|raw| sound.contains(raw))
            && let Some(outcome) = sample::completeness(session, sap, row_type).transpose()
        {
            checked.note(&format!("SAP's {}", row.name), outcome);
        }
    }
}

/// Every field that some read filters by, besides the key.
fn filtered_by(model: &Model, raw: RawTypeId, host: &Host) -> Filter {
    let (source, odata) = (&model.raws[raw], read::odata(&model.raws[raw]));
    let rereads = model.items.iter().flat_map(|item| &item.rereads).filter(|reread| reread.raw == raw);
    let fields = (odata.delta.iter().copied())
        .chain(odata.filter.iter().map(|(field, _)| *field))
        .chain(odata.company_code.filter(|_| !host.config.company_codes.is_empty()))
        .chain(odata.reconcile.iter().flat_map(|how| [how.status, how.cleared_on]))
        .chain(rereads.map(|reread| reread.field))
        .chain(source.debtor);
    Filter::And(
        fields
            .map(|field| Filter::Eq(source.fields[field].from.clone(), Literal::Text(String::new())))
            .collect(),
    )
}

/// Asks as a first run does, and as a delta does.
fn first_rows(
    session: &mut Session<'_>,
    sap: &Client,
    raw: &RawType,
) -> Result<String, duebridge_source_odata::Error> {
    let (source, mut any) = (read::source(raw, Read::Rows), false);
    session.run.first_day = session.today;
    for mode in [Mode::Full, Mode::Delta] {
        session.run.mode = mode;
        let page = sap.page(&source, session.filter(raw, Read::Rows).as_ref(), &Cursor::default())?;
        any |= page.rows().next().is_some() || page.next.is_some();
    }
    let rows = if any {
        "rows arrive"
    } else {
        "it has NO rows, so check `company_codes` and the user's authorization"
    };
    Ok(format!("fields, key and filters fit $metadata; {rows}"))
}

fn loader(session: &Session<'_>, checked: &mut Checked) {
    let Some(target) = &session.host.loader else { return };
    let attempt = |&row_type: &RowTypeId| {
        let shape = duebridge_engine::shape(&session.model.rows[row_type]);
        let framing = session.host.format.framing(&shape);
        let (object, key) = (&shape.object, format!("check{:032x}", fastrand::u128(..)));
        let body = [framing.head, framing.tail].concat();
        let cause = match target.send(&Batch { object, sequence: 0, key: &key, rows: 0, body: &body }) {
            Answer::Counted { accepted: 0, rejected } if rejected.is_empty() => return Ok(()),
            Answer::Counted { .. } => format!("it counted rows in an empty batch of {object}"),
            Answer::Refused { code, message } => {
                format!("it refused an empty batch of {object}: {message} ({code})")
            }
            Answer::Broken { error } | Answer::Unaccounted { error } | Answer::Unanswered { error } => {
                return Err(RunError::Failed(error));
            }
        };
        Err(RunError::Failed(format!(
            "{cause}. Compare the settings under `delivery.api` with the Loader's format"
        )))
    };
    let outcome = session.rows.iter().try_for_each(attempt);
    checked.note("Loader", outcome.map(|()| "takes an empty batch of each object".to_owned()));
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Check { name, ok, detail } in &self.checks {
            let lines: Vec<String> = detail.lines().map(plain).collect();
            writeln!(f, "{}  {name}: {}", if *ok { "ok    " } else { "FAILED" }, lines.join("\n        "))?;
        }
        match self.checks.iter().filter(|check| !check.ok).count() {
            0 => writeln!(f, "All checks passed."),
            failed => writeln!(f, "{failed} failed. What depends on a failed check was not tried."),
        }
    }
}
