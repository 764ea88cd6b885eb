//! Benchmarks of the built binary.

mod aws;
mod collector;
mod held;
mod hub;
mod hub_memory;
mod lock;
mod payment;
mod reconcile;
mod rig;
mod sap;
mod scale;
mod traffic;
mod usage;

mod control;

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::workspace;
use usage::Usage;
pub use usage::measure;

pub const MSGSPEC: &str = "msgspec==0.23.0";
const MOST_MIB: f64 = 150.0;

type Benchmark = fn(&Args) -> Result<()>;

#[rustfmt::skip]
const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("aws", aws::run),
    ("control", control::sqlite),
    ("control-postgres", control::postgres),
    ("collector", collector::with_gzip),
    ("collector-plain", collector::without_gzip),
    ("collector-realistic", collector::realistic),
    ("held", held::run),
    ("hub", hub::run),
    ("hub-memory", hub_memory::run),
    ("lock", lock::run),
    ("payment", payment::run),
    ("reconcile", reconcile::run),
    ("sap", sap::run),
    ("scale", scale::run),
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
    /// For `sap`: another binary, such as an earlier release, that runs on the same data
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// For `sap` and `payment`: how long SAP takes for a full page. A fifth of that is the cost of any request.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(50..=60_000))]
    page_millis: u32,
    /// Of how many runs each figure is the median
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

impl Args {
    fn binary(&self) -> Result<PathBuf> {
        workspace::release_binary(self.binary.as_deref())
    }

    /// Repeats a round of several measurements, and gives the median of each.
    fn medians<const N: usize>(&self, mut round: impl FnMut() -> Result<[Usage; N]>) -> Result<[Usage; N]> {
        let mut rounds = Vec::new();
        for number in 1..=self.runs {
            let usages = round()?;
            eprintln!("round {number} of {}: CPU s {:.2?}", self.runs, usages.map(|usage| usage.cpu_seconds));
            rounds.push(usages);
        }
        Ok(std::array::from_fn(|index| {
            Usage::median(&rounds.iter().map(|round| round[index]).collect::<Vec<_>>())
        }))
    }
}

pub fn run(args: &Args) -> Result<()> {
    BENCHMARKS.iter().filter(|(name, _)| *name == args.name).try_for_each(|(_, benchmark)| benchmark(args))
}
