//! `run` and `agent` with a control plane.

use duebridge_config::Status;
use duebridge_control::{Actor, ControlPlane};
use duebridge_control_api::RunStatus;
use duebridge_sandbox::{Effect, Fault};
use serde_json::json;

use crate::site::{Site, ended, status, terminate, wait_until};

pub fn reported(plane: &ControlPlane) -> Vec<serde_json::Value> {
    let token = duebridge_control::NewToken::new(duebridge_control::Role::Viewer, None);
    let token = plane.app().tokens.issue(&Actor::operator(), token).unwrap().secret;
    let request = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent()
        .get(format!("{}/api/data-handlers/sandbox/runs", plane.url()));
    let body = request
        .header("authorization", format!("Bearer {token}"))
        .call()
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    serde_json::from_str::<serde_json::Value>(&body).unwrap()["items"].as_array().unwrap().clone()
}

fn set_status(plane: &ControlPlane, status: Status) {
    plane.app().lifecycle.set_status(&Actor::operator(), "sandbox", status).unwrap();
}

/// As a pipeline does it.
fn activate(plane: &ControlPlane, token: &str) {
    let pipeline = plane.app().tokens.authenticate(token).unwrap();
    plane.app().lifecycle.desired_state(&pipeline, "sandbox", &plane.url()).unwrap();
    plane.app().lifecycle.set_status(&pipeline, "sandbox", Status::Active).unwrap();
}

#[test]
fn runs_go_on_through_an_outage_with_the_last_mapping_and_their_manifests_arrive_afterwards() {
    let mut site = Site::new(50);
    let (plane, token) = site.describe();
    activate(&plane, &token);
    plane
        .app()
        .variants
        .put(&Actor::operator(), "s4-fica", "extends = 's4-fica'\nrows.debtors.fields.language = \"'XX'\"")
        .unwrap();
    assert_eq!(site.run().code, Some(0));
    let address = plane.url().replace("http://", "");
    drop(plane);

    let run = site.run();
    assert!(run.code == Some(0) && run.stderr.contains("mapping last fetched"), "{run:?}");
    assert!(site.sandbox.lock().loader.rows("debtors").values().all(|debtor| debtor["language"] == "XX"));

    let plane = site.control_plane(&address);
    site.run();
    let manifests = reported(&plane);
    assert!(manifests.len() == 15 && manifests.iter().all(|manifest| manifest["status"] == "delivered"));
}

#[test]
fn a_refused_token_is_a_failure_and_not_an_outage() {
    let mut site = Site::new(10);
    let (_plane, _) = site.describe();
    site.run();
    std::fs::write(site.path("secrets/control-plane"), r#"{"token": "not-a-token-of-this-server"}"#).unwrap();
    let requests = site.sandbox.lock().sap.requests().len();
    assert_eq!(site.run().code, Some(1));
    assert_eq!(site.sandbox.lock().sap.requests().len(), requests);
}

#[test]
fn a_pause_stops_a_long_run_and_outlasts_an_outage() {
    let mut site = Site::new(400);
    site.config["sap"]["page_size"] = 5.into();
    let (plane, token) = site.describe();
    activate(&plane, &token);
    site.sandbox.lock().faults.add(Fault::sap(Effect::Latency(500)).on("BPItem"));
    let run = site.start_run();
    wait_until(|| {
        reported(&plane)
            .iter()
            .any(|m| m["object"] == "open_items" && m["status"] == "running" && m["received"] != 0)
    });
    set_status(&plane, Status::Paused);
    let run = ended(run);
    assert_eq!((run.code, run.manifests.len(), run.manifests[2].status), (Some(0), 3, RunStatus::Failed));
    assert_eq!(status(&plane), Status::Paused);

    drop(plane);
    let skipped = site.run();
    assert_eq!((skipped.code, skipped.manifests.len()), (Some(0), 0));
}

#[test]
fn an_agent_activates_its_handler_makes_one_run_of_missed_ticks_and_ends_on_sigterm() {
    let mut site = Site::new(50);
    // A schedule that is sure not to fire while the test runs.
    let hour = (jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).hour() + 12) % 24;
    site.config["schedule"] = json!({"cron": format!("0 {hour} * * *"), "time_zone": "UTC"});
    let (plane, token) = site.describe();
    let command = |token: &str| {
        let mut command = site
            .command(&format!("agent --control-plane {} --handler sandbox --poll-seconds 1", plane.url()));
        command.env("DUEBRIDGE_PIPELINE_TOKEN", token);
        command
    };
    let agent_until = |holds: &dyn Fn() -> bool| {
        let mut agent = command(&token).spawn().unwrap();
        wait_until(holds);
        terminate(&agent);
        assert_eq!(agent.wait().unwrap().code(), Some(0));
    };
    let memory = site.path("data/agent.json");
    let down_for_days =
        || std::fs::write(&memory, r#"{"format": 1, "followed_until": "2020-01-01T00:00:00Z"}"#).unwrap();
    let caught_up = || !std::fs::read_to_string(&memory).unwrap().contains("2020-01-01");

    assert_eq!(command("not-a-token-of-this-server").output().unwrap().status.code(), Some(2));
    agent_until(&|| status(&plane) == Status::Active && memory.exists());
    assert_eq!(reported(&plane).len(), 0);

    down_for_days();
    agent_until(&caught_up);
    assert_eq!(reported(&plane).len(), 5);
    site.assert_in_step();

    set_status(&plane, Status::Paused);
    down_for_days();
    agent_until(&caught_up);
    assert_eq!(reported(&plane).len(), 5);
    set_status(&plane, Status::Active);
    assert!(site.command("run --config data/desired-state.json").output().unwrap().status.success());
}
