//! Folders of releases: the samples in this repository, upstream's real ones, or one that a test puts together.

use std::{
    env, fmt, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Workload, files_in, name_of, repo, scratch, skip, write_file};

/// A folder of `VERSION/crds/*.yaml`. It displays as its path, which is a valid `--source`.
pub struct Releases {
    folder: PathBuf,
    temporary: Option<TempDir>,
}

impl fmt::Display for Releases {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.display().fmt(out)
    }
}

impl Releases {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), temporary: None }
    }

    /// Small stand-ins for Karpenter 1.6.0, 1.7.0, 1.8.0 and 1.9.0.
    pub fn samples() -> Self {
        Self::at(repo("tests/samples"))
    }

    /// Upstream's releases for AWS. Without them the calling test counts as skipped, and should return.
    pub fn aws() -> Option<Self> {
        Self::real("karpenter-aws")
    }

    pub fn azure() -> Option<Self> {
        Self::real("karpenter-azure")
    }

    pub fn real(project: &str) -> Option<Self> {
        let root = env::var_os("KARPENTER_RELEASES").map_or_else(|| repo("../shared/releases"), PathBuf::from);
        let found = root.join(project).canonicalize().ok();
        if found.is_none() {
            skip(&format!("there are no real releases in {}; set KARPENTER_RELEASES", root.join(project).display()));
        }
        found.map(Self::at)
    }

    /// An empty temporary folder.
    pub fn empty() -> Self {
        let temporary = scratch();
        Self { folder: temporary.path().into(), temporary: Some(temporary) }
    }

    /// A temporary copy of some versions, which the test may change.
    pub fn only(&self, versions: &[&str]) -> Self {
        let copy = Self::empty();
        versions.iter().for_each(|version| copy.add(self, version));
        copy
    }

    /// Copies a release in. It appears all at once, as a running operator may be looking.
    pub fn add(&self, from: &Releases, version: &str) {
        let staging = self.writable().join(".staging");
        for entry in walkdir::WalkDir::new(from.folder.join(version)).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                let relative = entry.path().strip_prefix(from.folder.join(version)).unwrap();
                write_file(staging.join(relative), fs::read(entry.path()).unwrap());
            }
        }
        fs::rename(staging, self.folder.join(version)).unwrap();
    }

    /// Writes a file, such as `1.6.0/crds/a.yaml`.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        write_file(self.writable().join(path), contents);
    }

    fn writable(&self) -> &Path {
        self.temporary.as_ref().expect("only a temporary folder of releases may be changed").path()
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Oldest first.
    pub fn versions(&self) -> Vec<String> {
        let parse = |entry: &PathBuf| semver::Version::parse(entry.file_name()?.to_str()?).ok();
        let mut versions: Vec<_> = files_in(&self.folder).iter().filter_map(parse).collect();
        versions.sort();
        versions.iter().map(ToString::to_string).collect()
    }

    /// Those of its subcharts, if it has no `crds/` of its own.
    pub fn crd_files(&self, version: &str) -> Vec<PathBuf> {
        let release = self.folder.join(version);
        let charts = if release.join("crds").exists() { vec![release] } else { files_in(release.join("charts")) };
        charts.iter().flat_map(|chart| files_in(chart.join("crds"))).collect()
    }

    pub fn crds(&self, version: &str) -> Vec<Value> {
        let all = self.crd_files(version).into_iter().flat_map(read_yaml);
        all.filter(|document| document["kind"] == "CustomResourceDefinition").collect()
    }

    pub fn crd(&self, version: &str, name: &str) -> Value {
        self.crds(version).into_iter().find(|crd| name_of(crd) == name).expect("the release has that CRD")
    }

    /// The Deployment and Service that the release's chart renders by default.
    pub fn workload(&self, version: &str) -> Workload {
        Workload::read(&self.folder.join(version).join("workload.yaml"))
    }

    /// The same with `webhook.enabled` set. Upstream's releases have both forms for a few versions only.
    pub fn workload_with_webhook(&self, version: &str, enabled: bool) -> Workload {
        let name = if enabled { "workload-webhook-on.yaml" } else { "workload-webhook-off.yaml" };
        let flipped = self.folder.join(version).join(name);
        let workload = if flipped.exists() { Workload::read(&flipped) } else { self.workload(version) };
        assert_eq!(workload.webhook_port().is_some(), enabled, "{version} has no {name}");
        workload
    }

    /// Upstream's example objects. They reuse names, so each gets its file's name as a prefix.
    pub fn examples(&self, version: &str) -> Vec<Value> {
        let mut examples = Vec::new();
        for file in files_in(self.folder.join(version).join("examples")) {
            let prefix = file.file_stem().unwrap().to_string_lossy().to_lowercase();
            for mut object in read_yaml(&file) {
                object["metadata"]["name"] = format!("{prefix}-{}", name_of(&object)).into();
                examples.push(object);
            }
        }
        examples
    }
}

pub fn read_yaml(file: impl AsRef<Path>) -> Vec<Value> {
    let file = file.as_ref();
    parse_yaml(&fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display())))
}

/// The documents of a YAML text, without the empty ones.
pub fn parse_yaml(yaml: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_str_multiple(yaml).unwrap();
    documents.into_iter().filter(|document| !document.is_null()).collect()
}
