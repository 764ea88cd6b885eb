//! The checkout: its folders, its binary and its tests.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{command, output};

static PACKAGES: OnceLock<Vec<String>> = OnceLock::new();

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// The folder of SAP's public metadata and samples, from `DUEBRIDGE_PUBLIC_DATA`.
fn public_data() -> Option<PathBuf> {
    let folder = std::env::var_os("DUEBRIDGE_PUBLIC_DATA").filter(|folder| !folder.is_empty())?;
    std::fs::canonicalize(folder).ok()
}

/// Ends a suite as skipped.
#[derive(Debug, thiserror::Error)]
#[error("set DUEBRIDGE_PUBLIC_DATA to a folder with{0}")]
pub struct MissingFiles(String);

/// The folder `kind` of the public data, if it has all `files`. Each is a name and the repository that has it.
pub fn public_files(kind: &str, files: &[(&str, &str)]) -> Result<PathBuf, MissingFiles> {
    let folder = public_data().map(|folder| folder.join(kind));
    let missing: String = (files.iter())
        .filter(|(file, _)| !folder.as_ref().is_some_and(|folder| folder.join(file).is_file()))
        .map(|(file, source)| format!("\n  {kind}/{file}, from GitHub's {source}"))
        .collect();
    folder.filter(|_| missing.is_empty()).ok_or(MissingFiles(missing))
}

/// Not in /tmp, which may be memory: there, syncing costs nothing.
pub fn folder_on_disk() -> Result<tempfile::TempDir> {
    let target = root().join("target");
    std::fs::create_dir_all(&target)?;
    Ok(tempfile::Builder::new().prefix("bench-").tempdir_in(target)?)
}

pub fn cargo() -> Command {
    let mut cargo = command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` sets these for xtask. Build scripts watch them, so passing them on would rebuild.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(root());
    cargo
}

/// Builds only these packages' tests from now on. None means all.
pub fn narrow_to(packages: Vec<String>) {
    PACKAGES.get_or_init(|| packages);
}

/// Selects as `cargo test --workspace` does: another selection means other features, and a rebuild.
fn cargo_test(also: &[&str]) -> Command {
    let mut cargo = cargo();
    cargo.args(["test", "--tests"]);
    match PACKAGES.get().filter(|packages| !packages.is_empty()) {
        Some(packages) => cargo.args(packages.iter().flat_map(|package| ["-p", package])).args(also),
        None => cargo.arg("--workspace"),
    };
    cargo
}

/// The `duebridge` binary that the tests use.
pub fn binary() -> Result<PathBuf> {
    binary_of("duebridge", "duebridge")
}

pub fn binary_of(package: &str, name: &str) -> Result<PathBuf> {
    built(cargo_test(&["-p", package]).arg("--no-run"), name)
}

/// Builds it, unless one is given.
pub fn release_binary(given: Option<&Path>) -> Result<PathBuf> {
    match given {
        Some(binary) => binary.canonicalize().with_context(|| format!("cannot find {}", binary.display())),
        None => release_binary_of("duebridge", "duebridge"),
    }
}

pub fn release_binary_of(package: &str, name: &str) -> Result<PathBuf> {
    built(cargo().args(["build", "--release", "--locked", "-p", package, "--bin", name]), name)
}

fn built(cargo: &mut Command, name: &str) -> Result<PathBuf> {
    let messages = output(cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()))?;
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    artifacts
        .filter(|artifact| artifact["target"]["name"] == name && artifact["profile"]["test"] == false)
        .find_map(|artifact| artifact["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no `{name}` binary"))
}

/// The name of the tests that write a release's record. No other filter runs them.
pub const RECORDING: &str = "record_this_release";

/// Runs the ignored tests whose names hold `filter`, with the variables set. Fails if there is none.
pub fn ignored_tests(filter: &str, variables: &[(&str, &str)]) -> Result<()> {
    let mut cargo = cargo_test(&[]);
    cargo.args(["--quiet", "--no-fail-fast", "--", "--ignored", "--format=pretty", filter]);
    if filter != RECORDING {
        cargo.args(["--skip", RECORDING]);
    }
    cargo.envs(public_data().map(|folder| ("DUEBRIDGE_PUBLIC_DATA", folder))).envs(variables.iter().copied());
    let mut child = cargo.stdout(Stdio::piped()).spawn().context("cannot start cargo")?;
    let mut passed = 0;
    for line in BufReader::new(child.stdout.take().context("cargo has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let summary = line.strip_prefix("test result: ok. ");
        let count = summary.and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
        passed += count.unwrap_or(0);
        if count != Some(0) && !line.is_empty() && line != "running 0 tests" {
            println!("{line}");
        }
    }
    ensure!(child.wait()?.success(), "the tests matching `{filter}` failed");
    ensure!(passed > 0, "no ignored test matches `{filter}`");
    Ok(())
}
