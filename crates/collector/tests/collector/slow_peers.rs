//! A run whose steps are killed after 15 minutes, against a SAP and a Loader that take their time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use duebridge_clock::{Clock, LimitedClock};
use duebridge_collector::{Flags, Host, Next, RunError};
use duebridge_http_client::{Limits, Request, Response, Transport, TransportError};
use duebridge_sandbox::{Changes, Sandbox};
use duebridge_secrets::{LoaderSecret, SapSecret};
use duebridge_source_odata::Client;
use duebridge_targets::ApiTarget;

use crate::world::{ORIGIN, World};

const STEP: Duration = Duration::from_secs(240);
const LIMIT: Duration = Duration::from_secs(780);

/// How many seconds a request takes.
type Seconds = Arc<dyn Fn(&Request<'_>) -> u64 + Send + Sync>;

struct Slow {
    wire: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
    seconds: Seconds,
}

impl Transport for Slow {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let time = Duration::from_secs((self.seconds)(request));
        let limit = Limits::DATA.call.min(self.clock.time_left().unwrap());
        self.clock.sleep(time.min(limit));
        if time > limit {
            Err(TransportError::TimedOut("no whole reply".into()))
        } else {
            self.wire.call(request)
        }
    }
}

/// Each step has clients of its own, as each Lambda has. Gives the time of the longest step.
fn run(
    world: &World,
    seconds: impl Fn(&Request<'_>) -> u64 + Send + Sync + 'static,
) -> Result<Duration, RunError> {
    let (request, seconds) = (world.request(Flags::default()), Arc::new(seconds));
    let (config, mut next, mut longest) = (&world.config, Next::Report, Duration::ZERO);
    for _ in 0..2000 {
        let start = world.clock.now();
        let clock: Arc<dyn Clock> = Arc::new(LimitedClock { clock: world.clock.clone(), end: start + LIMIT });
        let wire = Arc::new(Slow { wire: world.wire(), clock: clock.clone(), seconds: seconds.clone() });
        let sap = SapSecret::parse("sap", &world.sandbox().sap_secret(ORIGIN).to_string()).unwrap();
        let sap = Client::new(&config.sap, &config.retry, sap, wire.clone(), clock.clone()).unwrap();
        let loader = LoaderSecret::parse("loader", &Sandbox::loader_secret().to_string()).unwrap();
        let loader = ApiTarget::new(&config.delivery, &config.retry, loader, wire, clock.clone()).unwrap();
        let host = Host {
            only: Some(next),
            overlap: None,
            heartbeat: false,
            sap: (next == Next::Collect).then(|| Arc::new(sap)),
            loader: (next == Next::Deliver).then(|| Arc::new(loader) as _),
            clock,
            ..world.host()
        };
        next = duebridge_collector::step(&host, &request, Some(start + STEP))?;
        longest = longest.max(world.clock.now().duration_since(start).unsigned_abs());
        if next == Next::Done {
            return Ok(longest);
        }
    }
    panic!("the run does not end");
}

fn world() -> World {
    let mut world = World::seeded(1, 200);
    (world.config.retry.attempts, world.config.sap.page_size) = (6, 1600);
    world
}

/// The page size of a request for document items.
fn items_asked(request: &Request<'_>) -> Option<u64> {
    let prefer = request.headers.iter().find(|(name, _)| *name == "Prefer")?.1;
    prefer.strip_prefix("odata.maxpagesize=")?.parse().ok().filter(|_| request.url.contains("/BPItem?"))
}

#[test]
fn a_page_is_halved_across_steps_until_sap_can_give_it_and_stays_so() {
    let (world, sizes) = (world(), Arc::new(Mutex::new(Vec::new())));
    let asked = sizes.clone();
    let seconds = move |request: &Request<'_>| {
        asked.lock().unwrap().extend(items_asked(request));
        if items_asked(request) > Some(50) { 999 } else { 100 * u64::from(items_asked(request).is_some()) }
    };
    run(&world, seconds).unwrap();
    world.assert_in_step();
    let sizes = sizes.lock().unwrap();
    assert_eq!(sizes[..6], [1600, 800, 400, 200, 100, 50]);
    assert!(sizes.len() > 8 && sizes[6..].iter().all(|&size| size <= 50), "{sizes:?}");
}

#[test]
fn a_sap_that_never_answers_fails_the_run_with_its_error() {
    let error = run(&world(), |request| if items_asked(request).is_some() { 999 } else { 0 }).unwrap_err();
    assert!(error.to_string().contains("attempts, no whole reply"), "{error}");
}

#[test]
fn a_slow_read_by_key_is_saved_when_the_step_is_over() {
    let mut world = world();
    world.config.reconcile_every_days = 0;
    world.run();
    (0..10).for_each(|_| world.advance(Changes::Visible));
    world.sandbox().sap.options.page_cap = 15;
    let by_key = Arc::new(Mutex::new(0));
    let count = by_key.clone();
    let seconds = move |request: &Request<'_>| {
        let is_by_key =
            items_asked(request).is_some() && request.url.matches("CADocumentNumber%20eq").count() > 1;
        *count.lock().unwrap() += u32::from(is_by_key);
        if is_by_key { 100 } else { 0 }
    };
    assert!(run(&world, seconds).unwrap() < LIMIT);
    let requests = *by_key.lock().unwrap();
    assert!(requests > 9, "{requests} requests would fit into one Lambda");
    world.assert_in_step();
}

#[test]
fn a_loader_that_never_answers_fails_the_run_before_the_step_is_killed() {
    let error = run(&world(), |request| if request.url.contains("/loader/") { 999 } else { 0 }).unwrap_err();
    assert!(error.to_string().contains("4 attempts"), "{error}");
}
