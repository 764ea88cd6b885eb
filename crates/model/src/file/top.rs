//! The top level of a model file.

use crate::error::{Checked, SourceFile, Span};
use crate::tree::Node;

const FORMAT: i64 = 1;
const MAX_FILE_BYTES: usize = 1 << 20;
pub(super) const SETTINGS: [&str; 12] = [
    "format",
    "description",
    "extends",
    "constants",
    "tables",
    "raw",
    "items",
    "rows",
    "blocking",
    "summaries",
    "examples",
    "example_defaults",
];

/// The last of `files`, if this version can read it.
pub(super) fn parse(files: &[SourceFile]) -> Checked<Node> {
    let file = files.len() - 1;
    if files[file].text.len() > MAX_FILE_BYTES {
        return Err(
            Span { file, start: 0, end: 0 }.fault("a model file may be 1 MiB long; is this the right file?")
        );
    }
    let tree = Node::parse(file, &files[file].text)?;
    if let Some(format) = tree.at(&["format"])
        && format.integer()? != FORMAT
    {
        return Err(format
            .span
            .fault(format!("this version reads format {FORMAT}; upgrade Duebridge for a newer one")));
    }
    tree.section(&SETTINGS)?;
    Ok(tree)
}
