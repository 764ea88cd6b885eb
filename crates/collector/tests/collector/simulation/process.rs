//! One run, as the processes that work on it and the failures that their calls meet.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_collector::{Ending, Flags, Host, Next, RunError, RunRequest};
use duebridge_control_api::ControlClient;
use duebridge_sandbox::{Effect, Sandbox};
use duebridge_secrets::{LoaderSecret, SapSecret, TokenSecret};
use duebridge_source_odata::Client;
use duebridge_targets::{ApiFormat, ApiTarget};
use duebridge_testkit::ManualThreads;
use jiff::SignedDuration;

use super::ports::{Blobs, Peer};
use super::script::{Failure, Moment, Port, Script};
use super::universe::{Universe, lock};
use crate::world::ORIGIN;

pub const LEASE: Duration = Duration::from_secs(60);
/// What each call of a port takes.
const CALL: Duration = Duration::from_millis(10);
const STEP_RETRIES: u32 = 2;
/// Far more than any run here needs, so one that makes them all is going round in circles.
const MAX_CALLS: u32 = 100_000;

/// The ports of a run. A process that dies is followed by the next, if its host retries steps.
pub struct Process {
    pub universe: Arc<Universe>,
    script: Mutex<Script>,
    calls: Mutex<BTreeMap<Port, u32>>,
    dead: AtomicBool,
    /// The page that is read ahead, and the batch that is on its way.
    threads: ManualThreads,
    /// A fault of the sandbox, and for how many more requests to that port.
    pub faults: Mutex<Vec<(Port, Effect, u32)>>,
    step: Mutex<Option<Step>>,
    /// Its step has been made again since it last took the lease.
    pub is_superseded: AtomicBool,
}

/// The step that a state machine has called.
#[derive(Clone)]
struct Step {
    request: RunRequest,
    stage: Next,
    /// The last answer of the attempts that were made while this one hung. Its own is then never heard.
    superseded_by: Option<Result<Next, RunError>>,
}

/// The call failed, or its caller is dead.
pub struct Failed;

impl Process {
    fn new(universe: &Arc<Universe>, script: Script) -> Arc<Self> {
        Arc::new(Self {
            universe: universe.clone(),
            script: script.into(),
            calls: Mutex::default(),
            dead: AtomicBool::new(false),
            threads: ManualThreads::default(),
            faults: Mutex::default(),
            step: Mutex::default(),
            is_superseded: AtomicBool::new(false),
        })
    }

    /// Makes one call under the script. `effect` is given a function to call if it has a middle, which says
    /// whether to go on.
    pub fn call<T>(
        &self,
        port: Port,
        effect: impl FnOnce(&mut dyn FnMut() -> bool) -> T,
    ) -> Result<T, Failed> {
        // Background work may happen between any two calls of the store.
        if port <= Port::Write && self.universe.one_in(3) {
            self.threads.delay(self.universe.rng().usize(..4));
            if self.threads.run_one() {
                self.universe.met("background_work_ran_early");
            }
        }
        if self.dead.load(Ordering::Relaxed) {
            return Err(Failed);
        }
        self.universe.time.advance(CALL);
        let number = *lock(&self.calls).entry(port).and_modify(|calls| *calls += 1).or_default();
        assert!(number < MAX_CALLS, "progress: a run made {number} calls of {port:?}");
        let mut due = lock(&self.script).0.remove(&(port, number));
        let mut sound = true;
        let mut reach = |now: Moment| {
            let is_due = |(failure, moment): &mut (Failure, Moment)| {
                *moment == now
                    || now == Moment::After
                    || matches!(failure, Failure::Answer(..) | Failure::SapChanges)
            };
            if let Some((failure, _)) = due.take_if(is_due) {
                self.universe.log(format!("{failure:?} {now:?} call {number} of {port:?}"));
                sound = self.suffer(failure, port, now);
            }
            sound
        };
        if !reach(Moment::Before) {
            return Err(Failed);
        }
        let result = effect(&mut || reach(Moment::Midway));
        if reach(Moment::After) { Ok(result) } else { Err(Failed) }
    }

    /// Says whether the call goes on.
    fn suffer(&self, failure: Failure, port: Port, moment: Moment) -> bool {
        let universe = &self.universe;
        let when = ["before", "in_mid_write", "after"][moment as usize];
        match failure {
            Failure::Death => {
                universe.met(&format!("death_{when}"));
                self.dead.store(true, Ordering::Relaxed);
                return false;
            }
            Failure::Error => {
                match port {
                    Port::Store | Port::Checkpoint | Port::Write => {
                        universe.met(&format!("store_error_{when}"))
                    }
                    Port::Archive => universe.met("archive_error"),
                    _ => universe.met("connection_lost"),
                }
                return false;
            }
            Failure::Stall => {
                universe.time.advance(LEASE * 2);
                universe.do_business(3);
                if run(universe, Script::draw(&mut universe.rng()).for_overtaking(), Flags::default())
                    .is_some()
                {
                    universe.met(match (port, moment) {
                        (_, Moment::Midway) => "lease_lost_in_mid_write",
                        (Port::Loader, _) => "lease_lost_while_sending",
                        _ => "lease_lost",
                    });
                }
                universe.log("the stalled process wakes".to_owned());
            }
            Failure::Overdue => self.retry_beside_this_step(moment),
            Failure::LateAttempt => {
                let step = lock(&self.step).clone();
                if let Some(step) = step {
                    universe.met("late_attempt");
                    let stages = [step.stage, Next::Collect, Next::Transform, Next::Deliver, Next::Report];
                    self.attempt_elsewhere(&step.request, universe.rng().choice(stages).unwrap()).ok();
                }
            }
            Failure::ClockBack => {
                universe.met("clock_back");
                *universe.skew() -=
                    SignedDuration::from_secs(universe.rng().choice([1, 90, 3600, 200_000]).unwrap());
            }
            Failure::SapChanges => {
                universe.met("sap_changed_between_pages");
                universe.do_business(universe.rng().usize(1..6));
            }
            Failure::Pause => universe.control().paused = true,
            Failure::Answer(effect, times) => lock(&self.faults).push((port, effect, times)),
        }
        true
    }

    fn retry_beside_this_step(&self, moment: Moment) {
        let Some(step) = lock(&self.step).clone() else { return };
        self.universe.met(if moment == Moment::Midway {
            "step_overdue_in_mid_write"
        } else {
            "step_overdue"
        });
        self.universe.do_business(3);
        let mut answer = step.superseded_by.clone().unwrap_or(Ok(step.stage));
        for _ in 0..self.universe.rng().choice([1, 1, 2, 4, 12, 1000]).unwrap() {
            let Some(stage) = answer.clone().ok().filter(|stage| *stage != Next::Done) else { break };
            answer = self.attempt_elsewhere(&step.request, stage);
            self.is_superseded.store(true, Ordering::Relaxed);
        }
        self.universe.log(format!("the overdue step wakes, after {answer:?}"));
        *lock(&self.step) = Some(Step { superseded_by: Some(answer), ..step });
    }

    /// One step of the same run, in another process that meets no failure.
    fn attempt_elsewhere(&self, request: &RunRequest, stage: Next) -> Result<Next, RunError> {
        let host = for_stage(&Process::new(&self.universe, Script::default()).host(), stage);
        let patience = CALL * self.universe.rng().choice([0, 40, 10_000]).unwrap();
        duebridge_collector::step(&host, request, Some(self.universe.now() + patience))
    }

    fn host(self: &Arc<Self>) -> Host {
        let (handler, clock) = (self.universe.handler().clone(), self.universe.clone());
        let config = handler.config();
        let peer = |port| Arc::new(Peer(self.clone(), port));
        let sap = SapSecret::parse("sap", &self.universe.sandbox().sap_secret(ORIGIN).to_string()).unwrap();
        let loader = LoaderSecret::parse("loader", &Sandbox::loader_secret().to_string()).unwrap();
        let mut host = Host::new(
            config.clone(),
            self.clone(),
            Arc::new(Blobs(self.clone(), |universe| &universe.raw)),
            Arc::new(Blobs(self.clone(), |universe| &universe.outbox)),
            Arc::new(ApiFormat::new(&config.delivery.api)),
            clock.clone(),
        );
        let sap = Client::new(&config.sap, &config.retry, sap, peer(Port::Sap), clock.clone());
        let loader =
            ApiTarget::new(&config.delivery, &config.retry, loader, peer(Port::Loader), clock.clone());
        host.sap = Some(Arc::new(sap.unwrap()));
        host.loader = Some(Arc::new(loader.unwrap()));
        host.control = config.control_plane_url.map(|url| {
            let token = TokenSecret::parse("control-plane", r#"{"token": "collector-token"}"#).unwrap();
            Arc::new(ControlClient::new(&url, token, peer(Port::Control), clock).unwrap())
        });
        if !handler.four_hosts {
            host.folder = Some(Arc::new(Blobs(self.clone(), |universe| &universe.folder)));
        }
        host.variant_file = Some(handler.variant());
        host.overlap = Some(Arc::new(self.threads.clone()));
        host.heartbeat = false;
        host.lease_ttl = LEASE;
        host.slice = self.universe.rng().choice([1, 2, 5, usize::MAX]).unwrap();
        host
    }

    /// As a state machine runs it: each step is a process for one stage and little time.
    fn in_steps(&self, whole: &Host, request: &RunRequest) -> Option<Ending> {
        let universe = &self.universe;
        let patience = CALL * universe.rng().choice([0, 40, 10_000, 10_000]).unwrap();
        let host = |stage| for_stage(whole, stage);
        let (mut next, mut retries) = (Next::Report, 0);
        while next != Next::Done {
            *lock(&self.step) = Some(Step { request: request.clone(), stage: next, superseded_by: None });
            let mut result = duebridge_collector::step(&host(next), request, Some(universe.now() + patience));
            if self.dead.swap(false, Ordering::Relaxed) {
                if universe.one_in(4) {
                    // The whole execution was aborted.
                    return None;
                }
                result = Err(RunError::Unavailable("the step was killed".to_owned()));
            }
            let superseded_by = lock(&self.step).take().and_then(|step| step.superseded_by);
            match superseded_by.unwrap_or(result) {
                Ok(step) => (next, retries) = (step, 0),
                Err(RunError::Unavailable(_)) if retries < STEP_RETRIES => {
                    universe.met("step_retried");
                    retries += 1;
                }
                Err(RunError::Busy) => return Some(Ending::Failed(RunError::Busy)),
                Err(error) => {
                    duebridge_collector::fail(&host(Next::Report), request, &error.to_string());
                    return Some(Ending::Failed(error));
                }
            }
        }
        let manifests = duebridge_collector::manifests(&*universe.store, &request.id).unwrap();
        let delivered = duebridge_collector::has_delivered(&*universe.store, &manifests).unwrap();
        Some(if delivered { Ending::Delivered } else { Ending::Paused })
    }
}

fn for_stage(whole: &Host, stage: Next) -> Host {
    let mut host = Host { only: Some(stage), ..whole.clone() };
    host.sap.take_if(|_| stage != Next::Collect);
    host.loader.take_if(|_| stage != Next::Deliver);
    host.control.take_if(|_| stage != Next::Report);
    host
}

/// One run, and the checks after it. `None` if it died.
pub fn run(universe: &Arc<Universe>, script: Script, flags: Flags) -> Option<Ending> {
    universe.journal().runs += 1;
    let request = RunRequest { id: format!("run-{}", universe.journal().runs), flags };
    universe.log(format!("{} begins at {} with {:?}", request.id, universe.now(), request.flags));
    universe.past().note_start(&request.id);
    let first_batch = universe.sandbox().loader.batches().len();
    let process = Process::new(universe, script);
    let (host, four_hosts) = (process.host(), universe.handler().four_hosts);
    let ending = match four_hosts {
        true => process.in_steps(&host, &request),
        false => Some(duebridge_collector::run(&host, &request).ending),
    };
    let ending = ending.filter(|_| !process.dead.load(Ordering::Relaxed));
    universe.log(format!("{} ends as {ending:?} after {:?}", request.id, lock(&process.calls)));
    match &ending {
        Some(Ending::Failed(RunError::Busy)) => universe.met("busy"),
        Some(Ending::Failed(error)) if error.to_string().contains("given up") => {
            universe.met("batch_given_up")
        }
        Some(Ending::Failed(error)) if error.to_string().contains("Loader takes no") => {
            universe.met("object_refused")
        }
        Some(Ending::Paused) => universe.met("paused"),
        _ => {}
    }
    universe.check_run(&request.id, ending.as_ref(), first_batch);
    ending
}
