//! What Helm's record of a release says, apart from its CRDs. The release's values are no part of it.

use super::api::HelmReleaseRef;
use super::finding::named;
use super::version::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HelmRecord {
    pub release: HelmReleaseRef,
    /// Where its objects are. Flux may keep the record in another namespace.
    pub target_namespace: String,
    /// Helm writes the record before it runs hooks or changes a workload, and keeps it if either fails.
    pub is_deployed: bool,
    /// Whether it is not deployed and the revision that is has the same chart version, so that no label tells them apart.
    pub repeats_version: bool,
    pub has_workloads: bool,
    pub chart: String,
    pub version: Version,
    pub app_version: Option<Version>,
    /// Their files are not in the record.
    pub subcharts: Vec<String>,
    pub has_crds_folder: bool,
    pub has_crds_in_templates: bool,
}

impl HelmRecord {
    /// Whether its subcharts seem to be where its CRDs are, as they are in kube-prometheus-stack.
    pub fn has_crds_in_subchart(&self) -> bool {
        !self.has_crds_in_templates && self.subcharts.iter().any(|name| name.contains("crd"))
    }
}

pub fn title(release: &HelmReleaseRef) -> String {
    named("Helm release", Some(&release.namespace), &release.name)
}

/// The label selector of the Secrets that hold a release's revisions.
pub fn selector(release: &HelmReleaseRef) -> String {
    format!("owner=helm,name={}", release.name)
}
