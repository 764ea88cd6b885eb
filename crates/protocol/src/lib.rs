//! What the roles exchange: desired state, manifests and the lifecycle.
