//! Where releases come from: an OCI registry, a folder or a web address.
//!
//! A [`Catalog`] asks one backend (`oci`, `web` or `folder`) for a release's files, has `parser` read them, and keeps
//! the result in `cache`. A remote request passes through `queue`, `auth` and `http`, in that order.

mod archive;
mod auth;
mod cache;
mod catalog;
mod error;
mod file;
mod folder;
mod http;
mod location;
mod oci;
mod parser;
mod queue;
mod web;

use std::path::PathBuf;

pub use auth::PullSecret;
pub use catalog::Catalog;
pub use error::SourceError;
pub use location::Location;
pub use queue::Priority;

pub use crate::model::release::Release;

type Result<T, E = SourceError> = std::result::Result<T, E>;

/// The flags that say how to reach a source.
#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    pub default: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub registry_config: Option<PathBuf>,
}
