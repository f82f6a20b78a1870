//! Keeps CRDs in step with the Deployment that needs them.
//!
//! `run`, `sync` and `plan` share one driver, [`reconcile`]. Imports point only downwards in this list:
//!
//! | Module | Job |
//! |---|---|
//! | [`cli`], [`operator`] | Arguments and terminal; Lease, watches and one worker for each CRDSync. |
//! | [`reconcile`] | The driver: observe, plan, check, execute. |
//! | [`report`] | Status, metrics, text and JSON from a finished result. No I/O. |
//! | [`execute`] | The steps that write. |
//! | [`observe`] | Reads, and judges nothing. |
//! | [`plan`] | Decides, without I/O. |
//! | [`source`], [`cluster`] | Clients for releases and for the API server. |
//! | [`model`] | Plain values. |
//!
//! The library exists for the binary and its tests. It is not a stable interface.

pub mod cli;
pub mod cluster;
pub mod execute;
mod memory;
pub mod model;
pub mod observe;
pub mod operator;
pub mod plan;
pub mod reconcile;
pub mod report;
pub mod source;
