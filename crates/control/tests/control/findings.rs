use serde_json::{Value, json};

use crate::world::{HANDLER, World, column, manifest, merged};

on_both_databases!(
    each_fault_in_the_rows_is_found_and_clears_with_its_cause,
    a_failed_run_is_followed_by_a_catch_up_and_then_by_quiet,
    days_off_expect_no_rows_and_weekends_no_runs,
    a_run_is_overdue_a_quarter_of_an_hour_after_the_schedule_fired,
    a_run_is_stuck_an_hour_after_its_last_renewal,
    held_rows_and_reconciliations_age,
    a_run_dated_in_the_future_hides_no_later_failure,
    the_object_that_carries_the_balance_may_have_any_name,
    failures_leave_the_last_deliverys_findings_standing,
);

fn codes(world: &World) -> String {
    let mut findings = world.employee.walk(&format!("{HANDLER}/findings?limit=1"));
    assert!(findings.iter().all(|finding| finding["next_step"].as_str().unwrap().len() > 20));
    findings.sort_by_key(|finding| finding["code"].to_string());
    column(&findings, "code")
}

fn codes_at(world: &World, time: &str) -> String {
    world.set_time(&format!("2026-03-{time}:00Z"));
    codes(world)
}

fn reconciled(sap: &str, explained: &str) -> Value {
    json!({"reconciliation": [{"company_code": "1000", "currency": "EUR", "sap_count": 2, "sap_amount": sap,
        "loader_count": 2, "loader_amount": "100.00", "explained": explained}]})
}

fn line(changes: Value) -> Value {
    json!({"reconciliation": [merged(reconciled("100.00", "0")["reconciliation"][0].clone(), changes)]})
}

fn a_run_dated_in_the_future_hides_no_later_failure(world: World) {
    world.deploy(json!({}));
    world.run(3, json!({"started_at": "2036-03-03T05:00:00Z"}));
    assert!(codes(&world).contains("clock_ahead"));
    world.set_time("2026-03-04T05:01:00Z");
    world.collector.report(&manifest(4, "open_items", "failed"));
    assert!(codes(&world).contains("run_failed"));
    assert_eq!(world.status(), "error");
}

fn the_object_that_carries_the_balance_may_have_any_name(world: World) {
    world.deploy(json!({"objects": ["installment_plans"]}));
    world.set_time("2026-03-03T05:01:00Z");
    world.collector.report(&merged(manifest(3, "installment_plans", "delivered"), reconciled("130.00", "0")));
    assert_eq!(codes(&world), "reconciliation_difference");
}

fn each_fault_in_the_rows_is_found_and_clears_with_its_cause(world: World) {
    world.deploy(json!({"company_codes": ["1000"]}));
    let lost = |field: &str, kind: &str| json!({"stored": 8, field: 2, "reasons": [{"kind": kind, "code": "c", "count": 2}]});
    for (open_items, expected) in [
        (json!({}), ""),
        (json!({"stored": 9}), "counts_do_not_add_up"),
        (json!({"carried": 5, "merged": 2, "unchanged": 3}), ""),
        (json!({"in_window": 0}), "nothing_received"),
        (json!({"received": 0, "stored": 0}), "nothing_received"),
        (lost("rejected", "rejected"), "loader_rejections"),
        (lost("rejected_local", "unmappable"), "local_rejections"),
        (json!({"stored": 8, "rejected_local": 2}), "local_rejections"),
        (lost("rejected_local", "rule"), ""),
        (lost("held", "mass_removal"), "mass_removal_held"),
        (reconciled("130.01", "30"), "reconciliation_difference"),
        (json!({}), "reconciliation_difference"),
        (reconciled("70.00", "30"), ""),
        (reconciled("99.99", "0"), "reconciliation_difference"),
        (line(json!({"sap_count": 3})), "reconciliation_difference"),
        (line(json!({"currency": "", "sap_count": 0, "loader_count": 0})), "company_code_empty"),
        (reconciled("100.00", "0"), ""),
        (
            json!({"overstated": [{"company_code": "1000", "currency": "EUR", "count": 1, "amount": "80.00"}]}),
            "overstated_at_loader",
        ),
        (json!({}), ""),
    ] {
        world.run(3, open_items.clone());
        assert_eq!(codes(&world), expected, "{open_items}");
    }
}

fn a_failed_run_is_followed_by_a_catch_up_and_then_by_quiet(world: World) {
    world.deploy(json!({}));
    world.set_time("2026-03-03T05:01:00Z");
    world.collector.report(&manifest(3, "debtors", "delivered"));
    assert_eq!(codes(&world), "", "between two objects a run has not ended");
    world
        .collector
        .report(&merged(manifest(3, "contract_accounts", "failed"), json!({"error": "SAP said 503"})));
    let findings = &world.employee.get("/api/data-handlers").body["items"][0]["findings"];
    assert_eq!(findings[0]["message"], "The run failed at contract_accounts: SAP said 503");
    assert_eq!(
        findings[1]["message"],
        "The run ended without reaching open_items, payments, installment_plans."
    );

    world.set_time("2026-03-04T05:01:00Z");
    for object in duebridge_config::DEFAULT_OBJECTS {
        world.collector.report(&merged(
            manifest(4, object, "delivered"),
            json!({"watermark_from": "2026-03-02T05:00:00Z"}),
        ));
    }
    assert_eq!(codes(&world), "catch_up_window");
    world.run(5, json!({}));
    assert_eq!(codes(&world), "");
}

fn days_off_expect_no_rows_and_weekends_no_runs(world: World) {
    world.deploy(json!({"holidays": ["2026-03-10"], "objects": ["open_items"], "schedule": {"cron": "0 6 * * MON-FRI"}}));
    // Each run covers the day before: Friday the 6th, the weekend, Monday, the holiday.
    for (day, expected) in [(7, "nothing_received"), (8, ""), (9, ""), (10, "nothing_received"), (11, "")] {
        world.run(day, json!({"in_window": 0}));
        assert_eq!(codes(&world), expected, "on the {day}th");
    }
    world.run(13, json!({}));
    assert_eq!(codes_at(&world, "16T04:00"), "");
    world.run(16, json!({"watermark_from": "2026-03-13T05:00:00Z"}));
    assert_eq!(codes(&world), "");
    world.run(18, json!({"watermark_from": "2026-03-16T05:00:00Z"}));
    assert_eq!(codes(&world), "catch_up_window");
}

fn a_run_is_overdue_a_quarter_of_an_hour_after_the_schedule_fired(world: World) {
    world.deploy(json!({}));
    assert_eq!(codes_at(&world, "03T05:14"), "");
    assert_eq!(codes_at(&world, "03T05:15"), "run_overdue");
    world.employee.set_status("paused").expect(200);
    assert_eq!(codes_at(&world, "28T12:00"), "paused_too_long");
    world.employee.set_status("active").expect(200);
    // Summer time has begun in the night.
    assert_eq!(codes_at(&world, "29T04:14"), "");
    assert_eq!(codes_at(&world, "29T04:15"), "run_overdue");
    world.collector.report(&manifest(29, "debtors", "running"));
    assert_eq!(codes(&world), "");
}

fn a_run_is_stuck_an_hour_after_its_last_renewal(world: World) {
    world.deploy(json!({}));
    for time in ["03T05:01", "03T05:50"] {
        assert_eq!(codes_at(&world, time), "");
        world.collector.report(&manifest(3, "debtors", "running"));
    }
    assert_eq!(codes_at(&world, "03T06:49"), "");
    assert_eq!(codes_at(&world, "03T06:50"), "run_stuck");
    world.collector.report(&manifest(3, "debtors", "delivered"));
    assert_eq!(codes_at(&world, "03T07:49"), "");
    assert_eq!(codes_at(&world, "03T07:50"), "object_not_reached");
}

fn held_rows_and_reconciliations_age(world: World) {
    world.deploy(json!({"reconcile_every_days": 1}));
    let held = json!({"stored": 9, "held": 1, "reasons": [{"kind": "held", "code": "parent", "count": 1, "since": "2026-03-01T12:00:00Z"}]});
    world.run(3, merged(reconciled("100", "0"), held.clone()));
    world.run(4, held);
    assert_eq!(codes_at(&world, "04T11:59"), "");
    assert_eq!(codes_at(&world, "04T12:01"), "held_too_long");
    world.run(5, json!({}));
    assert_eq!(codes(&world), "reconciliation_stale");
    world.run(6, reconciled("100", "0"));
    assert_eq!(codes(&world), "");
}

fn failures_leave_the_last_deliverys_findings_standing(world: World) {
    world.deploy(json!({"objects": ["open_items"]}));
    world.run(3, json!({"stored": 9, "rejected": 1}));
    world.set_time("2026-03-05T05:01:00Z");
    for day in [4, 5] {
        world.collector.report(&manifest(day, "open_items", "failed"));
        assert_eq!(codes(&world), "loader_rejections run_failed");
    }
    // A delivery that is taken back counts no more.
    world.run(6, json!({}));
    assert_eq!(codes(&world), "catch_up_window");
    world.collector.report(&manifest(6, "open_items", "failed"));
    assert_eq!(codes(&world), "loader_rejections run_failed");
}
