//! A stack without Terraform: its table, bucket and secrets in moto, and its functions in this process.

use std::sync::{Arc, Once};
use std::time::Duration;

use duebridge_clock::ManualClock;
use duebridge_control_api::Mapping;
use duebridge_engine::store::Archive;
use duebridge_sandbox::{Effect, Fault, Sandbox, Server, Utility};
use serde_json::{Value, json};

use crate::lambda::function::{Function, Settings};
use crate::lambda::handle;
use crate::tests::moto;
use crate::wire::{Command, Refusal};
use crate::{DynamoStore, S3Archive};

const SHARDS: u8 = 3;

pub struct Stack {
    /// Of its table and its bucket.
    pub name: String,
}

impl Stack {
    pub fn empty() -> Self {
        let name = format!("stack-{:016x}", fastrand::u64(..));
        moto::create_table(&name);
        moto::create_bucket(&name);
        Self { name }
    }

    /// With a desired state that points at a new sandbox.
    pub fn deploy(utility: Utility) -> (Self, Server) {
        static SECRETS: Once = Once::new();
        let (stack, sandbox) = (Self::empty(), Server::start(Sandbox::new(utility)).unwrap());
        // Every sandbox has the same.
        SECRETS.call_once(|| {
            for (name, value) in [("sap", sandbox.sap_secret()), ("loader", sandbox.loader_secret())] {
                let secret = json!({"Name": name, "SecretString": value.to_string()});
                moto::json_call("secretsmanager", "secretsmanager.CreateSecret", &secret);
            }
        });
        let mut desired = sandbox.collector_config();
        desired["retry"] = json!({"attempts": 1});
        stack.archive().put("config/desired-state.json", desired.to_string().as_bytes()).unwrap();
        (stack, sandbox)
    }

    pub fn store(&self, clock: Arc<ManualClock>) -> DynamoStore {
        crate::dynamo::open(moto::connect_with(clock), &self.name, SHARDS).unwrap()
    }

    pub fn archive(&self) -> S3Archive {
        S3Archive::new(moto::connect(), &self.name)
    }

    pub fn invoke(&self, function: &str, event: &Value) -> Value {
        let settings = Settings {
            step: (function != "operator").then(|| serde_json::from_value(function.into()).unwrap()),
            step_time: Duration::from_secs(600),
            state_machine: "arn:aws:states:eu-central-1:111122223333:stateMachine:stack".into(),
            table: self.name.clone(),
            shards: SHARDS,
            bucket: self.name.clone(),
            allowed_requests: Vec::new(),
        };
        let same = Self { name: self.name.clone() };
        let check_stage = move |stage, mapping: &Mapping| {
            let event = json!({"operator": {"version": 1, "command": Command::CheckStage(mapping.clone())}});
            let answer = same.invoke(json!(stage).as_str().unwrap(), &event);
            serde_json::from_value::<Result<_, Refusal>>(answer).unwrap().map_err(Into::into)
        };
        let timeout = jiff::Timestamp::now() + Duration::from_secs(900);
        handle(&Function::new(moto::connect(), settings, Box::new(check_stage)), event.clone(), timeout)
            .unwrap()
    }

    /// Plays the loop of `run.tf` from an event on, and gives the last step's answer.
    pub fn run(&self, event: &Value) -> Value {
        self.run_until(event, || false)
    }

    pub fn run_until(&self, event: &Value, stop: impl Fn() -> bool) -> Value {
        let mut run = event.get("step").cloned().unwrap_or_else(|| self.invoke("report", event));
        while let next @ ("collect" | "transform" | "deliver" | "report") = run["next"].as_str().unwrap()
            && !stop()
        {
            run = self.invoke(next, &json!({"step": run}));
        }
        run
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn check_makes_no_more_attempts_than_the_desired_state_allows() {
    let (stack, sandbox) = Stack::deploy(Utility::empty(jiff::civil::date(2026, 3, 2)));
    sandbox.lock().faults.add(Fault::loader(Effect::Status(503)).on("debtors"));
    let check = json!({"operator": {"version": 1, "command": {"perform": {"command": "check"}}}});
    assert_eq!(stack.invoke("operator", &check)["Ok"]["check"]["ok"], false);
    assert_eq!(sandbox.lock().faults.fired()["status"], 1);
}
