//! The files of a release, before they are parsed.

use std::path::Path;

use crate::model::yaml::is_manifest;

/// The most that one release may be as a download, and the most that its CRD files may add up to.
pub const MAX_RELEASE_BYTES: usize = 16 << 20;

/// A file of a release, named so that a person can find it.
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// How many more bytes a release may have.
pub fn room_after(files: &[File]) -> usize {
    MAX_RELEASE_BYTES.saturating_sub(files.iter().map(|file| file.bytes.len()).sum())
}

/// What a file is to a chart.
#[derive(PartialEq, Eq)]
pub enum Role {
    /// It is in the `crds/` of the chart or of a subchart, as Helm installs both.
    Crds,
    /// A packaged subchart.
    Subchart,
    Other,
}

/// `path` starts at the chart's own folder.
pub fn role(path: &Path) -> Role {
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    let mut rest = parts.as_slice();
    loop {
        match rest {
            // Helm passes over such a subchart.
            [charts, name, ..] if charts == "charts" && name.starts_with(['_', '.']) => return Role::Other,
            [charts, name] if charts == "charts" && name.ends_with(".tgz") => return Role::Subchart,
            [charts, _, inner @ ..] if charts == "charts" => rest = inner,
            [crds, _, ..] if crds == "crds" && is_manifest(path) => return Role::Crds,
            _ => return Role::Other,
        }
    }
}
