//! The control plane and its console.
