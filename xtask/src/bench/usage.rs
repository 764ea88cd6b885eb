//! What a whole process costs.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::process::{command, output};

pub const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy)]
pub struct Usage {
    /// User and system time, of every thread and waited-for child.
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_mib: f64,
    pub written_mib: f64,
}

/// Runs a program with its output on standard error, and prints the figures of [`Usage`].
#[allow(unsafe_code)]
pub fn measure(program: &OsStr, arguments: &[OsString]) -> Result<()> {
    let started = Instant::now();
    let child = Command::new(program).args(arguments).stdout(std::io::stderr()).spawn();
    let id = child.with_context(|| format!("cannot start {}", program.display()))?.id().cast_signed();
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, both pointers outlive the call, and nothing else waits for the child.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(id, &raw mut status, 0, &raw mut usage), usage)
    };
    let wall = started.elapsed().as_secs_f64();
    ensure!(waited == id && status == 0, "{} ended with {}", program.display(), ExitStatus::from_raw(status));
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    // Linux counts these in KiB and in blocks of 512 bytes.
    let (peak, written) = (usage.ru_maxrss as f64 * 1024.0 / MIB, usage.ru_oublock as f64 * 512.0 / MIB);
    println!("{}", serde_json::json!([cpu, wall, peak, written]));
    Ok(())
}

/// A command for [`Usage::of`]. A child's peak memory starts at its parent's, so a fresh, small xtask starts it.
pub fn measured(program: &Path) -> Result<Command> {
    let mut parent = command(std::env::current_exe()?);
    parent.arg("measure").arg("--").arg(program);
    Ok(parent)
}

impl Usage {
    /// Runs a [`measured`] command to its end. What it printed is shown only if it fails.
    pub fn of(command: &mut Command) -> Result<Self> {
        let [cpu_seconds, wall_seconds, peak_mib, written_mib] = serde_json::from_str(&output(command)?)?;
        Ok(Self { cpu_seconds, wall_seconds, peak_mib, written_mib })
    }

    /// Of a process that still runs, from Linux's `/proc`.
    pub fn so_far(id: u32, started: Instant) -> Result<Self> {
        let wall_seconds = started.elapsed().as_secs_f64();
        let number = |file: &str, after: &str, index: usize| -> Result<f64> {
            let text = std::fs::read_to_string(format!("/proc/{id}/{file}"))?;
            let word = text.split_once(after).and_then(|(_, rest)| rest.split_whitespace().nth(index));
            Ok(word.with_context(|| format!("/proc/{id}/{file} has no {after}"))?.parse()?)
        };
        Ok(Self {
            // User and system time, in hundredths of a second.
            cpu_seconds: (number("stat", ") ", 11)? + number("stat", ") ", 12)?) / 100.0,
            wall_seconds,
            peak_mib: number("status", "VmHWM:", 0)? * 1024.0 / MIB,
            written_mib: number("io", "write_bytes:", 0)? / MIB,
        })
    }

    /// Each figure's own median.
    pub fn median(runs: &[Self]) -> Self {
        let middle = |figure: fn(&Self) -> f64| {
            let mut figures: Vec<f64> = runs.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        Self {
            cpu_seconds: middle(|run| run.cpu_seconds),
            wall_seconds: middle(|run| run.wall_seconds),
            peak_mib: middle(|run| run.peak_mib),
            written_mib: middle(|run| run.written_mib),
        }
    }
}

/// Prints a Markdown table.
pub fn table(title: &str, rows: &[(impl AsRef<str>, Usage)]) {
    println!("\n| {title:<44} |   CPU s |  Wall s | Peak MiB | Written MiB |");
    println!("|{:-<46}|--------:|--------:|---------:|------------:|", "");
    for (name, Usage { cpu_seconds, wall_seconds, peak_mib, written_mib }) in rows {
        let name = name.as_ref();
        println!(
            "| {name:<44} | {cpu_seconds:7.2} | {wall_seconds:7.2} | {peak_mib:8.0} | {written_mib:11.1} |"
        );
    }
    println!();
}

/// A miss is no error: times drift with the machine's load.
pub fn goal(what: &str, measured: f64, most: f64) {
    println!(
        "{what}: {measured:.2} (goal: at most {most:.2}, {})",
        if measured <= most { "met" } else { "MISSED" }
    );
}
