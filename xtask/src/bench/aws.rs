//! What runs on the AWS stack use, counted on moto. `--binary` is a `duebridge-lambda`.

use anyhow::Result;

use super::Args;
use crate::interop::aws::{python, run_with_stack};
use crate::{lambda, workspace};

pub fn run(args: &Args) -> Result<()> {
    let build = || workspace::release_binary_of("duebridge-aws", lambda::BINARY);
    let bootstrap = args.binary.clone().map_or_else(build, Ok)?;
    let items = args.items.unwrap_or(30_000).to_string();
    run_with_stack(python()?.args(["-m", "tests.cost", &items]), &bootstrap)
}
