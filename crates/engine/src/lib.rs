//! Load, compose and publish.
