//! What both HTTP servers share: problems, lists, limits, metrics and shutdown.
//!
//! Routes go into a [`Service`], whose router a [`Server`] serves.

mod extract;
mod observe;
mod openapi;
mod page;
mod problem;
mod server;
mod service;
mod unread_body;

pub use extract::{JsonBody, Limits, Params, PathParams, RawBody, bearer};
pub use page::{Page, Paging};
pub use problem::Problem;
pub use server::Server;
pub use service::{Service, blocking};
