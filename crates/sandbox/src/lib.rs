//! A simulated SAP FI-CA utility and Loader, with scripted faults.
