//! Reads the cluster and the source. It returns whole values, and judges nothing.

mod crds;
pub mod deployments;
pub mod facts;
pub mod rights;
pub mod scan;
pub mod survey;
pub mod syncs;

pub use self::crds::{CrdReader, Freshness, Index, installed, read_crd};
