//! Keeps a receivables platform in step with SAP FI-CA.
