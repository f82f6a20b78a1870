//! Plain values: versions, CRDs, schemas, workloads and findings. Nothing here has a client.

pub mod api;
pub mod backoff;
pub mod crd;
pub mod finding;
pub mod release;
pub mod version;
pub mod yaml;
