//! Every command, flag, route and field that a release offered is still there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::command_line::CommandLine;
use crate::releases;

const APIS: [&str; 2] = ["control-plane.openapi.json", "hub.openapi.json"];

fn docs(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(file)
}

fn command_line() -> CommandLine {
    CommandLine::of(env!("CARGO_BIN_EXE_duebridge"))
}

/// Every path into an OpenAPI document, without its prose.
fn facts(path: &str, value: &Value, all: &mut BTreeSet<String>) {
    const PROSE: [&str; 6] = ["description", "summary", "example", "examples", "info", "tags"];
    match value {
        Value::Object(members) => {
            let members = members
                .iter()
                .filter(|(key, _)| path.ends_with("/properties") || !PROSE.contains(&key.as_str()));
            members.for_each(|(key, value)| facts(&format!("{path}/{key}"), value, all));
        }
        Value::Array(items) => items
            .iter()
            .for_each(|item| facts(&format!("{path}/{}", item["name"].as_str().unwrap_or("*")), item, all)),
        // To forbid other fields is to offer nothing.
        Value::Bool(false) if path.ends_with("/additionalProperties") => {}
        _ => drop(all.insert(format!("{path} = {value}"))),
    }
}

fn api(file: &Path) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    facts("", &serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap(), &mut all);
    all
}

#[test]
#[ignore = "run by cargo xtask record"]
fn record_this_release() {
    command_line().record(&releases::to_record("commands.txt"));
    for file in APIS {
        std::fs::copy(docs(file), releases::to_record(file)).unwrap();
    }
}

#[test]
fn no_released_command_flag_or_value_is_gone() {
    let now = command_line();
    for release in releases::all() {
        now.assert_offers_all_of(&release.join("commands.txt"));
    }
}

/// The documents in `docs/` are held equal to what the servers generate by their own crates' tests.
#[test]
fn no_released_route_or_field_is_gone_or_changed() {
    for (release, file) in releases::all().iter().flat_map(|release| APIS.map(|file| (release, file))) {
        let (released, now) = (api(&release.join(file)), api(&docs(file)));
        assert!(released.len() > 100);
        assert_eq!(released.difference(&now).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn every_command_s_help_has_an_example() {
    assert_eq!(command_line().without_an_example(), [""; 0]);
}
