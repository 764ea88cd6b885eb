//! IDocs in XML, bare or in a SOAP envelope.

mod control;
mod reader;
mod soap;
mod xml;

pub use reader::read_idocs;
pub use soap::Soap;
