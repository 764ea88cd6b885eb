//! Interop suites, benchmarks and packaging.

fn main() {}
