//! Advice for a name that is not known.

/// More would drown the message.
const MOST_LISTED: usize = 30;

/// The name that `typed` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| -> String {
        name.chars().take(80).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
    };
    let typed = plain(typed);
    let likeness = |name: &str| {
        let name = plain(name);
        let part = typed.len() >= 3 && (name.starts_with(&typed) || name.ends_with(&typed));
        strsim::normalized_damerau_levenshtein(&typed, &name).max(if part { 0.65 } else { 0.0 })
    };
    let scored = names.into_iter().map(|name| (likeness(name), name)).filter(|(score, _)| *score >= 0.6);
    scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

/// The remedy for an unknown name: the nearest of `names`, or else a list of them.
pub fn suggestion<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    match nearest(typed, names.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if names.is_empty() => "none is defined".into(),
        None => format!("use one of `{}`", names[..names.len().min(MOST_LISTED)].join("`, `")),
    }
}
