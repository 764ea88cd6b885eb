//! What runs on the AWS stack use.

use anyhow::Result;

use super::Args;
use crate::interop::aws::{python, run_with_stack};
use crate::{lambda, workspace};

/// The Lambdas' CPU and memory, with the whole stack on moto. `--binary` is a `duebridge-lambda`.
pub fn run(args: &Args) -> Result<()> {
    let build = || workspace::release_binary_of("duebridge-aws", lambda::BINARY);
    let bootstrap = args.binary.clone().map_or_else(build, Ok)?;
    let items = args.items.unwrap_or(30_000).to_string();
    run_with_stack(python()?.args(["-m", "tests.cost", &items]), &bootstrap)
}

/// On a simulated table, which takes any size. `--runs` is the number of ordinary days. Counts do not depend on
/// the build, so this takes that of the tests.
pub fn units(args: &Args) -> Result<()> {
    let (items, days) = (args.items.unwrap_or(100_000).to_string(), args.runs.to_string());
    let variables =
        [("DUEBRIDGE_TEST_ITEMS", &*items), ("DUEBRIDGE_TEST_DAYS", &days), ("RUST_TEST_NOCAPTURE", "1")];
    workspace::ignored_tests("tests::cost::", &variables)
}
