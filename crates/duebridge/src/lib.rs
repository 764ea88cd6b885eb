//! A hub with handlers of your own, for what a model file cannot say.
//!
//! A [`GroupingHandler`] sees each raw item as it is loaded, and a [`PublicationHandler`] each row before it
//! is sent. `examples/handlers` has a program for each.
//!
//! ```no_run
//! use duebridge::{GroupingHandler, Hub, RawItem};
//!
//! struct WithoutTestCustomers;
//!
//! impl GroupingHandler for WithoutTestCustomers {
//!     fn group(&self, item: RawItem) -> Result<Vec<RawItem>, String> {
//!         let is_test = item.fields.get("name").is_some_and(|name| name == "TEST");
//!         Ok(if is_test { Vec::new() } else { vec![item] })
//!     }
//! }
//!
//! let hub = Hub::builder("hub.toml", "data")
//!     .secrets("secrets")
//!     .grouping_handler("customers", WithoutTestCustomers)
//!     .start("127.0.0.1:8090")?;
//! hub.run_until_signal()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use duebridge_hub::{
    GroupingHandler, Hub, HubBuilder, Moved, PublicationHandler, RawItem, StartError, Verdict,
};
