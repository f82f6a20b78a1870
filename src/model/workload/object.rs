//! A Deployment, DaemonSet or StatefulSet as the API server gives it, with only the fields that matter here.

use k8s_openapi::api::apps::v1::DeploymentCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::pod::{Container, PodTemplate};
use super::{CHART_LABELS, Rollout, VERSION_LABEL};
use crate::model::api::WorkloadKind;
use crate::model::crd::Labels;
use crate::model::finding::named;
use crate::model::resource::Resource;
use crate::model::version::{self, Version};

#[derive(Clone, Debug, Deserialize)]
pub struct WorkloadObject {
    /// The items of a list do not have it.
    #[serde(default)]
    pub kind: WorkloadKind,
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<i32>,
    template: PodTemplate,
}

/// A DaemonSet has its own names for the counts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    desired_number_scheduled: Option<i32>,
    #[serde(alias = "currentNumberScheduled")]
    replicas: i32,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: i32,
    #[serde(alias = "numberAvailable")]
    available_replicas: i32,
    conditions: Vec<DeploymentCondition>,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    pub fn resource(self) -> Resource {
        Resource::new("apps", "v1", &format!("{self}s").to_lowercase(), &self.to_string())
    }
}

impl std::fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl WorkloadObject {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn title(&self) -> String {
        named(&self.kind.to_string(), Some(self.namespace()), self.name())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.metadata.annotations.as_ref()?.get(key)?)
    }

    pub fn pod_labels(&self) -> Option<&Labels> {
        self.spec.template.metadata.labels.as_ref()
    }

    /// Its own label, or else that of its pods.
    pub fn label(&self, key: &str) -> Option<&str> {
        [self.metadata.labels.as_ref(), self.pod_labels()]
            .into_iter()
            .find_map(|labels| Some(labels?.get(key)?.as_str()))
    }

    /// The version in its label `NAME-VERSION`, if the name is that chart's.
    pub fn chart_version(&self, chart: &str) -> Option<Version> {
        let version_in = |key| version::of_chart(self.label(key)?.strip_prefix(chart)?.strip_prefix('-')?);
        CHART_LABELS.into_iter().find_map(version_in)
    }

    pub fn containers(&self) -> &[Container] {
        &self.spec.template.spec.containers
    }

    pub fn service_account(&self) -> &str {
        self.spec.template.spec.service_account_name.as_deref().unwrap_or("default")
    }

    /// What the version is read from, so that a watch can tell an upgrade from a restart.
    pub fn version_inputs(&self) -> Vec<Option<String>> {
        let images = self.containers().iter().map(|container| container.image.as_deref());
        let labels = CHART_LABELS.into_iter().chain([VERSION_LABEL]).map(|key| self.label(key));
        images.chain(labels).map(|input| input.map(str::to_owned)).collect()
    }

    /// As `kubectl rollout status` judges it, except that a replica which is down for good does not hold it open.
    pub fn rollout(&self) -> Rollout {
        let Status { replicas: all, updated_replicas: updated, available_replicas: available, .. } = self.status;
        if self.status.observed_generation.is_none() {
            return Rollout::NotStarted;
        }
        let wanted = self.status.desired_number_scheduled.or(self.spec.replicas).unwrap_or(1);
        let is_observed = self.status.observed_generation >= self.metadata.generation;
        let has_only_new_pods = is_observed && updated >= wanted && all <= updated;
        // The Deployment controller has seen it complete before, or has given up waiting. The others keep no such note.
        let has_ended = self.kind != WorkloadKind::Deployment
            || self.status.conditions.iter().any(|condition| {
                matches!(condition.reason.as_deref(), Some("NewReplicaSetAvailable" | "ProgressDeadlineExceeded"))
            });
        if has_only_new_pods && (available >= updated || (available > 0 && has_ended)) {
            Rollout::Finished
        } else {
            Rollout::InProgress
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(kind: &str, labels: Value, status: Value) -> WorkloadObject {
        let metadata = json!({"generation": 2, "labels": labels});
        serde_json::from_value(json!({"kind": kind, "metadata": metadata, "spec": {"replicas": 3}, "status": status}))
            .unwrap()
    }

    #[test]
    fn a_rollout_ends_with_the_last_old_pod_in_every_kind() {
        let daemons = |updated, available| {
            json!({
                "observedGeneration": 2, "desiredNumberScheduled": 5, "currentNumberScheduled": 5,
                "updatedNumberScheduled": updated, "numberAvailable": available,
            })
        };
        let replicas = |updated| json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": updated, "availableReplicas": 3});
        for (kind, status, rollout) in [
            ("DaemonSet", json!({"desiredNumberScheduled": 0}), Rollout::NotStarted),
            ("DaemonSet", daemons(4, 5), Rollout::InProgress),
            ("DaemonSet", daemons(5, 0), Rollout::InProgress),
            ("DaemonSet", daemons(5, 4), Rollout::Finished),
            ("StatefulSet", replicas(2), Rollout::InProgress),
            ("StatefulSet", replicas(3), Rollout::Finished),
        ] {
            assert_eq!(object(kind, json!({}), status.clone()).rollout(), rollout, "{kind} {status}");
        }
    }

    #[test]
    fn only_the_charts_own_label_gives_its_version() {
        for (labels, version) in [
            (json!({"helm.sh/chart": "web-app-1.2.3-rc.1"}), Some("1.2.3-rc.1")),
            (json!({"chart": "web-app-v1.2.3_0a1b2c3d4e5f"}), Some("1.2.3")),
            (json!({"helm.sh/chart": "web-app-agent-1.2.3"}), None),
            (json!({"app.kubernetes.io/version": "1.2.3"}), None),
        ] {
            let found = object("Deployment", labels, json!({})).chart_version("web-app");
            assert_eq!(found.map(|found| found.to_string()).as_deref(), version);
        }
    }
}
