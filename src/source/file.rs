//! The files of a release, before they are parsed.

use std::path::Path;

/// The most that one release may be as a download, and the most that its CRD files may add up to.
pub const MAX_RELEASE_BYTES: usize = 16 << 20;

/// A file of a release, named so that a person can find it.
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Helm reads these files of a `crds/` folder. Hidden ones are an editor's, or macOS's.
pub fn is_manifest(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let ending = path.extension().unwrap_or_default();
    !hidden && ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}
