//! The hub through its HTTP API, with the sandbox's Loader as its target.

mod api;
mod automatic;
mod bounds;
mod changed_settings;
mod composition;
mod customers;
mod erasure;
mod idocs;
mod items;
mod loads;
mod lookups;
mod replays;
mod settings;
mod targets;
mod trees;
mod world;
