use serde_json::{Value, json};

use crate::world::{HANDLER, World, manifest, merged};

on_both_databases!(
    a_large_manifest_is_cut_down_and_still_counts_every_row,
    a_page_of_manifests_ends_at_its_size
);

fn line(code: usize, loader_amount: &str) -> Value {
    json!({"company_code": code.to_string(), "currency": "EUR", "sap_amount": "1", "loader_amount": loader_amount})
}

fn a_large_manifest_is_cut_down_and_still_counts_every_row(world: World) {
    world.deploy(json!({}));
    let reason = |index| json!({"kind": "rule", "code": format!("{index}{}", "ü".repeat(200)), "count": 2, "keys": vec!["k".repeat(200); 20]});
    let mut reasons: Vec<Value> = (0..100).map(reason).collect();
    reasons.push(json!({"kind": "unmappable", "count": 1}));
    let lines: Vec<Value> = (0..1200).map(|code| line(code, if code == 1199 { "2" } else { "1" })).collect();
    let error = format!("SAP refused {} Unlock the user.", "word ".repeat(20_000));
    world.run(3, json!({"error": error, "reasons": reasons, "reconciliation": lines}));

    let kept = &world.employee.get(&format!("{HANDLER}/runs?object=open_items")).expect(200)["items"][0];
    let error = kept["error"].as_str().unwrap();
    assert!(
        error.starts_with("SAP refused")
            && error.ends_with("Unlock the user.")
            && error.chars().count() <= 2000
    );
    let reasons = kept["reasons"].as_array().unwrap();
    assert_eq!((reasons.len(), reasons.iter().map(|it| it["count"].as_u64().unwrap()).sum()), (52, 201_u64));
    assert_eq!(reasons[0]["keys"].as_array().unwrap().len(), 10);
    assert_eq!(kept["reconciliation"].as_array().unwrap().len(), 1000);
    let findings = json!(world.list("findings")).to_string();
    assert!(findings.contains("In 1199") && findings.contains("local_rejections"), "{findings}");
}

fn a_page_of_manifests_ends_at_its_size(world: World) {
    world.deploy(json!({}));
    let lines: Vec<Value> = (0..1000).map(|code| line(code, "1")).collect();
    for run in 0..40 {
        world.collector.report(&merged(
            manifest(3, "open_items", "running"),
            json!({"run_id": run.to_string(), "reconciliation": lines}),
        ));
    }
    assert!(world.list("runs").len() < 40);
    assert_eq!(world.employee.walk(&format!("{HANDLER}/runs?limit=1000")).len(), 40);
}
