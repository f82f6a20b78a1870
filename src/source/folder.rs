//! A folder of `NAME-VERSION.tgz` archives or `VERSION/crds/` folders.

use std::collections::BTreeSet;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use super::file::{File, MAX_RELEASE_BYTES, Role, role, room_after};
use super::{Location, Result, SourceError, archive};
use crate::model::crd::sha256;
use crate::model::version::{self, Version};

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub chart: Option<String>,
}

impl Folder {
    pub fn versions(&self) -> Result<BTreeSet<Version>> {
        Ok(self.releases()?.into_iter().map(|(version, _)| version).collect())
    }

    /// The CRD files of a release.
    pub fn files(&self, version: &Version) -> Result<Vec<File>> {
        let mut paths = self.releases()?.into_iter().filter(|(own, _)| own == version).map(|(_, path)| path);
        let Some(mut first) = paths.next() else {
            let location = Location::Folder { path: self.path.clone(), chart: self.chart.clone() }.to_string();
            return Err(SourceError::NotFound { location, version: version.clone() });
        };
        let mut files = read(&first)?;
        for path in paths {
            let others = read(&path)?;
            // A chart without a crds/ folder may lie beside the one that has it.
            if files.is_empty() {
                (first, files) = (path, others);
            } else if !others.is_empty() && digests(&others) != digests(&files) {
                let cause = format!("and {} both hold release {version}, with different CRDs", path.display());
                let remedy = "Remove one, or name the chart with spec.source.chart";
                return Err(SourceError::invalid(&first.display().to_string(), cause, remedy));
            }
        }
        Ok(files)
    }

    fn releases(&self) -> Result<Vec<(Version, PathBuf)>> {
        let mut releases = Vec::new();
        for entry in std::fs::read_dir(&self.path).map_err(|error| unreadable(&self.path, &error))? {
            let entry = entry.map_err(|error| unreadable(&self.path, &error))?;
            let version = entry.file_name().to_str().and_then(|name| version_in(name, self.chart.as_deref()));
            releases.extend(version.map(|version| (version, entry.path())));
        }
        releases.sort();
        Ok(releases)
    }
}

fn read(release: &Path) -> Result<Vec<File>> {
    if release.is_dir() {
        unpacked(release)
    } else {
        archive::crd_files(&release.display().to_string(), open(release)?)
    }
}

fn digests(files: &[File]) -> BTreeSet<String> {
    files.iter().map(|file| sha256(&file.bytes)).collect()
}

/// Hidden names are passed over, which covers the `..data` folders of a mounted ConfigMap.
fn version_in(name: &str, chart: Option<&str>) -> Option<Version> {
    if name.starts_with('.') {
        return None;
    }
    let Some(stem) = name.strip_suffix(".tgz").or_else(|| name.strip_suffix(".tar.gz")) else {
        return version::parse(name);
    };
    let mut after_names = stem.match_indices('-').filter(|(at, _)| chart.is_none_or(|chart| stem[..*at] == *chart));
    version::parse(stem).or_else(|| after_names.find_map(|(at, _)| version::parse(&stem[at + 1..])))
}

fn unpacked(chart: &Path) -> Result<Vec<File>> {
    let mut release = archive::Unpacked::default();
    let is_worth_a_look = |entry: &walkdir::DirEntry| match entry.depth() {
        0 => true,
        1 => entry.file_name() == "crds" || entry.file_name() == "charts",
        _ => !entry.file_name().as_encoded_bytes().starts_with(b"."),
    };
    for entry in
        walkdir::WalkDir::new(chart).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_worth_a_look)
    {
        let entry = entry.map_err(|error| unreadable(chart, &error))?;
        let (path, name) = (entry.path(), entry.path().display().to_string());
        match role(path.strip_prefix(chart).unwrap_or(path)) {
            _ if !entry.file_type().is_file() => {}
            Role::Other => {}
            Role::Subchart => release.add(&name, open(path)?)?,
            Role::Crds => {
                let (room, mut bytes) = (room_after(&release.files), Vec::new());
                open(path)?.take(room as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
                if bytes.len() > room {
                    return Err(SourceError::too_large(chart.join("crds").display().to_string(), MAX_RELEASE_BYTES));
                }
                release.files.push(File { name, bytes });
            }
        }
    }
    Ok(release.files)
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
            assert_eq!(version_in(name, None), Some(Version::new(1, 2, 3)), "{name}");
        }
        for name in ["..data", "._chart-1.2.3.tgz", "chart-1.2.3.tgz.prov", "README.md", "1.2"] {
            assert_eq!(version_in(name, None), None, "{name}");
        }
        let of_web = ["web-1.2.3.tgz", "web-crds-1.2.3.tgz", "db-1.2.3.tgz"].map(|name| version_in(name, Some("web")));
        assert_eq!(of_web, [Some(Version::new(1, 2, 3)), None, None]);
    }
}
