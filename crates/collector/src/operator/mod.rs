//! The operator's commands. Requests and responses are data, so that one machine can ask and another answer:
//! [`perform`] does the work where the state is, and [`present`] shows the outcome where the person is.

mod archive;
mod check;
mod command;
mod counts;
mod debtor;
mod erase;
mod errand;
mod listing;
mod overlay;
mod present;
mod preview;
mod refresh;
mod rejects;
mod resend;
mod row;
mod sample;
mod status;
mod view;

use std::sync::Arc;

use duebridge_engine::store::Store;
use duebridge_engine::target::Target;
use duebridge_secrets::{LoaderSecret, SecretError, SecretSource};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use command::{Command, Program};
pub use erase::EraseRequest;
pub use present::present;
pub use preview::PreviewRequest;
pub use refresh::RefreshRequest;
pub use rejects::RejectsRequest;
pub use resend::ResendRequest;
pub use status::StatusRequest;

use crate::{Host, RunError};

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
    /// Show the watermark, the last runs and what waits; or one row and its pages
    #[command(after_help = "status\nstatus open_items 4711-0-1")]
    Status(StatusRequest),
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
    #[command(after_help = "erase --debtor 1000042")]
    Erase(EraseRequest),
}

impl Request {
    /// Whether it takes the lease and changes the state. The others work on a store that refuses writes.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Refresh(_) | Self::Resend(_) | Self::Erase(_))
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
    /// One page.
    Rejects(rejects::Rejects),
    Refresh(refresh::Refreshed),
    Resend(resend::Resent),
    Erase(erase::Erased),
}

type Connect<'a> = dyn Fn(&Host, LoaderSecret) -> Result<Arc<dyn Target>, SecretError> + 'a;

/// What a command may need beyond its host. It resolves only the secrets that it needs and the host lacks.
pub struct Means<'a> {
    pub secrets: &'a dyn SecretSource,
    /// Makes the target from the settings of the host that it is given, which a command may have changed.
    pub loader: &'a Connect<'a>,
    /// An empty store in which `preview` keeps what a run would write. Without one it uses memory.
    pub scratch: Option<Arc<dyn Store>>,
    /// A command that has not finished by then ends with an error, and loses nothing.
    pub deadline: Option<Timestamp>,
}

impl Means<'_> {
    fn connect_control(&self, host: &mut Host) -> Result<(), RunError> {
        if host.control.is_none() { host.connect_control(self.secrets) } else { Ok(()) }
    }

    fn connect_sap(&self, host: &mut Host) -> Result<(), RunError> {
        if host.sap.is_none() { host.connect_sap(self.secrets) } else { Ok(()) }
    }

    fn connect_loader(&self, host: &mut Host) -> Result<(), RunError> {
        if host.loader.is_none() {
            let secret = LoaderSecret::load(self.secrets, &host.config.secrets.loader)?;
            host.loader = Some((self.loader)(host, secret)?);
        }
        Ok(())
    }
}

/// Does one command. Of `rejects` it gives one page.
pub fn perform(host: &Host, request: &Request, means: &Means<'_>) -> Result<Response, RunError> {
    let mut host = Host { only: None, ..host.clone() };
    if request.writes() {
        means.connect_control(&mut host)?;
        means.connect_loader(&mut host)?;
    }
    Ok(match request {
        Request::Check => Response::Check(check::check(host, means)),
        Request::Preview(request) => Response::Preview(preview::preview(host, request, means)?),
        Request::Status(StatusRequest { object: Some(object), id: Some(id) }) => {
            Response::Row(row::status(&host, object, id)?)
        }
        Request::Status(_) => Response::Status(status::status(&host)?),
        Request::Rejects(request) => Response::Rejects(rejects::page(&host, request)?),
        Request::Refresh(request) => {
            means.connect_sap(&mut host)?;
            Response::Refresh(refresh::refresh(&host, request, means.deadline)?)
        }
        Request::Resend(request) => Response::Resend(resend::resend(&host, request, means.deadline)?),
        Request::Erase(request) => Response::Erase(erase::erase(&host, request, means.deadline)?),
    })
}
