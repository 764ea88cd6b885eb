use duebridge_control::{Actor, RunFilter};
use duebridge_control_api::RunStatus;
use duebridge_http_server::Paging;
use serde_json::json;

use crate::world::{HANDLER, World, column, manifest, merged};

on_both_databases!(
    manifests_are_paged_and_filtered_latest_run_first,
    whole_runs_are_paged_for_the_console,
    a_manifest_that_is_not_valid_is_not_stored,
);

fn history(world: &World) {
    world.deploy(json!({}));
    world.run(6, json!({"watermark_from": "2026-03-04T05:00:00Z"}));
    for object in duebridge_config::DEFAULT_OBJECTS {
        world.collector.report(&manifest(4, object, "delivered"));
    }
    world.collector.report(&manifest(5, "debtors", "running"));
    world.collector.report(&manifest(5, "debtors", "failed"));
}

fn manifests_are_paged_and_filtered_latest_run_first(world: World) {
    history(&world);
    let runs =
        |query: &str| column(&world.employee.walk(&format!("{HANDLER}/runs?limit=2&{query}")), "run_id");
    assert_eq!(runs(""), "run-6 ".repeat(5) + "run-5" + &" run-4".repeat(5));
    assert_eq!(runs("object=debtors"), "run-6 run-5 run-4");
    assert_eq!(runs("status=failed"), "run-5");
    assert_eq!(runs("run_id=run-4&status=delivered"), ["run-4"; 5].join(" "));
    assert_eq!(runs("since=2026-03-05T05:00:00Z&until=2026-03-06T05:00:00Z"), "run-5");
    assert_eq!(world.employee.get(&format!("{HANDLER}/runs?status=lost")).expect(422)["field"], "status");
}

fn whole_runs_are_paged_for_the_console(world: World) {
    history(&world);
    let (app, operator) = (world.plane.app(), Actor::operator());
    let page = |filter: &RunFilter, cursor| {
        app.runs.list(&operator, "ms", filter, &Paging { limit: Some(2), cursor }).unwrap()
    };
    let first = page(&RunFilter::default(), None);
    let seen: Vec<_> = first
        .items
        .iter()
        .map(|run| (run.brief.status, run.brief.stored, !run.brief.caught_up.is_empty()))
        .collect();
    assert_eq!(seen, [(RunStatus::Delivered, 50, true), (RunStatus::Failed, 10, false)]);
    assert_eq!(
        first.items[1].brief.not_reached,
        ["contract_accounts", "open_items", "payments", "installment_plans"]
    );
    let second = page(&RunFilter::default(), first.next);
    assert_eq!(
        (second.items.len(), second.items[0].manifests[0].object.as_str(), second.next),
        (1, "debtors", None)
    );
    let with_payments = page(&RunFilter { object: Some("payments".into()), ..RunFilter::default() }, None);
    assert_eq!(with_payments.items.iter().map(|run| run.manifests.len()).collect::<Vec<_>>(), [5, 1]);

    let recent = &app.handlers.overview(&operator).unwrap()[0].recent_runs;
    assert_eq!(recent.iter().map(|run| run.run_id.as_str()).collect::<Vec<_>>(), ["run-6", "run-5", "run-4"]);
}

fn a_manifest_that_is_not_valid_is_not_stored(world: World) {
    world.collector.post("/api/data-handler-runs", &manifest(3, "debtors", "failed")).expect(404);
    world.deploy(json!({}));
    for (field, value) in [
        ("received", json!(-1)),
        ("status", json!("done")),
        ("run_id", json!("a\u{0}")),
        ("started_at", json!("9999-12-30T00:00:00Z")),
    ] {
        let body = merged(manifest(3, "debtors", "failed"), json!({field: value}));
        assert_eq!(world.collector.post("/api/data-handler-runs", &body).expect(422)["field"], field);
    }
    assert_eq!((world.list("runs").len(), world.status()), (0, json!("active")));
    world
        .collector
        .report(&merged(manifest(3, "debtors", "failed"), json!({"error": "\u{0}", "received": u64::MAX})));
    assert_eq!(world.list("runs")[0]["received"], u64::MAX);
}
