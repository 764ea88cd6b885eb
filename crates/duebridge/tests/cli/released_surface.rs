//! Every command, flag, route and field that a release offered is still there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::duebridge;

const APIS: [&str; 2] = ["control-plane.openapi.json", "hub.openapi.json"];

/// One folder for each release.
pub fn releases() -> Vec<PathBuf> {
    let releases: Vec<_> =
        std::fs::read_dir(folder_of("")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

pub fn folder_of(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases").join(release)
}

fn docs(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(file)
}

/// The help of a command and of all below it, each with its words.
fn helps(words: &[&str]) -> Vec<(String, String)> {
    let help = String::from_utf8(duebridge().args(words).arg("-h").output().unwrap().stdout).unwrap();
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let below: Vec<_> = commands.flat_map(|name| helps(&[words, &[name]].concat())).collect();
    [([&["duebridge"], words].concat().join(" "), help.clone())].into_iter().chain(below).collect()
}

/// A line for each command, each of its flags and arguments, and each value that one of those lists.
fn command_line() -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (command, help) in helps(&[]) {
        let entries = help.lines().skip_while(|line| !["Arguments:", "Options:"].contains(line));
        let mut name = String::new();
        for line in entries.take_while(|line| !line.starts_with("Example")).map(str::trim) {
            if line.starts_with(['-', '<', '['])
                && !line.starts_with("[possible")
                && !line.starts_with("[default")
            {
                let head = line.split("  ").next().unwrap();
                name = head.split(' ').find(|word| word.starts_with("--")).unwrap_or(head).to_owned();
                lines.insert(format!("{command} {name}"));
            }
            let values =
                line.split_once("[possible values: ").map_or("", |(_, rest)| rest.split(']').next().unwrap());
            lines.extend(
                values
                    .split(", ")
                    .filter(|value| !value.is_empty())
                    .map(|value| format!("{command} {name} {value}")),
            );
        }
        lines.insert(command);
    }
    lines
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
        _ => drop(all.insert(format!("{path} = {value}"))),
    }
}

fn api(file: &Path) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    facts("", &serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap(), &mut all);
    all
}

pub fn record(folder: &Path) {
    std::fs::write(
        folder.join("commands.txt"),
        command_line().into_iter().map(|line| line + "\n").collect::<String>(),
    )
    .unwrap();
    for file in APIS {
        std::fs::copy(docs(file), folder.join(file)).unwrap();
    }
}

#[test]
fn no_released_command_flag_or_value_is_gone() {
    let now = command_line();
    for release in releases() {
        let released = std::fs::read_to_string(release.join("commands.txt")).unwrap();
        assert!(released.contains("duebridge run --moved resend\n"));
        assert_eq!(released.lines().filter(|line| !now.contains(*line)).collect::<Vec<_>>(), [""; 0]);
    }
}

/// The documents in `docs/` are held equal to what the servers generate by their own crates' tests.
#[test]
fn no_released_route_or_field_is_gone_or_changed() {
    for (release, file) in releases().iter().flat_map(|release| APIS.map(|file| (release, file))) {
        let (released, now) = (api(&release.join(file)), api(&docs(file)));
        assert!(released.len() > 100);
        assert_eq!(released.difference(&now).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn every_command_s_help_has_an_example() {
    let lacking =
        helps(&[]).into_iter().filter(|(_, help)| !help.contains("Example")).map(|(command, _)| command);
    assert_eq!(lacking.collect::<Vec<_>>(), [""; 0]);
}
