//! The CRDSync resource. The doc comments on its fields are what `kubectl explain` shows.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::finding::{Finding, Reason, StoredFinding, named};

/// The operator's name: of its Lease, its Events and its own writes.
pub const OPERATOR: &str = "karpenter-crd-operator";

/// The name of the CRDSync that `run` creates.
pub const DEFAULT_SYNC: &str = "karpenter";

pub const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

const CHART_NAME: &str = "^[A-Za-z0-9][-A-Za-z0-9._]*$";
pub const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub const KIND_AND_PATH: &str = "^[A-Z][A-Za-z0-9]*[.].+$";
pub const SUBDOMAIN: &str = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

/// Which Deployment to follow, and where its CRDs come from. An empty spec means "find Karpenter".
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "karpenter-crd-operator.dev",
    version = "v1alpha1",
    kind = "CRDSync",
    plural = "crdsyncs",
    status = "Status",
    doc = "Keeps a set of CRDs in step with the version of a Deployment.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Controller","type":"string","jsonPath":".status.controllerVersion"}"#,
    printcolumn = r#"{"name":"CRDs","type":"string","jsonPath":".status.crdVersion"}"#,
    printcolumn = r#"{"name":"Upgradeable","type":"string","jsonPath":".status.conditions[?(@.type==\"Upgradeable\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new(
    "!has(self.groups) || size(self.groups) == 0 || self.groups.exists(g, g.startsWith('karpenter.')) \
     || (has(self.source) && has(self.source.helmRelease)) \
     || (has(self.deployment) && has(self.deployment.name) && has(self.source) && has(self.source.url))"
).message("a sync for another add-on needs spec.deployment.name and spec.source.url, or spec.source.helmRelease"))]
#[x_kube(validation = Rule::new(
    "!has(self.source) || !has(self.source.chart) || self.source.chart == 'karpenter' || has(self.source.helmRelease) \
     || (has(self.deployment) && has(self.deployment.__namespace__) && has(self.deployment.name))"
).message("spec.source.chart needs spec.deployment.namespace and spec.deployment.name, whose chart label it follows"))]
#[x_kube(validation = Rule::new(
    "!has(self.source) || !has(self.source.helmRelease) || (has(self.groups) && size(self.groups) > 0)"
).message("spec.source.helmRelease needs spec.groups, since whoever can write that release's Secret chooses the CRDs"))]
#[x_kube(validation = Rule::new("!has(self.source) || !has(self.source.helmRelease) || !has(self.version)")
    .message("spec.source.helmRelease follows the release's own version, so spec.version cannot be set"))]
pub struct Spec {
    /// The Deployment to follow. By default, the one labelled app.kubernetes.io/name=karpenter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentRef>,
    /// Where releases come from. By default, the operator's --source, then the provider's public registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceRef>,
    /// A release to use instead of the Deployment's, such as 1.14.1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    #[x_kube(validation = Rule::new("self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+(-[0-9A-Za-z.-]+)?$')")
        .message("must be a full version, such as 1.14.1"))]
    pub version: Option<String>,
    /// The only API groups that this sync writes. By default, it owns Karpenter's, or those of spec.source.chart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253), pattern(SUBDOMAIN)))]
    pub groups: Vec<String>,
    /// The Helm release that may adopt the CRDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub helm: Option<HelmRef>,
    /// Whether CRDs of a newer release go back to the Deployment's: Never (the default) or WhenLossless.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub downgrade: Option<Downgrade>,
    /// Fields whose values may be erased, by kind and path, such as NodePool.spec.replicas.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 1024), pattern(KIND_AND_PATH)))]
    pub accept_loss: Vec<String>,
    /// Keep reporting, and write no CRD and no object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeploymentRef {
    /// Deployment (the default), DaemonSet or StatefulSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<WorkloadKind>,
    /// The Deployment's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(LABEL))]
    pub namespace: Option<String>,
    /// The Deployment's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(SUBDOMAIN))]
    pub name: Option<String>,
    /// The container whose image tag is the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(LABEL))]
    pub container: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    #[default]
    Deployment,
    StatefulSet,
    DaemonSet,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new(
    "!has(self.url) || !self.url.contains('://') || self.url.startsWith('oci://') \
     || (self.url.matches('^https?://') && self.url.contains('{version}') != has(self.chart))"
).message("url must be oci://HOST/PATH, a folder, an https:// address that contains {version}, or with chart, that of a chart repository"))]
#[x_kube(validation = Rule::new("!has(self.chart) || has(self.url) || has(self.helmRelease)").message("chart needs url"))]
#[x_kube(validation = Rule::new("!has(self.helmRelease) || !(has(self.url) || has(self.pullSecret))")
    .message("helmRelease is read from the cluster, so it takes neither url nor pullSecret"))]
pub struct SourceRef {
    /// oci://HOST/PATH, a folder, or an https:// address that contains {version}. With chart, where that chart is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub url: Option<String>,
    /// The chart's name within url, which is then a chart repository, an OCI namespace or a folder of archives.
    /// Releases are then chart versions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 250), pattern(CHART_NAME))]
    pub chart: Option<String>,
    /// Take the CRDs from Helm's own record of this release, instead of from url.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub helm_release: Option<HelmReleaseRef>,
    /// A Docker-config Secret in the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(SUBDOMAIN))]
    pub pull_secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct HelmReleaseRef {
    /// The namespace of the release's Secrets, as `helm list -A` shows it. With Flux, its storage namespace.
    #[schemars(length(max = 63), pattern(LABEL))]
    pub namespace: String,
    /// The release's name.
    #[schemars(length(max = 53), pattern(SUBDOMAIN))]
    pub name: String,
}

impl std::fmt::Display for HelmReleaseRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmRef {
    /// By default, the release that already owns the CRDs, then karpenter-crd.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), pattern(SUBDOMAIN))]
    pub release_name: Option<String>,
    /// By default, that of the release that already owns the CRDs, then the Deployment's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(LABEL))]
    pub release_namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Downgrade {
    Never,
    WhenLossless,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The chart whose versions the releases here are. Absent when they are image tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,
    /// The version that the Deployment runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_version: Option<String>,
    /// The release that the installed CRDs belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crd_version: Option<String>,
    /// The version whose rollout was last seen finished. During a rollout, the old pods are of this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_out_version: Option<String>,
    /// The release that crdStates were judged against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_version: Option<String>,
    /// The state of each CRD of that release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crd_states: Vec<CrdStatus>,
    /// The operator's namespace, which holds spec.source.pullSecret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_namespace: Option<String>,
    /// The Deployment being followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentRef>,
    /// The CRDs that this sync manages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<String>,
    /// How far a storage migration has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migration: Option<MigrationProgress>,
    /// What stands in the way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<StoredFinding>,
    /// What deserves a look.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<StoredFinding>,
    /// Versions that the Deployment cannot safely move to. The upgrade guard reads them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_versions: Vec<RefusedVersions>,
    /// Ready, Reconciling, Stalled and Upgradeable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CrdStatus {
    pub name: String,
    /// Such as Current, Behind, Ahead or AwaitingWebhook.
    pub state: String,
    /// A digest of the installed CRD's spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The release that this spec is known to be of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MigrationProgress {
    /// The CRD whose objects are being rewritten.
    pub crd: String,
    pub done: i64,
    pub total: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RefusedVersions {
    /// The first refused version.
    pub from: String,
    /// The first version past the range. Absent when the range has no end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<String>,
    pub reason: String,
    pub message: String,
}

impl Spec {
    pub fn chart(&self) -> Option<&str> {
        self.source.as_ref()?.chart.as_deref()
    }

    pub fn helm_release(&self) -> Option<&HelmReleaseRef> {
        self.source.as_ref()?.helm_release.as_ref()
    }

    pub fn suspended(&self) -> bool {
        self.suspend == Some(true)
    }

    pub fn allows_downgrade(&self) -> bool {
        self.downgrade == Some(Downgrade::WhenLossless)
    }
}

impl Status {
    /// Without the releases that it names, if those are numbered otherwise: an image's 2.8.3 may be a chart's 1.8.3.
    pub fn numbered_by(mut self, chart: Option<&str>) -> Self {
        if self.chart.as_deref() != chart {
            (self.crd_version, self.rolled_out_version, self.target_version) = (None, None, None);
            self.crd_states.iter_mut().for_each(|crd| crd.release = None);
        }
        self
    }
}

/// A CRDSync as the API server holds it. One that a later release of the operator wrote may not parse, and must not
/// keep the others from being read.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = CRDSync)]
pub struct StoredSync {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: serde_json::Value,
    #[serde(default)]
    status: serde_json::Value,
}

impl StoredSync {
    pub fn spec(&self) -> Result<Spec, Finding> {
        if self.spec.is_null() {
            return Ok(Spec::default());
        }
        serde_path_to_error::deserialize(&self.spec).map_err(|error| {
            let title = named("CRDSync", None, self.metadata.name.as_deref().unwrap_or_default());
            Finding::about(Reason::InvalidSpec, &title, format!("is wrong at spec.{error}"), "Correct that field")
        })
    }

    /// One that does not parse is as good as none, and is written anew.
    pub fn status(&self) -> Status {
        Status::deserialize(&self.status).unwrap_or_default()
    }
}

/// The CRDSync CRD, as `run` applies it and `crds/` holds it.
pub fn definition() -> serde_json::Value {
    use kube::CustomResourceExt as _;
    let mut crd = serde_json::json!(CRDSync::crd());
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    // A CRDSync may leave its spec out, and until a status is written, kstatus must not read it as done.
    root["properties"]["spec"]["default"] = serde_json::json!({});
    root["properties"]["status"]["default"] = serde_json::json!({"observedGeneration": -1});
    crd
}
