//! Benchmarks of the built binary.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::workspace;

type Benchmark = fn(&Args) -> Result<()>;

#[rustfmt::skip]
const BENCHMARKS: &[(&str, Benchmark)] = &[
];

/// Measure the release binary
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "collector")]
    #[arg(value_parser = PossibleValuesParser::new(BENCHMARKS.iter().map(|benchmark| benchmark.0)))]
    name: String,
    /// The size of the data, in place of the benchmark's own
    #[arg(long)]
    items: Option<u64>,
    /// Measure this binary instead of building one
    #[arg(long)]
    binary: Option<PathBuf>,
}

impl Args {
    fn binary(&self) -> Result<PathBuf> {
        self.binary.as_ref().map_or_else(workspace::release_binary, |binary| Ok(binary.canonicalize()?))
    }
}

pub fn run(args: &Args) -> Result<()> {
    BENCHMARKS.iter().filter(|(name, _)| *name == args.name).try_for_each(|(_, benchmark)| benchmark(args))
}
