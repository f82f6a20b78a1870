//! A folder of `NAME-VERSION.tgz` archives or `VERSION/crds/` folders.

use std::collections::BTreeSet;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use super::file::{File, MAX_RELEASE_BYTES, is_manifest};
use super::{Result, SourceError, archive};
use crate::model::crd::sha256;
use crate::model::version::{self, Version};

pub fn versions(folder: &Path) -> Result<BTreeSet<Version>> {
    Ok(releases(folder)?.into_iter().map(|(version, _)| version).collect())
}

/// The CRD files of a release.
pub fn files(folder: &Path, version: &Version) -> Result<Vec<File>> {
    let mut paths = releases(folder)?.into_iter().filter(|(own, _)| own == version).map(|(_, path)| path);
    let Some(mut first) = paths.next() else {
        return Err(SourceError::NotFound { location: folder.display().to_string(), version: version.clone() });
    };
    let mut files = read(&first)?;
    for path in paths {
        let others = read(&path)?;
        // A chart without a crds/ folder may lie beside the one that has it.
        if files.is_empty() {
            (first, files) = (path, others);
        } else if !others.is_empty() && digests(&others) != digests(&files) {
            let cause = format!("and {} both hold release {version}, with different CRDs", path.display());
            let remedy = "Remove one, or give each add-on its own folder";
            return Err(SourceError::invalid(&first.display().to_string(), cause, remedy));
        }
    }
    Ok(files)
}

fn read(release: &Path) -> Result<Vec<File>> {
    if release.is_dir() {
        unpacked(&release.join("crds"))
    } else {
        archive::crd_files(&release.display().to_string(), open(release)?)
    }
}

fn digests(files: &[File]) -> BTreeSet<String> {
    files.iter().map(|file| sha256(&file.bytes)).collect()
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
    if name.starts_with('.') {
        return None;
    }
    match name.strip_suffix(".tgz").or_else(|| name.strip_suffix(".tar.gz")) {
        Some(stem) => {
            version::parse(stem).or_else(|| stem.match_indices('-').find_map(|(at, _)| version::parse(&stem[at + 1..])))
        }
        None => version::parse(name),
    }
}

fn unpacked(crds: &Path) -> Result<Vec<File>> {
    if !crds.exists() {
        return Ok(Vec::new());
    }
    let (mut files, mut room) = (Vec::new(), MAX_RELEASE_BYTES);
    let visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = walkdir::WalkDir::new(crds).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible);
    for entry in walk {
        let entry = entry.map_err(|error| unreadable(crds, &error))?;
        if !entry.file_type().is_file() || !is_manifest(entry.path()) {
            continue;
        }
        let (name, mut bytes) = (entry.path().display().to_string(), Vec::new());
        open(entry.path())?
            .take(room as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| unreadable(entry.path(), &error))?;
        if bytes.len() > room {
            return Err(SourceError::too_large(crds.display().to_string(), MAX_RELEASE_BYTES));
        }
        room -= bytes.len();
        files.push(File { name, bytes });
    }
    Ok(files)
}

fn open(path: &Path) -> Result<std::fs::File> {
    std::fs::File::open(path).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &dyn std::error::Error) -> SourceError {
    SourceError::Unreadable { path: path.into(), cause: error.to_string() }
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
