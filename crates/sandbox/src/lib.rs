//! A simulated SAP FI-CA utility and Loader, with scripted faults.
//!
//! It shares no code with the collector, so what it expects at the Loader is a second opinion.
//! Build a [`Utility`], put it in a [`Sandbox`], and either call [`Sandbox::handle`] in place of an HTTP
//! client or serve it with a [`Server`]. [`Sandbox::diff`] then says whether the Loader equals SAP.

mod admin;
mod clerk;
mod faults;
mod http;
mod loader;
mod mishap;
mod oracle;
mod sandbox;
mod sap;
mod server;
mod utility;

pub use faults::{Effect, Fault, Faults};
pub use http::{Answer, Outcome, Reply};
pub use loader::{Batch, Breach, Envelope, Loader, LoaderOptions, Rejection, Strictness, Violation};
pub use oracle::{Diff, Difference, Dunning, Expected, OBJECTS, Reasons, Rows, Total};
pub use sandbox::{Sandbox, Settings, real_today};
pub use sap::{Cost, Links, Load, Login, Paging, Quirks, Sap, SapOptions, SapRequest, Traffic, Twin};
pub use server::Server;
pub use utility::records::{
    AccountId, AccountTerms, Address, Email, ItemId, Partner, Reason, Statistical, Terms, Usage, Validity,
};
pub use utility::{Activity, Changes, Currency, Lock, Locked, Posting, Process, Refused, Shape, Utility};
