//! What a release stored opens in this version, whole, and work goes on from it.

use std::path::Path;

use duebridge_control::Actor;
use duebridge_protocol::Status;
use duebridge_sandbox::{Effect, Fault, ItemId, Utility};
use serde_json::{Value, json};

use crate::hub::{self, ROWS, call, example};
use crate::released_surface::{self, folder_of, releases};
use crate::site::{Site, ended, status};

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in
        std::fs::read_dir(from).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "locks")
    {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A debtor with three invoices: one partly paid, one in a plan, and one that the Loader rejects.
fn utility() -> (Site, [ItemId; 3]) {
    let mut utility = Utility::empty(jiff::civil::date(2026, 3, 2));
    let account = utility.add_debtor("Stadtbad GmbH", "1000");
    let items = ["100", "240", "19.99"].map(|amount| utility.invoice(account, amount).unwrap());
    utility.pay(items[0], "30").and_then(|_| utility.issue_plan(&items[1..2], 3)).unwrap();
    let mut site = Site::of(utility);
    site.config["retention_days"] = 36_500.into();
    site.sandbox.lock().faults.add(Fault::loader(Effect::RejectRow(items[2].to_string())));
    (site, items)
}

fn json_of(site: &Site, words: &str) -> Value {
    let output = site.command(&format!("{words} --json --config config.json")).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn load_example(hub: &hub::Hub, route: &str, file: &str) {
    call(&hub.url, route, Some((file, &std::fs::read_to_string(example(file)).unwrap()))).unwrap();
}

#[test]
#[ignore = "writes tests/releases/VERSION; run it once for each release"]
fn record_this_release() {
    let folder = folder_of(env!("CARGO_PKG_VERSION"));
    std::fs::create_dir_all(folder_of(""))
        .and_then(|()| std::fs::create_dir(&folder))
        .expect("a release is recorded once");
    released_surface::record(&folder);

    let (mut site, items) = utility();
    let (plane, token) = site.describe();
    let mut agent = site.command(&format!("agent --control-plane {} --handler sandbox", plane.url()));
    let mut agent = agent.env("DUEBRIDGE_PIPELINE_TOKEN", &token).spawn().unwrap();
    crate::site::wait_until(|| site.path("data/agent.json").exists());
    crate::site::terminate(&agent);
    agent.wait().unwrap();
    assert_eq!(site.run().code, Some(0));
    site.sandbox.lock().utility.pay(items[0], "70").unwrap();
    site.sandbox.lock().faults.add(Fault::loader(Effect::Status(503)));
    assert_eq!(
        ended(site.command("run --json --reconcile --config config.json").spawn().unwrap()).code,
        Some(1)
    );
    drop(plane);
    copy(&site.path("data"), &folder.join("collector"));
    copy(&site.path("control"), &folder.join("control"));
    std::fs::write(folder.join("test-token.txt"), token).unwrap();

    let site = hub::Site::new(None);
    let mut hub = site.start();
    load_example(&hub, "data-feeds/erp/idocs", "debmas.xml");
    load_example(&hub, ROWS, "limits.csv");
    site.settled(&hub);
    crate::site::terminate(&hub.child);
    hub.child.wait().unwrap();
    copy(&site.folder.path().join("data"), &folder.join("hub"));
}

#[test]
fn a_collector_sends_its_old_outbox_and_nothing_that_the_loader_has() {
    for release in releases() {
        let (site, items) = utility();
        site.run();
        site.sandbox.lock().utility.pay(items[0], "70").unwrap();
        site.sandbox.lock().faults.clear();
        std::fs::remove_dir_all(site.path("data")).unwrap();
        copy(&release.join("collector"), &site.path("data"));
        assert!(json_of(&site, "rejects").to_string().contains(&items[2].to_string()));
        let outbox = std::fs::read_dir(site.path("data/outbox/sap/loader")).unwrap();
        let queued = outbox.map(|batch| batch.unwrap().file_name()).min().unwrap();
        let before = site.sandbox.lock().loader.batches().len();

        let run =
            ended(site.command("run --json --reconcile --moved keep --config config.json").spawn().unwrap());
        assert!(run.code == Some(0) && run.manifests[0].watermark_from.is_some(), "{run:?}");
        assert_eq!(run.manifests.iter().map(|manifest| manifest.stored).collect::<Vec<_>>(), [0, 0, 2, 1, 0]);
        let key = site.sandbox.lock().loader.batches()[before].key.clone();
        assert!(queued.to_str().unwrap().ends_with(key.trim_matches('"')));
        site.assert_in_step();

        let day = std::fs::read_dir(release.join("collector/raw")).unwrap().next().unwrap().unwrap().path();
        for run in std::fs::read_dir(day).unwrap().map(|run| run.unwrap().file_name().into_string().unwrap())
        {
            assert!(json_of(&site, &format!("preview --run {run}")).to_string().contains("open_items"));
        }
    }
}

#[test]
fn a_control_plane_knows_its_old_handler_runs_and_tokens() {
    for release in releases() {
        let (site, _) = utility();
        copy(&release.join("control"), &site.path("control"));
        copy(&release.join("collector"), &site.path("data"));
        let plane = site.control_plane("127.0.0.1:0");
        let handler = plane.app().handler(&Actor::operator(), "sandbox").unwrap();
        assert_eq!((handler.status(), handler.recent_runs.len()), (Status::Error, 2));

        let collector = duebridge_control::NewToken::new(duebridge_control::Role::Collector, Some("sandbox"));
        let collector = plane.app().issue_token(&Actor::operator(), collector).unwrap().secret;
        let manifest = json!({"data_handler_id": "sandbox", "run_id": "next", "object": "open_items", "status": "delivered"});
        plane
            .app()
            .report(&plane.app().authenticate(&collector).unwrap(), serde_json::from_value(manifest).unwrap())
            .unwrap();
        assert_eq!(status(&plane), Status::Active);

        // Paused, so that the agent does not call the addresses in the old record.
        plane.app().set_status(&Actor::operator(), "sandbox", Status::Paused).unwrap();
        let mut agent = site.command(&format!("agent --control-plane {} --handler sandbox", plane.url()));
        agent.env(
            "DUEBRIDGE_PIPELINE_TOKEN",
            std::fs::read_to_string(release.join("test-token.txt")).unwrap(),
        );
        let mut agent = agent.spawn().unwrap();
        crate::site::wait_until(|| {
            std::fs::read_to_string(site.path("data/desired-state.json")).unwrap().contains("paused")
        });
        crate::site::terminate(&agent);
        assert!(agent.wait().unwrap().success());
    }
}

#[test]
fn a_hub_completes_a_customer_that_it_was_holding() {
    for release in releases() {
        let site = hub::Site::new(None);
        copy(&release.join("hub"), &site.folder.path().join("data"));
        let hub = site.start();
        load_example(&hub, "data-feeds/erp/idocs", "adrmas.xml");
        let debtor = &site.settled(&hub)["1001"];
        assert_eq!([&debtor["street"], &debtor["credit_limit"]], ["Mühlenweg 3", "2500.00"]);
        assert!(debtor["name"].is_string());
    }
}
