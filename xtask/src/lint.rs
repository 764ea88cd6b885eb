//! Linters and type checkers for the Python and JavaScript in the repository.

use anyhow::Result;

use crate::process::{command, output, run as run_command};
use crate::{tools, workspace};

const RUFF: &str = "ruff==0.17.8";
const MYPY: &str = "mypy==2.5.0";
const TYPESCRIPT: &str = "typescript@7.1.2";
const OXLINT: &str = "oxlint@1.99.0";

pub fn run() -> Result<()> {
    let python = files(&["*.py"])?;
    if !python.is_empty() {
        let bin = tools::python("lint", &[RUFF, MYPY, crate::bench::MSGSPEC])?;
        let tool = |name: &str, arguments: &[&str], files: &[String]| {
            run_command(command(bin.join(name)).current_dir(workspace::root()).args(arguments).args(files))
        };
        tool("ruff", &["check", "--no-cache"], &python)?;
        tool("ruff", &["format", "--check", "--no-cache"], &python)?;
        // The scripts' larger libraries are installed only where the scripts run.
        let strict =
            ["--strict", "--ignore-missing-imports", "--allow-subclassing-any", "--allow-untyped-decorators"];
        tool(
            "mypy",
            &[&strict[..], &["--scripts-are-modules", "--cache-dir=target/mypy"]].concat(),
            &files(&["*.py", ":!*/tests/*"])?,
        )?;
    }
    let scripts = files(&["*.js", "*.mjs", "*.cjs", "*.ts", "*.mts", ":!*.min.js"])?;
    if !scripts.is_empty() {
        let oxlint = tools::npm("lint", &[OXLINT])?.join(".bin/oxlint");
        run_command(command(oxlint).current_dir(workspace::root()).arg("--deny-warnings").args(scripts))?;
    }
    let tsc = tools::npm("typescript", &[TYPESCRIPT])?.join(".bin/tsc");
    let strict = ["--noEmit", "--allowJs", "--checkJs", "--strict", "--target", "es2022"];
    run_command(command(tsc).current_dir(workspace::root()).args(strict).args(files(&["crates/*/src/*.js"])?))
}

fn files(patterns: &[&str]) -> Result<Vec<String>> {
    let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"];
    let names = output(command("git").current_dir(workspace::root()).args(list).args(patterns))?;
    Ok(names.split_terminator('\0').map(str::to_owned).collect())
}
