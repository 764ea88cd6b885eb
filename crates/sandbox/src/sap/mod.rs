//! SAP's OData services behind API Management. Stricter than the real ones wherever those differ
//! among themselves, so that a client which passes here asks for nothing that some system lacks.

pub(crate) mod auth;
mod cost;
mod filter;
pub(crate) mod gateway;
mod literal;
mod metadata;
mod options;
mod projection;
mod query;
mod quirks;
mod read;
mod render;
mod scan;
mod schema;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use cost::WorkProcesses;
pub use cost::{Cost, Load, Traffic};
use gateway::Refusal;
pub use options::{Links, Login, Paging, SapOptions};
pub use quirks::{Quirks, Twin};
use schema::{SERVICES, Service, Version};
use serde::Serialize;

use crate::faults::{Faults, Side};
use crate::http::{Answer, Outcome, Reply, Request, unescape};
use crate::mishap;
use crate::utility::Utility;

/// A gateway's own prefix, which the back end's links lack.
pub(crate) const BASE_PATH: &str = "/s4";
const LONGEST_URL: usize = 7 * 1024;
const REQUESTS_KEPT: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SapRequest {
    /// Counts from 1.
    pub number: u64,
    /// The entity set, `$metadata` or `token`.
    pub object: String,
    /// Unescaped.
    pub query: String,
    /// `None` before the answer, and when no whole one was given.
    pub status: Option<u16>,
    pub rows: usize,
}

type Hook = Box<dyn FnMut(&mut Utility, &SapRequest) + Send>;

#[derive(Default)]
pub struct Sap {
    pub options: SapOptions,
    /// Replace it with the default to count afresh.
    pub load: Load,
    work_processes: WorkProcesses,
    tokens: auth::Tokens,
    requests: VecDeque<SapRequest>,
    served: u64,
    hook: Option<Hook>,
}

impl Sap {
    /// Runs before each request is answered: the place to change SAP between two pages.
    pub fn before_request(&mut self, hook: impl FnMut(&mut Utility, &SapRequest) + Send + 'static) {
        self.hook = Some(Box::new(hook));
    }

    /// The latest 10,000, oldest first.
    pub fn requests(&self) -> &VecDeque<SapRequest> {
        &self.requests
    }

    /// Ages the OAuth tokens and frees the work processes. A [`crate::Server`] does this by the real clock.
    pub fn pass_time(&mut self, time: Duration) {
        self.tokens.now = self.tokens.now.saturating_add(time);
    }

    /// Ends all OAuth tokens before their time.
    pub fn revoke_tokens(&mut self) {
        self.tokens.expiries.clear();
    }

    /// What a fault can be narrowed to.
    pub(crate) fn objects(&self) -> Vec<&str> {
        let sets: BTreeSet<&str> =
            SERVICES.iter().map(|service| self.options.set_name(service.entity)).collect();
        sets.into_iter().chain(["$metadata", "token"]).collect()
    }

    pub(crate) fn handle(
        &mut self,
        request: &Request<'_>,
        utility: &mut Utility,
        faults: &mut Faults,
    ) -> Outcome {
        let path = unescape(request.path.strip_prefix(BASE_PATH).unwrap_or_default());
        let route = SERVICES
            .iter()
            .find_map(|service| Some((service, path.strip_prefix(service.path)?.strip_prefix('/')?)));
        let wants_token = request.path == auth::TOKEN_PATH;
        let object = match route {
            Some((_, resource)) => resource.split(['(', '/']).next().unwrap_or_default(),
            None if wants_token => "token",
            None => "",
        };
        self.served += 1;
        let number = self.served;
        let mut record = SapRequest {
            number,
            object: object.to_owned(),
            query: unescape(request.query),
            status: None,
            rows: 0,
        };
        if let Some(hook) = &mut self.hook {
            hook(utility, &record);
        }

        let version = route.map_or(Version::V2, |(service, _)| service.version);
        let error = |status: u16, message: &str| gateway::error(version, status, message, number);
        let gzip = self.options.gzip
            && request.header("accept-encoding").is_some_and(|codings| codings.contains("gzip"));
        let mut cookie = None;
        let serve = || {
            if wants_token {
                return self.tokens.issue(request, &self.options);
            }
            match self.answer(request, route, utility, &mut cookie) {
                Ok((reply, _)) if reply.body.len() > self.options.max_reply_bytes => gateway::too_big_body(),
                Ok((reply, rows)) => {
                    record.rows = rows;
                    reply
                }
                Err(refusal) => error(refusal.status, &refusal.message),
            }
        };
        let mut outcome =
            mishap::play(&faults.draw(Side::Sap, object, |_| false), request, gzip, serve, error);

        let mut bytes = 0;
        if let Answer::Whole(reply) = &mut outcome.answer {
            reply.headers.extend(cookie.map(|cookie| ("set-cookie".to_owned(), cookie)));
            record.status = Some(reply.status);
            bytes = reply.body.len();
        }
        let work = self.options.cost.of(record.rows);
        outcome.delay += self.work_processes.occupy(self.tokens.now, work, self.options.cost.work_processes);
        self.load.count(object, record.rows, bytes, work, self.work_processes.busy());
        if self.requests.len() == REQUESTS_KEPT {
            self.requests.pop_front();
        }
        self.requests.push_back(record);
        outcome
    }

    /// Gives the cookie of a session that this logon opened.
    fn log_on(&mut self, request: &Request<'_>) -> Result<Option<String>, Refusal> {
        if self.tokens.has_session(request) {
            return Ok(None);
        }
        self.tokens.admit(request, &self.options).inspect_err(|_| self.load.failed_logons += 1)?;
        self.load.logons += 1;
        Ok(self.options.session_cookie.then(|| self.tokens.open_session()))
    }

    fn answer(
        &mut self,
        request: &Request<'_>,
        route: Option<(&Service, &str)>,
        utility: &Utility,
        cookie: &mut Option<String>,
    ) -> Result<(Reply, usize), Refusal> {
        if request.target.len() > LONGEST_URL {
            return Ok((gateway::too_long_url(), 0));
        }
        if self.options.api_key && request.header("apikey") != Some(auth::API_KEY) {
            return Ok((gateway::invalid_api_key(), 0));
        }
        *cookie = self.log_on(request)?;
        if !request.target.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Refusal::bad("The URL holds a space or another character that must be escaped"));
        }
        let (service, resource) = route
            .filter(|(service, _)| !self.options.missing_sets.contains(service.entity.set))
            .ok_or_else(|| Refusal::new(404, "No service is published under this path"))?;
        if self.options.forbidden_sets.contains(service.entity.set) {
            return Err(Refusal::new(403, "No authorization to access the service"));
        }
        if request.method != "GET" {
            return Err(Refusal::new(405, "The services can only be read, and not through $batch"));
        }
        if resource == "$metadata" {
            if request.parameters().any(|(name, value)| name == "$format" && value.contains("json")) {
                return Err(Refusal::bad("$metadata comes as XML only"));
            }
            return Ok((Reply::new(200, "application/xml", metadata::document(service, &self.options)), 0));
        }
        read::read(request, service, resource, &self.options, utility)
    }
}
