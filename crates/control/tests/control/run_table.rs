//! What the console says about runs.

use std::io::{Cursor, Read};

use duebridge_config::DEFAULT_OBJECTS;
use duebridge_control::{Actor, App, RunFilter};
use duebridge_http_server::Paging;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::console::{Browser, deployed, shows};
use crate::storage::execute;
use crate::world::{HANDLER, World, column, description, manifest, merged};

on_both_databases!(
    only_the_run_that_made_up_for_another_caught_up_and_that_stays_so,
    runs_that_are_close_and_alike_are_folded,
    the_object_filter_shows_runs_that_did_not_reach_it,
);

fn summary(app: &App) -> Vec<String> {
    let runs =
        app.runs.list(&Actor::operator(), "ms", &RunFilter::default(), &Paging::first(100)).unwrap().items;
    let briefs = runs.into_iter().rev().map(|run| run.brief);
    briefs.map(|it| format!("{} {} {}", it.status, it.caught_up.len(), it.not_reached.len())).collect()
}

fn only_the_run_that_made_up_for_another_caught_up_and_that_stays_so(world: World) {
    world.deploy(json!({"objects": ["debtors", "open_items"]}));
    let run = |from: &str, at: &str, status: &str| {
        let [from, at] = [from, at].map(|time| format!("2026-03-{time}:00Z"));
        world.set_time(&at);
        let times = json!({"run_id": at, "started_at": at, "watermark_from": from, "watermark_to": at});
        for object in ["debtors", "open_items"].iter().take(if status == "failed" { 1 } else { 2 }) {
            world.collector.report(&merged(manifest(3, object, status), times.clone()));
        }
        column(&world.list("findings"), "code").contains("catch_up_window")
    };
    assert!(!run("02T05:00", "03T05:00", "delivered"));
    assert!(!run("03T05:00", "04T05:00", "failed"));
    assert!(run("03T05:00", "04T05:40", "delivered"));
    assert!(!run("04T05:40", "05T05:00", "failed"));
    assert!(!run("04T05:40", "06T05:00", "failed"));
    assert!(run("04T05:40", "07T05:00", "delivered"));
    let before = summary(world.plane.app());
    assert_eq!(
        before,
        ["delivered 0 0", "failed 0 1", "delivered 2 0", "failed 0 1", "failed 0 1", "delivered 2 0"]
    );

    world.set_time("2026-03-07T15:30:00Z");
    let changes = json!({"schedule": {"cron": "0 * * * *"}, "objects": DEFAULT_OBJECTS});
    world.employee.put(HANDLER, &merged(description(), changes)).expect(200);
    assert_eq!(summary(world.plane.app()), before);
    run("07T05:00", "07T16:00", "delivered");
    assert_eq!(summary(world.plane.app())[6], "running 0 3");
}

fn runs_that_are_close_and_alike_are_folded(world: World) {
    world.deploy(json!({"objects": ["debtors"], "schedule": {"cron": "* * * * *"}}));
    let start: Timestamp = "2026-03-03T05:00:00Z".parse().unwrap();
    for minute in 0..130 {
        let at = start + SignedDuration::from_mins(minute);
        world.set_time(&at.to_string());
        let status = if (10..15).contains(&minute) { "failed" } else { "delivered" };
        let from = at - SignedDuration::from_mins(1);
        let run = json!({"run_id": format!("m{minute}"), "started_at": at, "watermark_from": from, "watermark_to": at,
            "error": (status == "failed").then(|| format!("no answer for {minute} s"))});
        world.collector.report(&merged(manifest(3, "debtors", status), run));
    }
    let browser = Browser::signed_in(&world, &world.employee.token);
    let page = browser.get("/handlers/ms/runs");
    shows(
        &page,
        200,
        &[">m129<", "113 earlier runs", "1,130 read", ">m15<", ">m14<", "4 earlier runs", ">m9<"],
    );
    assert_eq!(page.text.matches("<tbody>").count(), 4);
    let link = page
        .text
        .split("\">4 earlier runs")
        .next()
        .unwrap()
        .rsplit('"')
        .next()
        .unwrap()
        .replace("&amp;", "&");
    let stretch = browser.get(&link);
    shows(&stretch, 200, &[">m13<", ">m10<"]);
    assert_eq!(stretch.text.matches("<tbody>").count(), 4);
}

fn the_object_filter_shows_runs_that_did_not_reach_it(world: World) {
    world.deploy(json!({}));
    world.run(3, json!({}));
    world.set_time("2026-03-04T05:01:00Z");
    world.collector.report(&merged(manifest(4, "debtors", "failed"), json!({"error": "SAP said 503"})));
    let browser = Browser::signed_in(&world, &world.employee.token);
    for (query, runs) in [("object=payments", 2), ("object=payments&status=failed", 1)] {
        let page = browser.get(&format!("/handlers/ms/runs?{query}"));
        shows(&page, 200, &[">run-4<", "not reached", "Failed at debtors: SAP said 503"]);
        assert_eq!(page.text.matches("<tbody>").count(), runs);
        let export = browser.get(&format!("/handlers/ms/runs.csv?{query}"));
        assert!(export.text.contains(",not reached,") && export.text.lines().count() == runs + 1);
    }
}

#[test]
fn a_killed_run_has_no_duration() {
    let (world, browser) = deployed(json!({}));
    world.set_time("2026-03-03T05:01:00Z");
    world.collector.report(&manifest(3, "debtors", "running"));
    world.set_time("2026-03-07T13:00:00Z");
    shows(&browser.get("/handlers/ms/runs"), 200, &["badge silent", "not reached"]);
    let closed =
        json!({"error": "the run was killed or lost its state", "finished_at": "2026-03-07T13:00:00Z"});
    world.collector.report(&merged(manifest(3, "debtors", "failed"), closed));
    let page = browser.get("/handlers/ms");
    assert!(page.text.contains("was killed") && !page.text.contains("104 h") && !page.text.contains("took"));
}

#[test]
fn one_outage_shows_as_one_and_is_found_by_its_title_and_code() {
    let (world, browser) = deployed(json!({}));
    for (day, object) in [(3, "debtors"), (4, "open_items")] {
        world.set_time(&format!("2026-03-0{day}T05:01:00Z"));
        world.collector.report(&merged(manifest(day, object, "failed"), json!({"error": "SAP said 503"})));
    }
    assert_eq!(browser.get("/handlers/ms").text.matches("<li class=\"finding").count(), 1);
    for query in ["", "run_failed", "objects+were+not+reached"] {
        let page = browser.get(&format!("/?q={query}"));
        shows(&page, 200, &["The run failed at open_items"]);
        assert!(!page.text.contains(" more<"));
    }
}

#[test]
fn a_closed_row_tells_drops_by_rule_from_losses() {
    let (world, browser) = deployed(json!({}));
    let reasons =
        json!([{"kind": "rule", "code": "statistical", "count": 300}, {"kind": "unmappable", "count": 1}]);
    world.run(3, json!({"received": 313, "rejected_local": 301, "held": 2, "reasons": reasons}));
    shows(
        &browser.get("/handlers/ms/runs"),
        200,
        &["\"refused\">1 not mappable", ">2 held<", "\"quiet\">300 dropped by rule"],
    );
}

#[test]
fn a_reconciliation_shows_what_may_be_dunned_and_its_age() {
    let (world, browser) = deployed(json!({}));
    let share = |count: u64, amount: &str| json!({"count": count, "amount": amount});
    let line = |dunning: Value| json!({"reconciliation": [{"company_code": "1000", "currency": "EUR", "sap_amount": "5", "loader_amount": "5", "dunning": dunning}]});
    world.run(3, line(json!(null)));
    assert!(!browser.get("/handlers/ms").text.contains("Dunnable"));
    world.run(4, line(json!({"dunnable": share(1200, "98765.43"), "blocked": share(1, "80.00"), "reasons": {"lock": share(1, "80.00")}})));
    shows(
        &browser.get("/handlers/ms"),
        200,
        &[">equal<", "98,765.43 EUR", "1,200 items", "<code>lock</code></dt><dd>80.00 EUR"],
    );
    world.employee.set_status("paused").expect(200);
    world.set_time("2026-03-15T05:01:00Z");
    let page = browser.get("/handlers/ms");
    shows(&page, 200, &["11 days ago", "These amounts are out of date"]);
    assert!(!page.text.contains(">equal<"));
}

#[test]
fn both_exports_have_the_filters_days_and_the_workbook_has_real_times() {
    let (world, browser) = deployed(json!({}));
    world.set_time("2026-03-05T00:00:00Z");
    // Half past midnight on the 4th in Berlin.
    let late = json!({"started_at": "2026-03-03T23:30:00Z", "error": "=1+1"});
    world.collector.report(&merged(manifest(3, "debtors", "failed"), late));
    let query = "object=debtors&from=2026-03-04&to=2026-03-04";
    shows(
        &browser.get(&format!("/handlers/ms/runs.csv?{query}")),
        200,
        &["run-3,2026-03-04T00:30:00+01:00,"],
    );
    let file = browser.download(&format!("/handlers/ms/runs.xlsx?{query}"));
    let mut sheet = String::new();
    let mut archive = zip::ZipArchive::new(Cursor::new(file)).unwrap();
    archive.by_name("xl/worksheets/sheet1.xml").unwrap().read_to_string(&mut sheet).unwrap();
    assert!(
        sheet.contains("<v>46085.0208") && sheet.contains("<t>=1+1</t>") && !sheet.contains("<f>"),
        "{sheet}"
    );
    assert_eq!(sheet.matches("<row ").count(), 2);
}

#[test]
fn what_an_older_format_lacks_is_made_at_the_start() {
    let world = World::new(None);
    world.deploy(json!({}));
    world.run(3, json!({}));
    world.set_time("2026-03-04T05:01:00Z");
    world.collector.report(&manifest(4, "debtors", "failed"));
    world.run(5, json!({}));
    world.employee.set_status("paused").expect(200);
    let before = summary(world.plane.app());
    let token = &world.collector.token;
    execute(
        &world,
        &format!(
            "UPDATE control_runs SET brief = NULL, states = ''; UPDATE control_handlers SET pause = NULL, \
         summary = json_remove(summary, '$.pause'), record = replace(record, 'control-plane', '{token}')"
        ),
    );
    assert_eq!(summary(&App::open(world.settings()).unwrap()), before);
    let handler = world.employee.get(HANDLER).expect(200);
    assert_eq!(handler["pause"]["since"], "2026-03-05T05:01:00Z");
    assert_eq!(handler["secrets"]["control_plane"], format!("revoke-token-{}", &token[4..16]));
}
