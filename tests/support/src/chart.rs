//! Real Helm, and charts that treat CRDs as upstream's two do.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{Cluster, Outcome, Releases, Workload, isolated, read_yaml, scratch, take, text, tool, write_file};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    pub fn program(self) -> PathBuf {
        tool(if self == Helm::V3 { "helm3" } else { "helm4" }, "helm")
    }
}

impl Cluster {
    pub fn helm(&self, helm: Helm, args: &[&str]) -> Outcome {
        Outcome::of(self.command(helm.program()).args(args))
    }

    /// `helm upgrade --install`, with no flag that forces anything.
    pub fn helm_install(&self, helm: Helm, release: &str, chart: &Chart, namespace: &str) -> Outcome {
        self.helm(helm, &["upgrade", "--install", release, &chart.path(), "-n", namespace, "--create-namespace"])
    }
}

/// A chart in a temporary folder.
pub struct Chart {
    folder: tempfile::TempDir,
    archive_name: String,
}

/// Karpenter's chart versions, and so its tags, carry a `v` before 0.35.
pub fn chart_version(release: &str) -> String {
    let prefix = if semver::Version::parse(release).unwrap() < semver::Version::new(0, 35, 0) { "v" } else { "" };
    format!("{prefix}{release}")
}

impl Chart {
    /// Like `karpenter`: the workload, and the CRDs in `crds/`, which Helm never upgrades.
    pub fn karpenter(releases: &Releases, version: &str) -> Self {
        Self::karpenter_with(releases, version, &releases.workload(version))
    }

    pub fn karpenter_with(releases: &Releases, version: &str, workload: &Workload) -> Self {
        let chart = Self::new("karpenter", &chart_version(version));
        chart.copy_crds(releases, version, "crds");
        for (file, object) in [("service", &workload.service), ("deployment", &workload.deployment)] {
            let mut object: Value = object.clone();
            take(&mut object, "/metadata/namespace");
            chart.write(&format!("templates/{file}.yaml"), serde_saphyr::to_string(&object).unwrap());
        }
        chart
    }

    /// Like `karpenter-crd`: the CRDs as templates, which Helm owns, upgrades and deletes.
    pub fn karpenter_crd(releases: &Releases, version: &str) -> Self {
        let chart = Self::new("karpenter-crd", version);
        // Included rather than pasted, since a description may hold `{{`.
        for file in chart.copy_crds(releases, version, "files") {
            chart.write(&format!("templates/{file}"), format!("{{{{ .Files.Get \"files/{file}\" }}}}\n"));
        }
        chart
    }

    /// A real add-on's chart: its CRDs, those of its subcharts, and its workload.
    pub fn add_on(releases: &Releases, version: &str) -> Self {
        let source = releases.path().join(version);
        let metadata = read_yaml(source.join("Chart.yaml")).remove(0);
        let chart = Self { folder: scratch(), archive_name: format!("{}-{version}.tgz", text(&metadata["name"])) };
        for entry in
            walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file())
        {
            chart.write(entry.path().strip_prefix(&source).unwrap().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
        // As upstream's charts have it. Helm would try to install that file.
        chart.write(".helmignore", "crds/kustomization.yaml\n");
        // Included rather than pasted, since an argument may hold `{{`.
        chart.write("templates/workload.yaml", "{{ .Files.Get \"workload.yaml\" }}\n");
        chart
    }

    /// One with no file but `Chart.yaml`.
    pub fn new(name: &str, version: &str) -> Self {
        let chart = Self { folder: scratch(), archive_name: format!("{name}-{version}.tgz") };
        let metadata = json!({"apiVersion": "v2", "name": name, "version": version, "appVersion": version});
        chart.write("Chart.yaml", serde_saphyr::to_string(&metadata).unwrap());
        chart
    }

    fn copy_crds(&self, releases: &Releases, version: &str, folder: &str) -> Vec<String> {
        let copy = |file: &PathBuf| {
            let name = file.file_name().unwrap().to_string_lossy().into_owned();
            self.write(&format!("{folder}/{name}"), fs::read(file).unwrap());
            name
        };
        releases.crd_files(version).iter().map(copy).collect()
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        write_file(self.folder.path().join(path), contents);
    }

    pub fn path(&self) -> String {
        self.folder.path().display().to_string()
    }

    /// `helm package`, which makes the archive that `helm pull` saves.
    pub fn package(&self, into: &Path) -> PathBuf {
        let home = scratch();
        let mut helm = isolated(Helm::V3.program(), home.path());
        Outcome::of(helm.args(["package", &self.path(), "--destination"]).arg(into)).succeeds();
        into.join(&self.archive_name)
    }
}
