//! Tests that need the crate's private items. `src/lib.rs` includes them in its test build.

mod calls;
mod cost;
mod cron;
mod dynamo;
mod fake_dynamo;
mod fake_stack;
mod moto;

use std::sync::Arc;

use duebridge_clock::ManualClock;
use duebridge_http_client::{Request, Response, Transport, TransportError};

use crate::Aws;

fn clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::new("2026-12-25T06:00:00Z".parse().unwrap()))
}

fn reply(status: u16, body: impl ToString) -> Response {
    Response::new(status, Vec::new(), body.to_string().into_bytes())
}

/// AWS at its real addresses, played by a function.
fn aws_that(
    answers: impl Fn(&Request<'_>) -> Result<Response, TransportError> + Send + Sync + 'static,
) -> Aws {
    struct Answers<F>(F);
    impl<F: Fn(&Request<'_>) -> Result<Response, TransportError> + Send + Sync> Transport for Answers<F> {
        fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
            self.0(request)
        }
    }
    Aws::stand_in(Arc::new(Answers(answers)), clock(), None)
}
