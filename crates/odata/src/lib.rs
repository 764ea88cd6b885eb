//! An OData V2 and V4 reader that knows nothing of FI-CA.
