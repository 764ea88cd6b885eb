//! A line on standard error that shows how far a run has come, if that is a terminal.

use std::sync::Arc;
use std::time::Duration;

use duebridge_collector::Host;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

/// The line goes when the host does.
pub(crate) fn show_progress(host: &mut Host) {
    let line = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if line.is_hidden() {
        return;
    }
    line.set_style(
        ProgressStyle::with_template("{spinner} {elapsed_precise} {msg}").unwrap_or_else(|_| line.style()),
    );
    line.enable_steady_tick(Duration::from_millis(120));
    host.progress = Some(Arc::new(move |manifest| {
        let (read, stored) = (HumanCount(manifest.received), HumanCount(manifest.stored));
        line.set_message(format!("{}: {read} read, {stored} stored", manifest.object));
    }));
}
