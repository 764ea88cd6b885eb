//! The operator's commands. Requests and responses are data, so that one machine can ask and another answer:
//! [`perform`] does the work where the state is, and [`present`] shows the outcome where the person is.

mod account;
mod assignment;
mod budget;
mod check;
mod command;
mod counts;
mod debtor;
mod dependencies;
mod erase;
mod listing;
mod maintenance;
mod overlay;
mod present;
mod preview;
mod refresh;
mod rejects;
mod resend;
mod row;
mod search;
mod status;
mod still_open;
mod versions;
mod view;

use duebridge_engine::Findings;
use serde::{Deserialize, Serialize};

pub use account::{account_of_command, account_of_run};
pub use assignment::{Declined, Work};
pub use check::{Checked, check_stage, check_with_stages};
pub use command::{Command, Program};
pub use dependencies::Dependencies;
pub use erase::EraseRequest;
pub use present::present;
pub use preview::PreviewRequest;
pub use refresh::RefreshRequest;
pub use rejects::RejectsRequest;
pub use resend::ResendRequest;
pub use search::RowQuery;

use self::budget::Budget;
use crate::custody::Access;
use crate::{Host, RunError, custody};

// Each `after_help` holds example arguments, one example to a line, which `Command` completes.
#[derive(Debug, Clone, Serialize, Deserialize, clap::Subcommand)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    /// Try the secrets, SAP's services against the variant, and the Loader
    #[command(after_help = "check")]
    Check,
    /// Show what a run would send, with totals to sign off; send and store nothing
    #[command(after_help = "preview\npreview --run 20260302T050000Z-1a2b3c4d")]
    Preview(PreviewRequest),
    /// Show the watermark, the last runs and what waits; or some rows and their pages
    #[command(after_help = "status\nstatus open_items 4711-0-1\nstatus --debtor 1000042")]
    Status(RowQuery),
    /// List each version of some rows that was sent, with its time, its run and the Loader's answer
    #[command(after_help = "history open_items 4711-0-1\nhistory --reference 90012345")]
    History(RowQuery),
    /// List every rejected, unmappable or held row with its reason
    #[command(after_help = "rejects --csv")]
    Rejects(RejectsRequest),
    /// Read one debtor and all that is theirs from SAP now, and send the differences
    #[command(after_help = "refresh --debtor 1000042")]
    Refresh(RefreshRequest),
    /// Have the next run send rows again, as after a restore on either side
    #[command(after_help = "resend\nresend open_items 4711-0-1")]
    Resend(ResendRequest),
    /// Delete a debtor at the Loader and in the state, and keep them from coming back
    #[command(after_help = "erase --debtor 1000042 --dry-run\nerase --debtor 1000042")]
    Erase(EraseRequest),
}

impl Request {
    /// Whether it takes the lease and changes the state. The others work on a store that refuses writes.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Refresh(_) | Self::Resend(_) | Self::Erase(EraseRequest { dry_run: false, .. }))
    }
}

/// Each prints as text for people, and serializes to what `--json` shows.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Check(check::Checked),
    Preview(preview::Preview),
    Status(status::Status),
    Row(row::RowStatus),
    Rows(row::RowStatuses),
    History(versions::Versions),
    /// One page.
    Rejects(rejects::Rejects),
    Refresh(refresh::Refreshed),
    Resend(resend::Resent),
    Erase(erase::Erased),
    /// What `erase` would take away.
    StillOpen(still_open::StillOpen),
}

/// How far a command has come. The default is its start. It may hold the keys of a debtor's rows, and a preview's
/// examples.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Continuation {
    run_id: Option<String>,
    findings: Findings,
    resend: resend::Marking,
    erase: erase::Erasing,
    preview: preview::Previewing,
}

/// Does one command. Of `rejects` it gives one page. Past the deadline it fails.
pub fn perform(
    host: &Host,
    request: &Request,
    dependencies: &Dependencies<'_>,
) -> Result<Response, RunError> {
    let mut budget = Budget::new(host, dependencies.deadline, Findings::default());
    work(host, request, dependencies, &mut budget, &mut Continuation::default())
}

/// Works on a command until its deadline. `None` means that it must be called again, with `continuation` as this
/// step has left it. A command that writes keeps the lease for five minutes meanwhile.
pub fn perform_step(
    host: &Host,
    request: &Request,
    dependencies: &Dependencies<'_>,
    continuation: &mut Continuation,
) -> Result<Option<Response>, RunError> {
    let budget = Budget::new(host, dependencies.deadline, continuation.findings.clone());
    let mut budget = Budget { is_renewable: true, run_id: continuation.run_id.clone(), ..budget };
    match work(host, request, dependencies, &mut budget, continuation) {
        Err(_) if budget.is_used_up => {
            (continuation.run_id, continuation.findings) = (budget.run_id, budget.search.findings());
            Ok(None)
        }
        ended => ended.map(Some),
    }
}

fn work(
    host: &Host,
    request: &Request,
    dependencies: &Dependencies<'_>,
    budget: &mut Budget,
    so_far: &mut Continuation,
) -> Result<Response, RunError> {
    let mut host = Host { only: None, ..host.clone() };
    match request {
        Request::Check => {}
        Request::Preview(preview) => custody::admit(&host, preview.flags.moved, Access::Look)?,
        _ => custody::admit(&host, None, if request.writes() { Access::Write } else { Access::Look })?,
    }
    if request.writes() {
        dependencies.connect_control(&mut host)?;
        dependencies.connect_loader(&mut host)?;
    }
    Ok(match request {
        Request::Check => Response::Check(check::check(host, dependencies)),
        Request::Preview(request) => {
            Response::Preview(preview::preview(host, request, dependencies, budget, &mut so_far.preview)?)
        }
        Request::Status(query) if query.is_empty() => Response::Status(status::status(&host)?),
        Request::Status(query) => row::status(&host, query)?,
        Request::History(query) => Response::History(versions::history(&host, query)?),
        Request::Rejects(request) => Response::Rejects(rejects::page(&host, request)?),
        Request::Refresh(request) => {
            dependencies.connect_sap(&mut host)?;
            Response::Refresh(refresh::refresh(&host, request, budget)?)
        }
        Request::Resend(request) => {
            Response::Resend(resend::resend(&host, request, budget, &mut so_far.resend)?)
        }
        Request::Erase(request) if request.dry_run => {
            Response::StillOpen(still_open::StillOpen::look_up(&host, &request.debtor, budget)?)
        }
        Request::Erase(request) => Response::Erase(erase::erase(&host, request, budget, &mut so_far.erase)?),
    })
}
