//! What is to go wrong in one run.

use std::collections::BTreeMap;

use duebridge_sandbox::Effect;
use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    /// Any call of the store but `write`.
    Store,
    /// A write of one record, which mostly just moves the run on.
    Checkpoint,
    /// A write of several records.
    Write,
    Archive,
    Sap,
    Loader,
    Control,
}

/// How far a call has got when the failure strikes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Before,
    /// Only a write to a store that is not atomic has a middle; for any other call this is `After`.
    Midway,
    After,
}

#[derive(Debug, Clone)]
pub enum Failure {
    /// This call and all later ones of the process fail.
    Death,
    /// This call fails.
    Error,
    /// The process hangs until its lease has expired and another run has come and gone.
    Stall,
    /// A step hangs until the state machine has made it again and perhaps gone further, and then works on.
    Overdue,
    /// An attempt at some step, which the state machine gave up long ago, starts only now.
    LateAttempt,
    ClockBack,
    SapChanges,
    Pause,
    /// The sandbox answers so, to so many requests in a row.
    Answer(Effect, u32),
}

/// Failures by the port and the number of the call that they meet, counted over all steps of the run.
#[derive(Debug, Clone, Default)]
pub struct Script(pub BTreeMap<(Port, u32), (Failure, Moment)>);

impl Script {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut script = Self::default();
        for _ in 0..rng.choice([1, 1, 2, 2, 3, 5]).unwrap() {
            let own = [
                Port::Write,
                Port::Write,
                Port::Write,
                Port::Write,
                Port::Checkpoint,
                Port::Store,
                Port::Archive,
            ];
            let any =
                rng.choice([&own[..], &[Port::Sap, Port::Loader, Port::Loader, Port::Control]].concat());
            let (port, failure) = match rng.u8(..20) {
                0..5 => (any, Failure::Death),
                5..8 => (any, Failure::Error),
                8..10 => (any, Failure::Stall),
                10 => (any, Failure::ClockBack),
                11 => (any, Failure::Pause),
                12..14 => (Some(Port::Sap), Failure::Answer(sap_fault(rng), rng.u32(1..=2))),
                _ => (
                    Some(Port::Loader),
                    Failure::Answer(loader_fault(rng), rng.choice([1, 2, 2, 5]).unwrap()),
                ),
            };
            script.add(port.unwrap(), failure, rng);
        }
        for _ in 0..rng.choice([0, 1, 3]).unwrap() {
            script.add(Port::Sap, Failure::SapChanges, rng);
        }
        for _ in 0..rng.choice([0, 1, 3]).unwrap() {
            let ports = [Port::Store, Port::Checkpoint, Port::Write, Port::Archive, Port::Sap, Port::Loader];
            let failure = if rng.u8(..4) == 0 { Failure::LateAttempt } else { Failure::Overdue };
            script.add(rng.choice(ports).unwrap(), failure, rng);
        }
        script
    }

    fn add(&mut self, port: Port, failure: Failure, rng: &mut Rng) {
        // About as many calls as a short run makes; now and then, as a long one does.
        let calls = match port {
            Port::Store => 200,
            Port::Checkpoint => 50,
            Port::Write | Port::Archive => 20,
            Port::Sap | Port::Control => 12,
            Port::Loader => 7,
        };
        let calls = calls * rng.choice([1, 1, 1, 3]).unwrap();
        let moment = rng.choice([Moment::Before, Moment::Midway, Moment::Midway, Moment::After]).unwrap();
        self.0.insert((port, rng.u32(..calls)), (failure, moment));
    }

    /// For a run that overtakes a stalled one. No lease can call back a request that is on its way, so the
    /// promise is only for a batch that the Loader then takes under its own key (docs/guarantees.md).
    pub fn for_overtaking(mut self) -> Self {
        self.0.retain(|(port, _), (failure, _)| match failure {
            Failure::Stall | Failure::Pause => false,
            Failure::Answer(..) => *port != Port::Loader,
            _ => true,
        });
        self
    }
}

fn sap_fault(rng: &mut Rng) -> Effect {
    use Effect::*;
    let statuses =
        [Status(401), Status(500), Status(503), RetryAfter(7), SpikeArrest(500), EchoCredentials(400)];
    let others = [NoAnswer, CutBody, HalfBody, LogonPage, TooBigBody, GatewayTimeout];
    rng.choice([statuses, others].concat()).unwrap()
}

fn loader_fault(rng: &mut Rng) -> Effect {
    use Effect::*;
    let before =
        [400, 401, 403, 409, 413, 500, 500, 503].map(Status).into_iter().chain([NoAnswer, RetryAfter(7)]);
    let after = [StatusAfter(500), StatusAfter(500), StatusAfter(504), NoAnswerAfter, CutBody, HalfBody];
    let unclear = [Miscount, Miscount, LogonPage, Queued, MultiStatus, ForeignIds];
    rng.choice(
        before.chain(after).chain(unclear).chain([Job(1), Job(3), Job(3), RejectAll]).collect::<Vec<_>>(),
    )
    .unwrap()
}
