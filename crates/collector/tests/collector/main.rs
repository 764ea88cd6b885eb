mod archive;
mod attempts;
mod bad_loader;
mod changed_variant;
mod clearing;
mod control_plane;
mod custody;
mod dunning;
mod frugal;
mod held;
mod honest_totals;
mod operator;
mod outbox;
mod own_source;
mod reconciliation;
mod sap_quirks;
mod side_by_side;
mod simulation;
mod slices;
mod slow_peers;
mod stale;
mod strangers;
mod sync_status;
mod token_source;
mod watermark;
mod world;

/// The binary's allocator, with which the simulation plays more seeds in the same time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
