//! `[[examples]]`: raw rows, and what the model must make of them.

mod expected;
mod given;
mod outcome;

use super::section::id_of;
use super::top::{SETTINGS, parse};
use crate::error::{Checked, SourceFile};
use crate::tree::Node;
use crate::{Model, ModelError};

/// The day of an example that names none, so that no example changes with the calendar.
const DEFAULT_TODAY: jiff::civil::Date = jiff::civil::date(2026, 1, 1);

/// How one example fared.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExampleResult {
    pub name: String,
    pub line: usize,
    /// What differs from the expected, each perhaps several lines long. None if it passed.
    pub differences: Vec<String>,
}

impl Model {
    /// Runs the examples in `text`, which is a model file or holds examples alone.
    pub fn test(&self, file_name: &str, text: &str) -> Result<Vec<ExampleResult>, ModelError> {
        let files = [SourceFile::new(file_name, text)];
        self.run_examples(&files).map_err(|fault| fault.report(&files))
    }

    fn run_examples(&self, files: &[SourceFile]) -> Checked<Vec<ExampleResult>> {
        let tree = parse(files)?;
        let top = tree.section(&SETTINGS)?;
        let run = |node: &Node| {
            let example = node.section(&[
                "name",
                "today",
                "load",
                "rows",
                "dropped",
                "held",
                "unmappable",
                "set_aside",
                "unreadable",
            ])?;
            let name = example.required("name")?;
            let today = example.read("today", given::date)?.unwrap_or(DEFAULT_TODAY);
            let mut state =
                given::compose(self, example.required("load")?, top.get("example_defaults"), today)?;
            for source in example.list("unreadable") {
                state
                    .unreadable
                    .push(id_of(source.text()?, source.span, "raw type", &self.raws, |raw| &raw.name)?);
            }
            Ok(ExampleResult {
                name: name.text()?.to_owned(),
                line: files[0].line(name.span.start),
                differences: expected::compare(self, &example, name.span, &state)?,
            })
        };
        top.list("examples").iter().map(run).collect()
    }
}
