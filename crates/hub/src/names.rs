//! Refuses a name of a pool, feed, target or type that the hub does not have.

use duebridge_config::suggestion;

pub(crate) fn check_known<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a String>,
) -> Result<(), String> {
    position(what, name, known.into_iter().map(String::as_str)).map(drop)
}

/// Where `name` stands among the known ones.
pub(crate) fn position<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Result<usize, String> {
    let known: Vec<&str> = known.into_iter().collect();
    let found = known.iter().position(|known| *known == name);
    found.ok_or_else(|| format!("there is no {what} `{name:.64}`; {}", suggestion(name, known)))
}
