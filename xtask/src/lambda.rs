//! The Lambda's zip.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::process::{command, output};
use crate::workspace;

pub const BINARY: &str = "duebridge-lambda";
/// Amazon Linux 2023 has glibc 2.34.
const NEWEST_GLIBC: (u32, u32) = (2, 34);
const CROSS_BUILD: &str = "Build it with `cargo zigbuild --release -p duebridge-aws --bin duebridge-lambda \
    --target x86_64-unknown-linux-gnu.2.34`, and pass the result as --binary";

/// Build the zip that the AWS stack deploys
#[derive(clap::Args)]
pub struct Args {
    /// Zip this `duebridge-lambda`, built elsewhere or for arm64, and build nothing
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// [default: dist/duebridge-lambda.zip]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let binary = args.binary.map_or_else(|| workspace::release_binary_of("duebridge-aws", BINARY), Ok)?;
    let out = args.out.unwrap_or_else(|| workspace::root().join("dist/duebridge-lambda.zip"));
    check_glibc(&binary)?;
    pack(&binary, &out)?;
    println!("{}", out.display());
    Ok(())
}

/// The same binary always gives the same zip, so that a rebuild alone changes no plan.
pub fn pack(binary: &Path, out: &Path) -> Result<()> {
    let code = fs::read(binary).with_context(|| format!("cannot read {}", binary.display()))?;
    fs::create_dir_all(out.parent().unwrap_or(Path::new(".")))?;
    let mut zip =
        ZipWriter::new(File::create(out).with_context(|| format!("cannot write {}", out.display()))?);
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Deflated).unix_permissions(0o755);
    zip.start_file("bootstrap", options.last_modified_time(DateTime::default()))?;
    zip.write_all(&code)?;
    zip.finish()?;
    Ok(())
}

fn check_glibc(binary: &Path) -> Result<()> {
    let headers = output(command("objdump").arg("-p").arg(binary))?;
    ensure!(
        headers.contains("file format elf64"),
        "{} is not built for Linux. {CROSS_BUILD}",
        binary.display()
    );
    match newest_glibc(&headers) {
        Some((major, minor)) if (major, minor) > NEWEST_GLIBC => {
            bail!("{} needs glibc {major}.{minor}, and Lambda has 2.34. {CROSS_BUILD}", binary.display())
        }
        _ => Ok(()),
    }
}

/// The highest version that `objdump -p` lists as required. The loader does without one flagged as weak.
fn newest_glibc(headers: &str) -> Option<(u32, u32)> {
    let version = |line: &str| {
        let [_hash, flags, _index, name] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let mut numbers = name.strip_prefix("GLIBC_").filter(|_| flags != "0x02")?.split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    };
    headers.lines().filter_map(version).max()
}

#[cfg(test)]
mod tests {
    #[test]
    fn glibc_versions_compare_as_numbers_and_weak_ones_do_not_count() {
        let headers = "  required from libc.so.6:\n    0x0d696919 0x00 05 GLIBC_2.9\n    \
            0x069691b4 0x00 04 GLIBC_2.34\n    0x069691b9 0x02 03 GLIBC_2.39\n    0x09691a75 0x00 02 GLIBC_2.2.5\n";
        assert_eq!(super::newest_glibc(headers), Some((2, 34)));
    }
}
