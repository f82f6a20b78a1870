//! The rights that a sync needs beyond those of a fresh install, and how to give all that are missing at once.

use std::collections::{BTreeMap, BTreeSet};

use super::CrdPlan;
use crate::model::api::Spec;
use crate::model::crd::group_of;
use crate::model::rights::Right;

/// The groups whose objects the chart's ClusterRole always covers.
pub const GRANTED_GROUPS: [&str; 4] =
    ["karpenter.sh", "karpenter.k8s.aws", "karpenter.azure.com", "autoscaling.x-k8s.io"];

pub const TO_PLAN: &[&str] = &["list"];
pub const TO_SYNC: &[&str] = &["get", "list", "watch", "patch"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    /// On the objects of these groups, with the CRDs of each as far as they are known.
    pub groups: BTreeMap<String, BTreeSet<String>>,
    /// On the Secrets of this namespace.
    pub helm_namespace: Option<String>,
}

impl Rights {
    pub fn needed(spec: &Spec, crds: &[CrdPlan]) -> Self {
        let mut groups =
            BTreeMap::<_, BTreeSet<_>>::from_iter(spec.groups.iter().map(|group| (group.clone(), [].into())));
        for name in crds.iter().filter(|crd| crd.is_managed()).map(|crd| &crd.wanted.name) {
            groups.entry(group_of(name).to_owned()).or_default().insert(name.clone());
        }
        Self { groups, helm_namespace: spec.helm_release().map(|release| release.namespace.clone()) }
    }

    pub fn beyond_the_defaults(mut self) -> Self {
        self.groups.retain(|group, _| !GRANTED_GROUPS.contains(&group.as_str()));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.helm_namespace.is_none()
    }

    pub fn cover(&self, right: &Right) -> bool {
        let is_on_records = right.resource == "secrets" && right.group.is_empty();
        self.groups.contains_key(&right.group)
            || (is_on_records && self.helm_namespace.is_some() && right.namespace == self.helm_namespace)
    }

    pub fn on_secrets(&self) -> Option<Right> {
        Some(Right { namespace: Some(self.helm_namespace.clone()?), ..Right::new("list", "", "secrets") })
    }

    /// Such as `rbac.extraGroups: [a.example, b.example]`.
    pub fn as_chart_values(&self) -> String {
        let groups = Vec::from_iter(self.groups.keys().map(String::as_str)).join(", ");
        let groups = (!groups.is_empty()).then(|| format!("rbac.extraGroups: [{groups}]"));
        let secrets = self.helm_namespace.as_ref().map(|name| format!("rbac.helmReleaseNamespaces: [{name}]"));
        Vec::from_iter(groups.into_iter().chain(secrets)).join(" and ")
    }

    /// For whoever does not run under the chart's roles.
    pub fn as_rules(&self, verbs: &[&str]) -> String {
        let groups = Vec::from_iter(self.groups.keys());
        let objects = (!groups.is_empty())
            .then(|| format!("{{apiGroups: {groups:?}, resources: [\"*\"], verbs: {verbs:?}}} to the ClusterRole"));
        let secrets = self.helm_namespace.as_ref().map(|name| {
            format!("{{apiGroups: [\"\"], resources: [\"secrets\"], verbs: [\"get\", \"list\", \"watch\"]}} to a Role in namespace {name}")
        });
        Vec::from_iter(objects.into_iter().chain(secrets)).join(" and ")
    }
}
