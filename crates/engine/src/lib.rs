//! Load, compose and publish.
//!
//! An [`Engine`] binds a model to a store. A [`Pool`] merges updates into canonical items and marks them
//! pending. A [`Publisher`] turns pending items into one target's rows, and delivers those through its outbox.
//!
//! No step needs a transaction: every write is ordered so that it can stop anywhere and be made again. Only
//! composing and publishing at the same time needs an atomic store.

mod background;
mod compose;
mod error;
mod ledger;
mod pool;
mod publish;
mod spaces;
pub mod store;
mod tally;
pub mod target;
mod totals;
mod walk;

pub use background::Background;
pub use compose::{Composer, Composition, Work, group};
pub use error::Error;
pub use ledger::{Accepted, RowState, Trouble, TroubleKind};
pub use pool::{Engine, Pool, Route};
pub use publish::{
    Commit, IntermediateStates, Ledgers, Plan, PublicationHandler, Publisher, PublisherState, Queued, Seen,
    Settings, Verdict, shape,
};
pub use tally::{Reason, ReasonKind, Tally};
pub use totals::{Total, Totals};

/// How many records are read from an index at a time.
pub const CHUNK: usize = 5000;
