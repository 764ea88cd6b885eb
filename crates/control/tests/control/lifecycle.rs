use std::thread;

use serde_json::json;

use crate::world::{HANDLER, World, column, description, manifest, merged, start};

on_both_databases!(
    only_the_pipeline_takes_a_draft_to_active,
    an_error_lasts_until_no_configured_object_is_failed,
    the_latest_run_decides_whatever_the_order_of_arrival,
    nothing_but_an_employee_ends_a_pause_on_any_server,
    of_edits_that_began_at_one_revision_one_wins,
);

fn only_the_pipeline_takes_a_draft_to_active(world: World) {
    let state = format!("{HANDLER}/desired-state");
    world.employee.post("/api/data-handlers", &merged(description(), json!({"delivery": null}))).expect(201);
    world.pipeline.get(&state).expect(409);
    world.employee.put(HANDLER, &description()).expect(200);
    world.pipeline.set_status("active").expect(409);
    assert_eq!(world.employee.get(&state).expect(200)["status"], "draft");
    assert_eq!(world.pipeline.get(&state).expect(200)["status"], "provisioning");
    assert_eq!(world.employee.set_status("active").expect(409)["code"], "invalid_transition");
    assert_eq!(world.collector.report(&manifest(3, "debtors", "failed"))["status"], "provisioning");
    for _ in 0..2 {
        assert_eq!(world.pipeline.set_status("active").expect(200)["findings"], json!([]));
    }
    world.pipeline.set_status("paused").expect(409);
    world.employee.set_status("asleep").expect(422);
    assert_eq!(column(&world.list("events"), "to"), "active provisioning - -");
}

fn an_error_lasts_until_no_configured_object_is_failed(world: World) {
    world.deploy(json!({}));
    let report =
        |day, object, status| world.collector.report(&manifest(day, object, status))["status"].clone();
    assert_eq!(report(3, "payments", "failed"), "error");
    assert_eq!(report(4, "debtors", "delivered"), "error");
    assert_eq!(report(4, "payments", "running"), "error");
    assert_eq!(report(4, "payments", "delivered"), "active");
    assert_eq!(report(5, "payments", "failed"), "error");
    world.employee.put(HANDLER, &merged(description(), json!({"objects": ["debtors"]}))).expect(200);
    assert_eq!(report(6, "debtors", "delivered"), "active");
    assert_eq!(report(6, "debtors", "failed"), "error");
}

fn the_latest_run_decides_whatever_the_order_of_arrival(world: World) {
    world.deploy(json!({}));
    let report =
        |day, status, changes| world.collector.report(&merged(manifest(day, "debtors", status), changes));
    world.set_time("2026-03-08T00:00:00Z");
    report(5, "delivered", json!({}));
    assert_eq!(report(4, "failed", json!({})), json!({"stored": true, "status": "active"}));
    assert_eq!(report(5, "running", json!({})), json!({"stored": false, "status": "active"}));
    report(7, "failed", json!({}));
    assert_eq!(report(6, "delivered", json!({}))["status"], "error");
    assert_eq!(column(&world.list("runs"), "status"), "failed delivered delivered failed");

    // Between equal starts, and without any, arrival decides; also when the clock steps back.
    assert_eq!(report(7, "delivered", json!({"run_id": "a twin"}))["status"], "active");
    assert_eq!(report(7, "failed", json!({})), json!({"stored": false, "status": "active"}));
    world.set_time("2026-03-09T00:00:00Z");
    assert_eq!(report(2, "failed", json!({"started_at": null}))["status"], "error");
    world.set_time("2026-03-08T23:30:00Z");
    assert_eq!(report(3, "delivered", json!({"started_at": null}))["status"], "active");
}

fn nothing_but_an_employee_ends_a_pause_on_any_server(world: World) {
    world.deploy(json!({}));
    let second = start(world.settings());
    let collectors = [world.collector.clone(), world.collector.at(&second)];
    let (employee, pipeline) = (world.employee.at(&second), &world.pipeline);
    for round in 0..8 {
        thread::scope(|scope| {
            for (collector, status) in collectors.iter().zip(["failed", "delivered"]) {
                scope.spawn(move || {
                    for index in 0..6 {
                        let run = json!({"run_id": format!("{round}-{status}-{index}")});
                        collector.report(&merged(manifest(3, "debtors", status), run));
                    }
                });
            }
            scope.spawn(|| (0..4).for_each(|_| drop(pipeline.set_status("active").expect(200))));
            scope.spawn(|| {
                employee
                    .put(HANDLER, &merged(description(), json!({"retention_days": round + 1})))
                    .expect(200)
            });
            scope.spawn(|| employee.set_status("paused").expect(200));
        });
        assert_eq!(world.status(), "paused");
        employee.set_status("active").expect(200);
    }
    assert_eq!(world.list("runs").len(), 96);
    let mut steps = world.employee.walk(&format!("{HANDLER}/events?limit=50"));
    steps.retain(|event| event["type"] == "status_changed");
    assert!(steps.windows(2).all(|pair| pair[0]["from"] == pair[1]["to"]), "a step was lost: {steps:?}");
    assert!(steps.iter().all(|step| step["from"] != "paused" || step["role"] == "employee"));
}

fn of_edits_that_began_at_one_revision_one_wins(world: World) {
    world.deploy(json!({}));
    let second = start(world.settings());
    let mut statuses = thread::scope(|scope| {
        let edits = [1, 2, 3, 4, 5, 6].map(|days| {
            let employee = world.employee.at(if days % 2 == 0 { &second } else { &world.plane });
            let edit = merged(description(), json!({"retention_days": days})).to_string();
            scope.spawn(move || employee.call("PUT", HANDLER, &[("if-match", "\"1\"")], edit).status)
        });
        edits.map(|edit| edit.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 412, 412, 412, 412, 412]);
}
