//! The copy of a release's stored formats and interfaces that later versions are tested against.

use std::fs;

use anyhow::{Result, ensure};

use crate::interop::aws::Moto;
use crate::postgres::Postgres;
use crate::workspace;

/// Record what this version stores and offers, in crates/duebridge/tests/releases
#[derive(clap::Args)]
pub struct Args {
    /// Replace this version's record, which is right only until it is released
    #[arg(long)]
    replace: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let tests = workspace::root().join("crates/duebridge/tests");
    let release = tests.join("releases").join(env!("CARGO_PKG_VERSION"));
    ensure!(
        args.replace || !release.exists(),
        "{} exists. Raise the version in Cargo.toml, or give --replace if this one is not released yet",
        release.display()
    );
    // Apart until it is whole, so that a failure leaves the old record as it was.
    let staging = tempfile::tempdir_in(&tests)?;
    let draft = staging.path().join("release");
    let (postgres, moto, into) = (Postgres::start()?, Moto::start()?, draft.to_string_lossy());
    let own = [moto.variable(), ("DUEBRIDGE_TEST_RECORD_INTO", &into)];
    workspace::ignored_tests(workspace::RECORDING, &[&postgres.variables()[..], &own].concat())?;
    if release.exists() {
        fs::remove_dir_all(&release)?;
    }
    fs::create_dir_all(tests.join("releases"))?;
    fs::rename(&draft, &release)?;
    println!("{}", release.display());
    Ok(())
}
