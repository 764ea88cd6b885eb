//! The hub through its HTTP API, with the sandbox's Loader as its target.

mod api;
mod automatic;
mod changed_settings;
mod composition;
mod idocs;
mod items;
mod loads;
mod lookups;
mod settings;
mod targets;
mod world;
