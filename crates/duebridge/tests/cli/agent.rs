//! The agent, run from the control plane alone.

use std::process::{Child, Stdio};

use duebridge_config::Status;
use duebridge_control::{Actor, AgentStatus, ControlPlane, NewToken, Role, RolloutAction, RolloutStep};
use duebridge_control_api::Order;
use duebridge_sandbox::{Changes, Effect, Fault};
use serde_json::{Value, json};

use crate::site::{Site, status, terminate, wait_until};

struct Customer {
    site: Site,
    plane: ControlPlane,
    token: String,
    agent: Option<Child>,
}

impl Customer {
    /// With a schedule that is sure not to fire while the test runs.
    fn new(items: usize) -> Self {
        let mut site = Site::new(items);
        let hour = (jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).hour() + 12) % 24;
        site.config["schedule"] = json!({"cron": format!("0 {hour} * * *"), "time_zone": "UTC"});
        let (plane, token) = site.describe();
        Self { site, plane, token, agent: None }
    }

    fn start(&mut self, flags: &str) {
        self.stop();
        let words =
            format!("agent --control-plane {} --handler sandbox --poll-seconds 1{flags}", self.plane.url());
        let mut command = self.site.command(&words);
        self.agent =
            Some(command.env("DUEBRIDGE_PIPELINE_TOKEN", &self.token).stderr(Stdio::null()).spawn().unwrap());
        wait_until(|| self.heard().is_some());
    }

    fn stop(&mut self) {
        if let Some(mut agent) = self.agent.take() {
            terminate(&agent);
            assert!(agent.wait().unwrap().success() || std::thread::panicking());
        }
    }

    fn heard(&self) -> Option<AgentStatus> {
        self.plane.app().requests.agent(&Actor::operator(), "sandbox").unwrap()
    }

    fn findings(&self) -> String {
        json!(self.plane.app().handlers.get(&Actor::operator(), "sandbox").unwrap().findings).to_string()
    }

    /// Gives the result.
    #[track_caller]
    fn ask(&self, order: Value, expected: &str) -> Value {
        let (requests, employee) = (&self.plane.app().requests, Actor::operator());
        let id = requests.ask(&employee, "sandbox", Order::from_json(order).unwrap()).unwrap().id;
        let request = || requests.get(&employee, "sandbox", &id).unwrap();
        wait_until(|| !request().status.is_open());
        assert_eq!(request().status.as_str(), expected, "{:?}", request().result);
        json!(request().result)
    }

    fn change(&self, change: impl FnOnce(&mut Value)) {
        let (app, operator) = (self.plane.app(), Actor::operator());
        let mut record = json!(app.handlers.get(&operator, "sandbox").unwrap().record);
        change(&mut record);
        let employee = app.tokens.issue(&operator, NewToken::new(Role::Employee, None)).unwrap().secret;
        let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let put = client.put(format!("{}/api/data-handlers/sandbox", self.plane.url()));
        put.header("authorization", format!("Bearer {employee}")).send(record.to_string()).unwrap();
    }

    fn owe_a_run(&self) {
        std::fs::create_dir_all(self.site.path("data")).unwrap();
        let memory = r#"{"format": 1, "followed_until": "2020-01-01T00:00:00Z"}"#;
        std::fs::write(self.site.path("data/agent.json"), memory).unwrap();
    }
}

impl Drop for Customer {
    fn drop(&mut self) {
        self.stop();
    }
}

#[test]
fn the_six_harmless_requests_are_carried_out_and_no_result_holds_a_row() {
    let mut customer = Customer::new(60);
    customer.start("");
    let loader = |object| customer.site.sandbox.lock().loader.rows(object);
    let mut results = vec![customer.ask(json!({"kind": "check"}), "done")];
    assert!(results[0]["checks"].as_array().unwrap().len() > 5);
    let preview = customer.ask(json!({"kind": "preview"}), "done");
    assert!(loader("debtors").is_empty());
    let run = customer.ask(json!({"kind": "run"}), "done");
    customer.site.assert_in_step();
    assert_eq!(preview["objects"][0]["new"], loader("debtors").len());
    assert_eq!(preview["totals"][0]["after"], run["totals"][0]["loader"]);

    customer.site.sandbox.lock().utility.work(20, Changes::Visible);
    let debtor = loader("debtors").into_keys().next().unwrap();
    results.push(customer.ask(json!({"kind": "refresh", "debtor": debtor}), "done"));
    customer.ask(json!({"kind": "refresh", "debtor": "999999999"}), "failed");
    results.push(customer.ask(json!({"kind": "reconcile"}), "done"));
    customer.site.assert_in_step();
    let resent = customer.ask(json!({"kind": "resend", "object": "payments"}), "done");
    assert_eq!(resent["objects"][3]["stored"], loader("payments").len());

    for order in [
        json!({"kind": "erase", "debtor": debtor}),
        json!({"kind": "allow_mass_removal"}),
        json!({"kind": "confirm_move"}),
    ] {
        assert!(customer.ask(order, "declined")["message"].as_str().unwrap().contains("--allow-requests"));
    }
    let told = json!([preview, run, resent, results]).to_string();
    let debtors = loader("debtors");
    let texts = debtors.values().flat_map(|row| json!(row).as_object().unwrap().clone());
    let details: Vec<String> = texts
        .filter(|(field, _)| field.contains("name"))
        .filter_map(|(_, text)| text.as_str().map(String::from))
        .collect();
    assert!(!details.is_empty() && details.iter().all(|detail| !told.contains(detail)), "{told}");
}

#[test]
fn an_allowed_erasure_shows_what_is_open_and_works_in_a_pause_and_a_move_is_confirmed() {
    let mut customer = Customer::new(60);
    customer.start(" --allow-requests erase,confirm_move");
    customer.ask(json!({"kind": "run"}), "done");
    let app = customer.plane.app();
    app.lifecycle.set_status(&Actor::operator(), "sandbox", Status::Paused).unwrap();
    customer.ask(json!({"kind": "run"}), "declined");

    let items = customer.site.sandbox.lock().loader.rows("open_items");
    let open: Vec<_> = items.values().filter(|item| item["status"] == "open").collect();
    let debtor = open[0]["debtor_id"].as_str().unwrap();
    let is_there = || customer.site.sandbox.lock().loader.rows("debtors").contains_key(debtor);
    let seen = customer.ask(json!({"kind": "erase", "debtor": debtor, "dry_run": true}), "done");
    assert_eq!(
        seen["totals"][0]["loader"]["count"],
        open.iter().filter(|item| item["debtor_id"] == debtor).count()
    );
    assert!(is_there());
    let erased = customer.ask(json!({"kind": "erase", "debtor": debtor}), "done");
    assert_eq!(
        (&erased["totals"], &erased["objects"][2]["deleted"]),
        (&seen["totals"], &seen["objects"][2]["marked"])
    );
    assert!(!is_there());

    app.lifecycle.set_status(&Actor::operator(), "sandbox", Status::Active).unwrap();
    customer.change(|record| {
        let url = &mut record["delivery"]["url"];
        *url = url.as_str().unwrap().replace("127.0.0.1", "localhost").into();
    });
    customer.ask(json!({"kind": "run"}), "failed");
    assert!(customer.findings().contains("`--moved "));
    customer.ask(json!({"kind": "confirm_move", "moved": "keep"}), "done");
    assert_eq!(status(&customer.plane), Status::Active);
}

#[test]
fn a_held_mass_removal_goes_out_once_it_is_allowed() {
    let mut customer = Customer::new(100);
    customer.start(" --allow-requests allow_mass_removal");
    customer.ask(json!({"kind": "run"}), "done");
    customer.site.sandbox.lock().utility.hide_company_code("1000");
    let items = || customer.site.sandbox.lock().loader.count("open_items");
    let before = items();
    customer.ask(json!({"kind": "reconcile"}), "done");
    assert!(customer.findings().contains("mass_removal_held") && items() == before);
    customer.ask(json!({"kind": "allow_mass_removal", "at_most": {"open_items": 1}}), "failed");
    assert!(customer.findings().contains("mass_removal_held") && items() == before);
    customer.ask(json!({"kind": "allow_mass_removal"}), "done");
    assert!(!customer.findings().contains("mass_removal_held") && items() < before);
}

#[test]
fn a_staged_version_is_previewed_tried_and_taken_back_and_the_manifests_name_it() {
    let mut customer = Customer::new(30);
    customer.start("");
    customer.ask(json!({"kind": "run"}), "done");
    let (variants, employee) = (&customer.plane.app().variants, Actor::operator());
    let text = "extends = 's4-fica'\nrows.debtors.fields.language = \"'XX'\"";
    variants.stage(&employee, "s4-fica", text).unwrap();
    let debtors = || customer.site.sandbox.lock().loader.rows("debtors");
    let changed = || debtors().values().filter(|debtor| debtor["language"] == "XX").count();

    let preview = customer.ask(json!({"kind": "preview", "variant_version": 2}), "done");
    assert_eq!(
        (&preview["variant_version"], &preview["objects"][0]["changed"]),
        (&json!(2), &json!(debtors().len()))
    );
    assert_eq!(changed(), 0);
    for (action, version, count) in
        [(RolloutAction::Give, 2, debtors().len()), (RolloutAction::TakeBack, 1, 0)]
    {
        let step = RolloutStep { action, version: 2, handler: Some("sandbox".into()) };
        variants.roll_out(&employee, "s4-fica", &step).unwrap();
        customer.ask(json!({"kind": "run"}), "done");
        let manifest = crate::reporting::reported(&customer.plane).remove(0);
        assert_eq!((changed(), &manifest["variant_version"]), (count, &json!(version)));
        assert_eq!(manifest["collector_version"], env!("CARGO_PKG_VERSION"));
    }

    // On the command line, a preview takes what it is given although the handler has a control plane.
    std::fs::write(customer.site.path("ours.toml"), text).unwrap();
    for (variant, flags, said) in [
        ("s4-fica", "", "version 1 of `s4-fica`"),
        ("s4-fica", " --variant-version 2", "version 2 of `s4-fica`"),
        ("ours.toml", "", "`ours.toml` on this machine"),
        ("theirs", "", "the data handler's is `s4-fica`"),
    ] {
        customer.site.config["variant"] = variant.into();
        let output = customer.site.command(&format!("preview --config config.json{flags}")).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains(said), "{text}");
        assert_eq!(text.contains("\"XX\""), variant == "ours.toml" || !flags.is_empty(), "{text}");
    }

    // That holds for the default variant too, if the config states it.
    variants.put(&employee, "ours", text).unwrap();
    customer.change(|record| record["variant"] = "ours".into());
    customer.site.config["variant"] = "s4-fica".into();
    let mut preview = customer.site.command("preview --config config.json");
    assert_eq!(preview.output().unwrap().status.code(), Some(2));
    customer.site.config.as_object_mut().unwrap().remove("variant");
    let output = customer.site.command("preview --config config.json").output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("version 1 of `ours`"));
}

#[test]
fn requests_that_wait_are_taken_one_after_another_without_a_rest() {
    let mut customer = Customer::new(10);
    customer.start("");
    customer.stop();
    let ask = |kind| {
        let order = Order::from_json(json!({"kind": kind})).unwrap();
        customer.plane.app().requests.ask(&Actor::operator(), "sandbox", order).unwrap().id
    };
    let [_, last] = ["check", "run"].map(ask);
    let words =
        format!("agent --control-plane {} --handler sandbox --poll-seconds 600", customer.plane.url());
    let mut command = customer.site.command(&words);
    command.env("DUEBRIDGE_PIPELINE_TOKEN", &customer.token).env("DUEBRIDGE_ALLOW_REQUESTS", "");
    customer.agent = Some(command.spawn().unwrap());
    let requests = &customer.plane.app().requests;
    wait_until(|| requests.get(&Actor::operator(), "sandbox", &last).unwrap().status.as_str() == "done");
}

#[test]
fn a_wrong_or_revoked_token_is_a_finding_and_a_new_one_needs_no_restart() {
    let mut customer = Customer::new(10);
    let secret = customer.site.path("secrets/control-plane");
    let good = std::fs::read_to_string(&secret).unwrap();
    std::fs::write(&secret, r#"{"token": "not-a-token-of-this-server"}"#).unwrap();
    customer.start("");
    assert!(customer.findings().contains("agent_trouble") && status(&customer.plane) == Status::Provisioning);
    std::fs::write(&secret, &good).unwrap();
    wait_until(|| status(&customer.plane) == Status::Active && customer.findings() == "[]");

    let tokens = &customer.plane.app().tokens;
    let old: Value = good.parse().unwrap();
    tokens.revoke(&Actor::operator(), old["token"].as_str().unwrap()).unwrap();
    wait_until(|| customer.findings().contains("the collector's token does not work"));
    let new = tokens.issue(&Actor::operator(), NewToken::new(Role::Collector, Some("sandbox"))).unwrap();
    std::fs::write(&secret, json!({"token": new.secret}).to_string()).unwrap();
    wait_until(|| customer.findings() == "[]");
    tokens.revoke(&Actor::operator(), &customer.token).unwrap();
    wait_until(|| customer.findings().contains("the pipeline's token does not work"));
}

#[test]
fn a_failed_run_is_tried_again_unless_sap_has_refused_the_logon() {
    for (fault, is_retried) in
        [(Fault::loader(Effect::Status(503)), true), (Fault::sap(Effect::Status(401)), false)]
    {
        let mut customer = Customer::new(10);
        customer.site.sandbox.lock().faults.add(fault);
        customer.owe_a_run();
        customer.start("");
        let memory = || std::fs::read_to_string(customer.site.path("data/agent.json")).unwrap();
        wait_until(|| !memory().contains("2020-01-01"));
        assert_eq!(status(&customer.plane), Status::Error);
        let mut memory: Value = memory().parse().unwrap();
        assert_eq!(memory["retry_at"].is_string(), is_retried);
        if is_retried {
            wait_until(|| customer.heard().unwrap().heartbeat.retry_at.is_some());
            customer.stop();
            customer.site.sandbox.lock().faults.clear();
            memory["retry_at"] = "2021-01-01T00:00:00Z".into();
            std::fs::write(customer.site.path("data/agent.json"), memory.to_string()).unwrap();
            customer.start("");
            wait_until(|| status(&customer.plane) == Status::Active);
        }
    }
}

#[test]
fn the_agent_outlives_a_proxy_s_answers_and_reports_the_run_that_it_made_meanwhile() {
    use std::io::{Read, Write};
    let mut customer = Customer::new(10);
    customer.start("");
    customer.ask(json!({"kind": "run"}), "done");
    customer.stop();

    // The control plane goes away, and a proxy answers in its place.
    let address = customer.plane.url().replace("http://", "");
    let mut spare = Site::new(1);
    drop(std::mem::replace(&mut customer.plane, spare.describe().0));
    let proxy = std::net::TcpListener::bind(&address).unwrap();
    customer.owe_a_run();
    let words = format!("agent --control-plane http://{address} --handler sandbox --poll-seconds 1");
    let mut command = customer.site.command(&words);
    customer.agent =
        Some(command.env("DUEBRIDGE_PIPELINE_TOKEN", &customer.token).stderr(Stdio::null()).spawn().unwrap());
    for (call, status) in [404, 401, 403, 302, 400, 502].into_iter().cycle().enumerate() {
        let (mut stream, _) = proxy.accept().unwrap();
        let _request = stream.read(&mut [0; 65536]);
        write!(stream, "HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: 6\r\n\r\n<html>").ok();
        if call > 12
            && !std::fs::read_to_string(customer.site.path("data/agent.json")).unwrap().contains("2020")
        {
            break;
        }
    }
    drop(proxy);
    customer.plane = customer.site.control_plane(&address);
    wait_until(|| crate::reporting::reported(&customer.plane).len() == 10);
    assert!(
        crate::reporting::reported(&customer.plane).iter().all(|manifest| manifest["status"] == "delivered")
    );
}

#[test]
fn a_requested_run_that_is_killed_is_a_finding_and_is_made_up_for() {
    let mut customer = Customer::new(10);
    customer.start("");
    customer.site.sandbox.lock().faults.add(Fault::loader(Effect::Latency(2000)));
    let run = Order::from_json(json!({"kind": "run"})).unwrap();
    customer.plane.app().requests.ask(&Actor::operator(), "sandbox", run).unwrap();
    wait_until(|| !crate::reporting::reported(&customer.plane).is_empty());
    let mut agent = customer.agent.take().unwrap();
    agent.kill().and_then(|()| agent.wait()).unwrap();
    customer.start("");
    // The finding lasts only until the next run has taken over.
    let is_taken_over =
        || json!(crate::reporting::reported(&customer.plane)).to_string().contains("the run was killed");
    wait_until(|| customer.findings().contains("killed in the middle of a run") || is_taken_over());
    customer.site.sandbox.lock().faults.clear();
    customer.stop();

    // Another site has no lease to wait for.
    let mut customer = Customer::new(10);
    std::fs::create_dir_all(customer.site.path("data")).unwrap();
    std::fs::write(customer.site.path("data/agent.json"), r#"{"format": 1, "in_run": true}"#).unwrap();
    customer.start("");
    wait_until(|| crate::reporting::reported(&customer.plane).len() == 5 && customer.findings() == "[]");
}

#[test]
fn a_preview_whose_company_codes_are_names_reports_none() {
    let mut customer = Customer::new(10);
    customer.start("");
    let text = "extends = 's4-fica'\nrows.open_items.fields.company_code = \"'Erika Mustermann'\"";
    customer.plane.app().variants.stage(&Actor::operator(), "s4-fica", text).unwrap();
    let told = customer.ask(json!({"kind": "preview", "variant_version": 2}), "done").to_string();
    assert!(told.contains("(withheld)") && !told.contains("Erika"), "{told}");
}
