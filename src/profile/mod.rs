//! What differs from one add-on to the next. The defaults suit any add-on; Karpenter overrides them.

mod karpenter;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Container;
use serde_json::Value;

use crate::model::api::Spec;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::version::{Line, Range, Version};
use crate::observe::{Snapshot, Workload};
use crate::plan::Probe;
use crate::source::Release;

/// The name of the CRDSync that `run` creates, and that `sync` and `plan` act as without a file.
pub const DEFAULT_SYNC: &str = karpenter::NAME;

pub fn of(spec: &Spec) -> &'static dyn Profile {
    if karpenter::is_meant_by(spec) { &karpenter::Karpenter } else { &AddOn }
}

/// What a cluster shows of which build of the add-on it runs.
pub struct Evidence<'a> {
    pub image: Option<&'a str>,
    pub crds: &'a BTreeSet<String>,
}

/// Where a controller's conversion webhook can be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Service {
        name: String,
        port: i32,
    },
    /// The pods serve a webhook, and no Service leads to it.
    NoService,
    Off,
}

/// A rule of an add-on's upgrade path: objects that must not exist when certain releases arrive.
pub struct Fence {
    /// The controller versions that it refuses.
    pub ranges: Vec<Range>,
    /// Whether the snapshot's release is behind it.
    pub applies: bool,
    pub probe: Probe,
}

pub trait Profile {
    /// The label selector that finds the Deployment when the spec does not name it.
    fn selector(&self) -> Option<&'static str> {
        None
    }

    /// How much a container looks like the controller; 0 for not at all.
    fn likeness(&self, container: &Container, deployment: &str) -> u8 {
        let repository =
            container.image.as_deref().map(|image| crate::observe::split_image(image).0).unwrap_or_default();
        2 * u8::from(container.name == deployment || repository.rsplit('/').next() == Some(deployment))
            + u8::from(["controller", "manager"].contains(&container.name.as_str()))
    }

    /// Whether the operator's `--source` is meant for this add-on.
    fn takes_default_source(&self) -> bool {
        false
    }

    fn built_in_source(&self, _evidence: &Evidence<'_>) -> Result<&'static str> {
        Err(Finding::new(
            Reason::InvalidSpec,
            "A sync for another add-on has no built-in source",
            "Set spec.source.url",
        ))
    }

    /// Refuses a release that is not meant for this cluster.
    fn vet(&self, _release: &Release, _evidence: &Evidence<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether a group is owned when the spec lists none.
    fn owns_by_default(&self, _group: &str) -> bool {
        false
    }

    /// Whether a CRD outside the release has a bearing on the plan.
    fn is_witness(&self, _crd: &str) -> bool {
        false
    }

    /// The platform that owns a CRD of the release in this cluster, if one does.
    fn platform_owner(&self, _crd: &str, _snapshot: &Snapshot) -> Option<&'static str> {
        None
    }

    /// The Helm release and namespace to fall back on, if the CRDs get a Helm owner without being asked.
    fn helm_default(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Whether a webhook that is already configured stays as it is. Many add-ons patch theirs in from outside `crds/`.
    fn keeps_configured_webhook(&self) -> bool {
        true
    }

    /// Finds the webhook that a release declares with the given `service`.
    fn endpoint(&self, workload: &Workload, declared: &Value) -> Endpoint {
        let on_declared_port = workload.service_ports().filter(|(_, port)| declared["port"] == port.port);
        let best = on_declared_port.min_by_key(|(name, _)| declared["name"] != *name);
        best.map_or(Endpoint::Off, |(name, port)| Endpoint::Service { name: name.to_owned(), port: port.port })
    }

    fn fences(&self, _snapshot: &Snapshot) -> Vec<Fence> {
        Vec::new()
    }

    /// The controller versions that are known not to serve an API version of a CRD.
    fn not_serving(&self, _crd: &str, _api_version: &str, _snapshot: &Snapshot) -> Vec<Range> {
        Vec::new()
    }

    /// The minor line that moves objects out of `api_version` on the way to `target`, where that is known.
    fn stop_for(&self, _api_version: &str, _target: &Version, _snapshot: &Snapshot) -> Option<Line> {
        None
    }

    /// Whether [`Self::warnings`] needs [`Snapshot::admission_webhooks`].
    fn wants_admission_webhooks(&self, _snapshot: &Snapshot) -> bool {
        false
    }

    fn warnings(&self, _snapshot: &Snapshot) -> Vec<Finding> {
        Vec::new()
    }
}

struct AddOn;

impl Profile for AddOn {}
