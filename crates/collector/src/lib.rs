//! One run: SAP's deltas through the engine to the Loader.
