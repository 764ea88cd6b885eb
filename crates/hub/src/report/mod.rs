//! Tells a control plane how the hub is doing, in counts, codes and keys.

mod reporter;
mod runs;
mod state;

pub(crate) use reporter::Reporter;
