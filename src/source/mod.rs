//! Where releases come from: an OCI registry, a chart repository, a folder, a web address or Helm's own records.
//!
//! A [`Catalog`] asks the backend of that kind for a release's files, has `parser` read them, and keeps
//! the result in `cache`. A remote request passes through `queue`, `auth` and `http`, in that order.

mod archive;
mod auth;
mod cache;
mod catalog;
mod error;
mod file;
mod folder;
mod helm;
mod http;
mod index;
mod location;
mod oci;
mod parser;
mod queue;
mod repository;
mod web;

use std::path::PathBuf;

pub use auth::PullSecret;
pub use cache::SharedCaches;
pub use catalog::Catalog;
pub use error::SourceError;
pub use helm::History;
pub use location::Location;
pub use parser::parsing_turn;
pub use queue::Priority;

pub use crate::model::release::Release;

type Result<T, E = SourceError> = std::result::Result<T, E>;

/// The flags that say how to reach a source.
#[derive(Clone, Default)]
pub struct SourceOptions {
    pub default: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub registry_config: Option<PathBuf>,
    /// Set when several clusters are read in one run.
    pub shared_caches: Option<SharedCaches>,
}
