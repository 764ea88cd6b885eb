//! The engine behind an HTTP API, for sources that push.
