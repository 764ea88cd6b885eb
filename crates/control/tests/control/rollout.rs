use serde_json::{Value, json};

use crate::world::{HANDLER, Reply, World, column, description, merged};

on_both_databases!(
    a_version_is_staged_given_promoted_and_rolled_back,
    a_changed_base_only_stages_the_variants_that_extend_it,
);

fn speaking(language: &str) -> String {
    format!("extends = \"s4-fica\"\nrows.debtors.fields.language = \"'{language}'\"\n")
}

fn put(world: &World, path: &str, model: &str) -> Reply {
    world.employee.call("PUT", &format!("/api/variants/{path}"), &[], model)
}

fn step(world: &World, name: &str, action: &str, version: u32, handler: Option<&str>) -> Reply {
    let step = json!({"action": action, "version": version, "handler": handler});
    world.employee.post(&format!("/api/variants/{name}/rollout"), &step)
}

fn mapping(world: &World, handler: &str) -> Value {
    world.employee.get(&format!("/api/data-handlers/{handler}/mapping")).expect(200)
}

fn stages(world: &World, name: &str) -> String {
    let variant = world.employee.get(&format!("/api/variants/{name}")).expect(200);
    column(variant["versions"].as_array().unwrap(), "stage")
}

fn a_version_is_staged_given_promoted_and_rolled_back(world: World) {
    assert_eq!(put(&world, "ours?stage=true", &speaking("A")).expect(201)["stage"], "live");
    world.deploy(json!({"variant": "ours"}));
    for other in [json!({"id": "other"}), json!({"id": "pinned", "variant_version": 1})] {
        let record = merged(merged(description(), json!({"variant": "ours"})), other);
        world.employee.post("/api/data-handlers", &record).expect(201);
    }
    let versions = || ["ms", "other", "pinned"].map(|id| mapping(&world, id)["version"].as_u64().unwrap());
    step(&world, "ours", "roll_back", 1, None).expect(409);
    put(&world, "ours?staged=true", &speaking("B")).expect(422);
    assert_eq!(put(&world, "ours?stage=true", &speaking("B")).expect(200)["stage"], "staged");
    assert_eq!(versions(), [1, 1, 1]);
    assert_eq!(world.collector.get(&format!("{HANDLER}/mapping?version=2")).expect(200)["version"], 2);

    step(&world, "ours", "give", 2, Some("pinned")).expect(422);
    step(&world, "ours", "give", 2, Some("ms")).expect(200);
    assert_eq!(versions(), [2, 1, 1]);
    step(&world, "ours", "take_back", 2, Some("ms")).expect(200);
    assert_eq!(versions(), [1, 1, 1]);
    step(&world, "ours", "give", 2, Some("ms")).expect(200);

    // What nobody has tried must not take a trial's place, or be promoted by a click that meant the other.
    put(&world, "ours?stage=true", &speaking("C")).expect(200);
    step(&world, "ours", "promote", 2, None).expect(409);
    assert_eq!(versions(), [1, 1, 1]);
    step(&world, "ours", "promote", 3, None).expect(200);
    put(&world, "ours", &speaking("D")).expect(200);
    assert_eq!(versions(), [4, 4, 1]);
    for _ in 0..2 {
        assert_eq!(step(&world, "ours", "roll_back", 4, None).expect(200)["version"], 3);
    }
    assert_eq!((versions(), stages(&world, "ours")), ([3, 3, 1], "withdrawn live withdrawn earlier".into()));
    let events = world.list("events");
    let used: Vec<_> = events.iter().filter_map(|event| event["version"].as_u64()).collect();
    assert_eq!(used, [3, 4, 3, 1, 2, 1, 2]);
}

fn a_changed_base_only_stages_the_variants_that_extend_it(world: World) {
    put(&world, "format", &speaking("A")).expect(201);
    let ours = put(&world, "ours", "extends = 'format'\nconstants.payment_reasons = ['17']").expect(201);
    assert_eq!(ours["base"], json!({"name": "format", "version": 1}));
    put(&world, "fixed", "extends = 'format@1'").expect(201);
    world.deploy(json!({"variant": "ours"}));
    let model = || mapping(&world, "ms")["model"].as_str().unwrap().to_owned();
    let first = model();
    assert!(first.contains("'A'") && first.contains("\"17\"") && !first.contains("extends"));

    assert_eq!(put(&world, "format", &speaking("B")).expect(200)["extended_by"], json!(["fixed", "ours"]));
    assert_eq!(
        (model(), stages(&world, "ours"), stages(&world, "fixed")),
        (first, "staged live".into(), "live".into())
    );
    step(&world, "format", "roll_back", 2, None).expect(200);
    assert_eq!(stages(&world, "ours"), "withdrawn live");
    put(&world, "format", &speaking("C")).expect(200);
    step(&world, "ours", "promote", 3, None).expect(200);
    assert!(model().contains("'C'"));
    let problem = put(&world, "next", "extends = 'formt'").expect(422);
    assert!(problem["detail"].as_str().unwrap().contains("did you mean `format`"));
}

#[test]
fn a_variant_that_fails_its_own_examples_is_refused() {
    let world = World::new(None);
    let examples = duebridge_model::bundled::examples("s4-fica").unwrap().replace("format = 1\n", "");
    put(&world, "ours", &format!("extends = 's4-fica'\n{examples}")).expect(201);
    for path in ["ours", "ours?stage=true"] {
        let problem = put(&world, path, &format!("{}{examples}", speaking("XX"))).expect(422);
        assert!(problem["detail"].as_str().unwrap().starts_with("the variant fails "), "{problem}");
        assert!(problem["code"] == "invalid_model" && problem["line"].as_u64() > Some(2));
    }
    assert_eq!(stages(&world, "ours"), "live");
}

#[test]
fn resolving_a_variant_does_not_change_what_it_reads_or_sends() {
    let world = World::new(None);
    let variant = put(&world, "ours", &speaking("A")).expect(201);
    let [written, resolved] = ["model", "resolved"]
        .map(|text| duebridge_model::Model::compile("ours", variant[text].as_str().unwrap()).unwrap());
    assert_eq!(written.fingerprint(), resolved.fingerprint());
    assert_eq!(written.input_fingerprint(), resolved.input_fingerprint());
}

#[test]
fn an_edited_copy_of_the_bundled_variant_must_pass_the_bundled_examples() {
    let world = World::new(None);
    let text = duebridge_model::bundled::text("s4-fica").unwrap();
    let broken = text.replace("? 'paid' :", "? 'open' :");
    assert_ne!(broken, text);
    assert!(
        put(&world, "s4-fica", &broken).expect(422)["detail"].as_str().unwrap().contains("bundled examples")
    );
    put(&world, "s4-fica", &format!("# Ours\n{text}")).expect(200);
}

#[test]
fn a_token_in_a_variant_is_refused() {
    let world = World::new(None);
    let reply = put(&world, "ours", &format!("# {}\n{}", world.employee.token, speaking("A")));
    assert!(!reply.text.contains(&world.employee.token));
    assert_eq!(reply.expect(422)["field"], "model");
}

#[test]
fn a_trial_ends_when_its_base_is_rolled_back() {
    let world = World::new(None);
    put(&world, "format", &speaking("A")).expect(201);
    put(&world, "ours", "extends = 'format'").expect(201);
    world.deploy(json!({"variant": "ours"}));
    put(&world, "format", &speaking("B")).expect(200);
    step(&world, "ours", "give", 2, Some("ms")).expect(200);
    step(&world, "format", "roll_back", 2, None).expect(200);
    assert_eq!(mapping(&world, "ms")["version"], 1);
    step(&world, "ours", "promote", 2, None).expect(409);
    put(&world, "ours?stage=true", "extends = 'format@2'").expect(200);
    step(&world, "ours", "promote", 3, None).expect(409);
}
