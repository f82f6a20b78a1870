//! A folder of `NAME-VERSION.tgz` archives or `VERSION/crds/` folders.

use std::collections::BTreeSet;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use super::{File, MAX_RELEASE_BYTES, archive, invalid, is_manifest, too_large};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::version::{self, Version};

pub(super) fn versions(folder: &Path) -> Result<BTreeSet<Version>> {
    Ok(releases(folder)?.into_iter().map(|(version, _)| version).collect())
}

/// The CRD files of a release, or `None` if the folder lacks it.
pub(super) fn files(folder: &Path, version: &Version) -> Result<Option<Vec<File>>> {
    let mut found: Option<(PathBuf, Vec<File>)> = None;
    for (_, path) in releases(folder)?.into_iter().filter(|(own, _)| own == version) {
        let files = match path.is_dir() {
            true => unpacked(&path.join("crds"))?,
            false => archive::crd_files(&path.display().to_string(), open(&path)?)?,
        };
        let contents =
            |files: &[File]| files.iter().map(|file| crate::model::crd::sha256(&file.bytes)).collect::<BTreeSet<_>>();
        // A chart without a crds/ folder may lie beside the one that has it.
        match found.as_ref().filter(|(_, earlier)| !earlier.is_empty()) {
            None => found = Some((path, files)),
            Some((_, earlier)) if files.is_empty() || contents(earlier) == contents(&files) => {}
            Some((first, _)) => {
                let cause = format!("and {} both hold release {version}, with different CRDs", path.display());
                return Err(invalid(
                    &first.display().to_string(),
                    cause,
                    "Remove one, or give each add-on its own folder",
                ));
            }
        }
    }
    Ok(found.map(|(_, files)| files))
}

fn releases(folder: &Path) -> Result<Vec<(Version, PathBuf)>> {
    let mut releases = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(|error| unreadable(folder, &error))? {
        let entry = entry.map_err(|error| unreadable(folder, &error))?;
        releases.extend(entry.file_name().to_str().and_then(version_in).map(|version| (version, entry.path())));
    }
    releases.sort();
    Ok(releases)
}

/// Hidden names are passed over, which covers the `..data` folders of a mounted ConfigMap.
fn version_in(name: &str) -> Option<Version> {
    match name.strip_suffix(".tgz").or_else(|| name.strip_suffix(".tar.gz")) {
        _ if name.starts_with('.') => None,
        Some(stem) => {
            version::parse(stem).or_else(|| stem.match_indices('-').find_map(|(at, _)| version::parse(&stem[at + 1..])))
        }
        None => version::parse(name),
    }
}

fn unpacked(crds: &Path) -> Result<Vec<File>> {
    let (mut files, mut room) = (Vec::new(), MAX_RELEASE_BYTES);
    let visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = walkdir::WalkDir::new(crds).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible);
    for entry in walk.filter(|_| crds.exists()) {
        let entry = entry.map_err(|error| unreadable(crds, &error))?;
        if !entry.file_type().is_file() || !is_manifest(entry.path()) {
            continue;
        }
        let (name, mut bytes) = (entry.path().display().to_string(), Vec::new());
        open(entry.path())?
            .take(room as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| unreadable(entry.path(), &error))?;
        room =
            room.checked_sub(bytes.len()).ok_or_else(|| too_large(&crds.display().to_string(), MAX_RELEASE_BYTES))?;
        files.push(File { name, bytes });
    }
    Ok(files)
}

fn open(path: &Path) -> Result<std::fs::File> {
    std::fs::File::open(path).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &dyn std::error::Error) -> Finding {
    let remedy = "Check that the source's folder exists and is readable; a registry's address starts with oci://";
    Finding::new(Reason::SourceUnavailable, format!("Could not read {}: {error}", path.display()), remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_their_release() {
        for name in ["1.2.3", "v1.2.3", "chart-1.2.3.tgz", "my-2-chart-v1.2.3.tgz", "chart-1.2.3.tar.gz"] {
            assert_eq!(version_in(name), Some(Version::new(1, 2, 3)), "{name}");
        }
        for name in ["..data", "._chart-1.2.3.tgz", "chart-1.2.3.tgz.prov", "README.md", "1.2"] {
            assert_eq!(version_in(name), None, "{name}");
        }
    }
}
