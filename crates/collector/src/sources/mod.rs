//! A host's sources, each wrapped as the host needs it.

mod read_ahead;
mod staged;

use std::sync::Arc;

use duebridge_engine::source::Source;
use duebridge_source_odata::{ODataSource, PageArchive};

use self::read_ahead::ReadAhead;
use self::staged::Staged;
use crate::{Host, Next};

pub(crate) fn of(host: &Host) -> Vec<Arc<dyn Source>> {
    let sap = ODataSource {
        client: host.sap.as_ref().map(|sap| Arc::new(sap.side_by_side(host.overlap.clone()))),
        selection: Arc::new(host.selection()),
        archive: PageArchive(host.raw.clone()),
    };
    let wrap = |source: Arc<dyn Source>| -> Arc<dyn Source> {
        match (host.only, &host.overlap) {
            (Some(stage), _) => {
                Arc::new(Staged { source, archive: host.raw.clone(), fetches: stage == Next::Collect })
            }
            (None, Some(threads)) => Arc::new(ReadAhead::new(source, &**threads)),
            (None, None) => source,
        }
    };
    host.sources.iter().cloned().chain([Arc::new(sap) as _]).map(wrap).collect()
}
