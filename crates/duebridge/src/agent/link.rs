//! The agent's calls to the control plane, with its two tokens.
//!
//! The pipeline's token reads the desired state, and the collector's sends the heartbeat. So each look tries both, and
//! the one that works tells of the one that does not.

use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_control_api::{Assignment, ControlClient, ControlError, Heartbeat, Manifest, RequestEnd};
use duebridge_http_client::{HttpTransport, Limits};
use duebridge_secrets::{SecretError, SecretSource, TokenSecret};
use jiff::{SignedDuration, Timestamp};

/// How long the collector's token is used before its secret is read again.
const SECRET_AGE: SignedDuration = SignedDuration::from_secs(60);
/// The state keeps the older ones, and the next run sends them.
const MOST_UNCONFIRMED: usize = 100;

pub(super) struct Link {
    pub url: String,
    pub handler: String,
    pub pipeline: ControlClient,
    clock: Arc<dyn Clock>,
    /// With the time at which its secret was read.
    collector: Option<(ControlClient, Timestamp)>,
    /// Why the collector's token cannot be used.
    collector_fault: Option<String>,
    /// A run does not wait for the control plane, so its manifests may not have arrived.
    unconfirmed: Vec<Manifest>,
    /// Why the last run's manifests have not been taken.
    report_fault: Option<String>,
}

fn connect(url: &str, token: TokenSecret, clock: &Arc<dyn Clock>) -> Result<ControlClient, SecretError> {
    let transport = Arc::new(HttpTransport::new(&token.tls, Limits::CONTROL));
    ControlClient::new(url, token, transport, clock.clone())
}

impl Link {
    pub(super) fn new(
        url: &str,
        handler: &str,
        token: TokenSecret,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, SecretError> {
        Ok(Self {
            url: url.to_owned(),
            handler: handler.to_owned(),
            pipeline: connect(url, token, &clock)?,
            clock,
            collector: None,
            collector_fault: None,
            unconfirmed: Vec::new(),
            report_fault: None,
        })
    }

    /// Reads the collector's token again if it is old or has failed, so that a new one needs no restart.
    pub(super) fn load_token(&mut self, secrets: &dyn SecretSource, name: &str) {
        let now = self.clock.now();
        let is_fresh =
            self.collector.as_ref().is_some_and(|(_, at)| now.duration_since(*at).abs() < SECRET_AGE);
        if !is_fresh || self.collector_fault.is_some() {
            let client =
                TokenSecret::load(secrets, name).and_then(|token| connect(&self.url, token, &self.clock));
            self.collector_fault = client.as_ref().err().map(ToString::to_string);
            self.collector = client.ok().map(|client| (client, now));
        }
    }

    /// What keeps runs from being reported.
    pub(super) fn fault(&self) -> Option<String> {
        let token =
            self.collector_fault.as_ref().map(|why| format!("the collector's token does not work: {why}"));
        token.or_else(|| self.report_fault.clone())
    }

    /// Says that the agent lives, and gives the request that is handed out in return.
    pub(super) fn beat(&mut self, heartbeat: &Heartbeat) -> Option<Assignment> {
        let with_fault = |link: &Self| {
            let problems: Vec<String> = heartbeat.problem.iter().cloned().chain(link.fault()).collect();
            Heartbeat {
                problem: (!problems.is_empty()).then(|| problems.join(". Also, ")),
                ..heartbeat.clone()
            }
        };
        if let Some((collector, _)) = &self.collector {
            match collector.heartbeat(&self.handler, &with_fault(self)) {
                Ok(reply) => return reply.request,
                Err(error @ ControlError::Refused { status: 401 | 403, .. }) => {
                    self.collector_fault = Some(error.to_string());
                }
                // The control plane of 0.1.0 has no such route.
                Err(ControlError::Refused { .. }) => return None,
                Err(ControlError::Down(why)) => {
                    // If the pipeline's token gets through, the fault is in the collector's secret, such as its `ca`.
                    let problem = Some(format!("the collector's token does not get through: {why}"));
                    self.pipeline.heartbeat(&self.handler, &Heartbeat { problem, ..heartbeat.clone() }).ok();
                    return None;
                }
            }
        }
        self.pipeline.heartbeat(&self.handler, &with_fault(self)).ok();
        None
    }

    pub(super) fn note_run(&mut self, manifests: &[Manifest]) {
        self.report_fault = None;
        self.unconfirmed.extend_from_slice(manifests);
        self.unconfirmed.drain(..self.unconfirmed.len().saturating_sub(MOST_UNCONFIRMED));
    }

    /// Sends the manifests of finished runs once more. The control plane passes over those that it has.
    pub(super) fn confirm_runs(&mut self) {
        let Some((collector, _)) = &self.collector else { return };
        let mut refusal = None;
        while let Some(manifest) = self.unconfirmed.first() {
            let fault = |error| Some(format!("the run {} could not be reported: {error}", manifest.run_id));
            match collector.report(manifest) {
                Ok(()) => {}
                Err(error @ ControlError::Refused { status: 400 | 409 | 413 | 422, .. }) => {
                    refusal = fault(error)
                }
                Err(error) => {
                    self.report_fault = fault(error);
                    return;
                }
            }
            self.unconfirmed.remove(0);
            self.report_fault.clone_from(&refusal);
        }
    }

    /// Says whether there is no need to try again.
    pub(super) fn end_request(&self, id: &str, end: &RequestEnd) -> bool {
        let Some((collector, _)) = &self.collector else { return false };
        match collector.end_request(&self.handler, id, end) {
            Ok(()) => true,
            Err(ControlError::Down(_) | ControlError::Refused { status: 401 | 403, .. }) => false,
            Err(refusal) => {
                tracing::warn!(request = id, "a request's result was dropped: {refusal}");
                true
            }
        }
    }
}
