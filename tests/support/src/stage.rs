//! Steps that many stories share.

use std::fmt::Display;

use super::*;

/// The CRDSync that the operator creates by itself.
pub const KARPENTER: &str = "karpenter";
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

impl Cluster {
    /// A cluster in which the Deployment may make any move, so that the operator's own checks are what is tested.
    pub fn without_guards() -> Self {
        let cluster = Self::start();
        cluster.install_operator_without_guards();
        cluster
    }

    /// Deploys a release, starts the operator, and waits until it has the CRDs in place.
    #[track_caller]
    pub fn settled_at(&self, releases: &Releases, version: &str) -> Operator {
        self.deploy(&releases.workload(version));
        let operator = self.operator(releases).start();
        self.await_release(releases, version);
        operator
    }

    /// Moves the Deployment, and waits for the operator to follow.
    #[track_caller]
    pub fn upgrade_to(&self, releases: &Releases, version: &str) {
        self.deploy(&releases.workload(version));
        self.await_release(releases, version);
    }

    /// Waits for `Ready`, which must then be the truth.
    #[track_caller]
    pub fn await_release(&self, releases: &Releases, version: &str) -> Status {
        let status = self.await_in_sync(KARPENTER, version);
        self.assert_crds(releases, version);
        status
    }

    /// Deploys a controller whose pods then serve the conversion webhook.
    pub fn deploy_with_webhook(&self, workload: &Workload) -> Webhook {
        self.deploy(workload);
        Webhook::start(self, workload)
    }

    #[track_caller]
    pub fn no_crd_changes<T>(&self, during: impl FnOnce() -> T) -> T {
        let before = self.crd_revisions();
        let result = during();
        assert_eq!(self.crd_revisions(), before, "a CRD was written");
        result
    }

    /// The JSON of `plan`, whatever its outcome.
    #[track_caller]
    pub fn plan_json(&self, source: impl Display, args: &[&str]) -> Value {
        self.cli("plan", source).args(args).args(&["-o", "json"]).output().json()
    }

    /// A file for `-f`.
    pub fn spec_file(&self, spec: Value) -> String {
        self.file("crdsync.json", crdsync("from-a-file", spec).to_string())
    }

    /// The Helm release that may adopt a CRD, as `namespace/name`.
    pub fn helm_owner(&self, crd: &str) -> Option<String> {
        let metadata = self.crd(crd)["metadata"].take();
        let [namespace, name] = [HELM_NAMESPACE, HELM_RELEASE].map(|key| text(&metadata["annotations"][key]));
        (metadata["labels"][MANAGED_BY] == "Helm").then(|| format!("{namespace}/{name}"))
    }

    /// Edits NodePool's schema by hand, in a way that no release has it.
    pub fn tamper_with_node_pools(&self) {
        let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/weight/maximum";
        self.edit_crd(NODEPOOLS, &json!([{"op": "replace", "path": path, "value": 7}]));
    }

    /// A person's `kubectl patch`.
    pub fn edit_crd(&self, name: &str, patch: &Value) {
        self.patch(&format!("{}?fieldManager=kubectl-patch", crd_path(name)), patch);
    }

    /// Lets the operator read and migrate the objects of further API groups.
    pub fn let_operator_manage(&self, groups: &[&str]) {
        let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch", "patch"]}]);
        self.grant(OPERATOR, OPERATOR, &format!("manage-{}", groups[0]), rules);
    }
}

/// A CRD as the Helm release `namespace/name` would have installed it.
pub fn owned_by_helm(crd: Value, namespace: &str, name: &str) -> Value {
    let annotations = json!({HELM_RELEASE: name, HELM_NAMESPACE: namespace});
    merged(crd, json!({"metadata": {"labels": {MANAGED_BY: "Helm"}, "annotations": annotations}}))
}

/// The entry of a CRD in the JSON of a plan.
#[track_caller]
pub fn planned<'a>(plan: &'a Value, crd: &str) -> &'a Value {
    items(&plan["crds"]).iter().find(|entry| entry["name"] == crd).unwrap_or_else(|| panic!("no {crd} in {plan}"))
}

/// A release's CRDs as the documents of one YAML file.
pub fn manifest_of(releases: &Releases, version: &str) -> String {
    let files = releases.crd_files(version);
    files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect::<Vec<_>>().join("---\n")
}

/// A v1beta1 NodePool whose nodes never expire. Without conversion, v1 would silently make that 720h.
pub fn lasting_node_pool() -> Value {
    merged(node_pool("v1beta1", "lasting"), json!({"spec": {"disruption": {"expireAfter": "Never"}}}))
}
