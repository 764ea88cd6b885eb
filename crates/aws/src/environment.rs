//! The process's environment.

/// An empty variable counts as unset, as pipelines leave them.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
