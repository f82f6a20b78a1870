//! Keeps CRDs in step with the Deployment that needs them.
