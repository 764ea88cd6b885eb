//! Finds pages in the raw archive, whose names are `raw/DAY/RUN/FILE`.

use duebridge_engine::CHUNK;
use duebridge_ports::Archive;
use jiff::civil::Date;

use crate::RunError;

/// The days that have pages, oldest first.
pub(super) fn days(archive: &dyn Archive) -> Result<Vec<Date>, RunError> {
    let (mut days, mut after) = (Vec::new(), None::<String>);
    while let Some(name) = archive.list("raw/", after.as_deref(), 1)?.pop() {
        let day = name.split('/').nth(1).and_then(|day| day.parse::<Date>().ok());
        days.extend(day);
        // No run's id sorts after a tilde.
        after = Some(day.map(|day| format!("raw/{day}/~")).filter(|end| *end > name).unwrap_or(name));
    }
    Ok(days)
}

/// The names of a day's pages, or of those of one run on that day.
pub(super) fn pages(archive: &dyn Archive, day: Date, run: Option<&str>) -> Result<Vec<String>, RunError> {
    let prefix = run.map_or_else(|| format!("raw/{day}/"), |run| format!("raw/{day}/{run}/"));
    let mut names = Vec::<String>::new();
    loop {
        let chunk = archive.list(&prefix, names.last().map(String::as_str), CHUNK)?;
        let last = chunk.len() < CHUNK;
        names.extend(chunk);
        if last {
            return Ok(names);
        }
    }
}
