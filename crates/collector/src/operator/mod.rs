//! The operator's commands. Requests and responses are data, so that one machine can ask and another answer:
//! [`perform`] does the work where the state is, and [`present`] shows the outcome where the person is.

mod archive;
mod check;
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

pub use erase::EraseRequest;
pub use present::present;
pub use preview::PreviewRequest;
pub use refresh::RefreshRequest;
pub use rejects::RejectsRequest;
pub use resend::ResendRequest;
pub use status::StatusRequest;

use crate::{Host, RunError};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    Check,
    Preview(PreviewRequest),
    Status(StatusRequest),
    Rejects(RejectsRequest),
    Refresh(RefreshRequest),
    Resend(ResendRequest),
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
