//! Keeps CRDs in step with the Deployment that needs them.
//!
//! `run`, `sync` and `plan` share one path, which [`engine`] drives: [`observe`] reads the cluster and
//! the source into a snapshot, [`plan`] decides without I/O, [`execute`] writes, and [`report`] tells.
//! What is particular to Karpenter sits behind [`profile::Profile`].
//!
//! The library exists for the binary and its tests. It is not a stable interface.

pub mod cli;
pub mod cluster;
pub mod engine;
pub mod execute;
mod memory;
pub mod model;
pub mod observe;
pub mod operator;
pub mod plan;
pub mod profile;
pub mod report;
pub mod source;
