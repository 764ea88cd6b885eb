//! The engine behind an HTTP API, for sources that push.

#[allow(dead_code, unused_imports)]
mod input;
