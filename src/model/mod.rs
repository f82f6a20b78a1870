//! Plain values: versions, CRDs, schemas, workloads and findings. Nothing here has a client.

pub mod api;
pub mod backoff;
pub mod command;
pub mod crd;
pub mod finding;
pub mod helm;
pub mod manifest;
pub mod progress;
pub mod release;
pub mod resource;
pub mod rights;
pub mod version;
pub mod workload;
pub mod yaml;
