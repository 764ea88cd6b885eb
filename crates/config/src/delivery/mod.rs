//! Where rows go, and in what form.

mod api;
mod reply;
mod settings;

pub use api::{ApiSettings, BodyForm, DeleteRoute, HttpMethod};
pub use reply::{ApiNames, JobSettings, ReplyForm, ResultSettings};
pub use settings::{CsvSettings, Delivery, DeliveryMethod, Retry, SftpSettings, is_formula};
