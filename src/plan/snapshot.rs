//! Everything that a plan is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::jiff::Timestamp;

use super::deployment::{self, Choice};
use super::karpenter::{self, History, PoolExpiries};
use crate::model::api::{CrdStatus, Spec, Status};
use crate::model::crd::records::Applied;
use crate::model::crd::{Definition, Dialect, Installed, group_of};
use crate::model::finding::Finding;
use crate::model::helm::HelmRecord;
use crate::model::release::Release;
use crate::model::resource::{ReadFailure, Resource};
use crate::model::version::{self, Version};
use crate::model::workload::Workload;

/// What the cluster alone shows. It can be had while the source is down.
#[derive(Clone, Debug)]
pub struct ClusterState {
    pub spec: Spec,
    /// What the CRDSync last reported. All of it is checked against the cluster before use.
    pub status: Status,
    pub deployment: Choice,
    /// The newest revision of the Helm release that the spec names.
    pub helm_record: Option<HelmRecord>,
    /// The groups that a sync for another add-on owns when its spec names none.
    pub chart_groups: BTreeSet<String>,
    /// The names of all CRDs in the cluster.
    pub names: BTreeSet<String>,
    /// Those that the sync owns or has reported on, and in a [`Snapshot`], those that the release ships.
    pub installed: BTreeMap<String, Rc<Installed>>,
    /// CRDs that another CRDSync manages, with its name.
    pub claimed: BTreeMap<String, String>,
    pub pool_expiries: PoolExpiries,
    pub dialect: Dialect,
    /// By the API server's clock.
    pub now: Timestamp,
}

/// Whether the spec alone shows a CRD to be in one of the sync's own groups.
pub(super) fn owns(spec: &Spec, crd: &str) -> bool {
    let group = group_of(crd);
    if spec.groups.is_empty() {
        return karpenter::is_meant_by(spec) && group.starts_with(karpenter::GROUP_PREFIX);
    }
    spec.groups.iter().any(|own| own == group)
}

/// Whether a CRD has a bearing on the plan, whichever release is wanted.
pub fn depends_on(spec: &Spec, status: &Status, crd: &str) -> bool {
    owns(spec, crd) || status.crd_states.iter().any(|reported| reported.name == crd)
}

impl ClusterState {
    /// A cluster that has no CRD yet.
    pub fn new(spec: Spec, status: Status, deployment: Choice, helm_record: Option<HelmRecord>) -> Self {
        let mut cluster = Self {
            spec,
            status: Status::default(),
            deployment,
            helm_record,
            chart_groups: BTreeSet::new(),
            names: BTreeSet::new(),
            installed: BTreeMap::new(),
            claimed: BTreeMap::new(),
            pool_expiries: PoolExpiries::default(),
            dialect: Dialect::LATEST,
            now: Timestamp::now(),
        };
        cluster.learn_groups(status.crds.iter());
        cluster.status = status.numbered_by(cluster.chart());
        cluster
    }

    /// Takes the chart's groups from its CRDs.
    pub fn learn_groups<'a>(&mut self, crds: impl Iterator<Item = &'a String>) {
        if self.spec.groups.is_empty() && !self.is_karpenter() {
            self.chart_groups = super::release::own_groups(crds);
        }
    }

    pub fn is_karpenter(&self) -> bool {
        karpenter::is_meant_by(&self.spec)
    }

    /// The chart whose versions the releases are. `None` where they are the image's.
    pub fn chart(&self) -> Option<&str> {
        deployment::followed_chart(&self.spec, self.helm_record.as_ref())
    }

    /// Which release has which API version, where that is known.
    pub fn history(&self) -> Option<&'static History> {
        History::of(self)
    }

    pub fn workload(&self) -> Option<&Workload> {
        self.deployment.workload.as_ref().ok()
    }

    /// Whether the Helm release has a workload that was not found, so that nothing is known of its pods.
    pub fn has_unseen_pods(&self) -> bool {
        self.workload().is_none() && self.helm_record.as_ref().is_some_and(|record| record.has_workloads)
    }

    /// The version of the Deployment's pod template.
    pub fn running(&self) -> Option<&Version> {
        self.workload()?.running()
    }

    /// Whether a CRD is in one of the sync's own groups.
    pub fn owns(&self, crd: &str) -> bool {
        owns(&self.spec, crd) || self.chart_groups.contains(group_of(crd))
    }

    /// The installed CRDs in the sync's own groups.
    pub fn owned(&self) -> impl Iterator<Item = &Rc<Installed>> {
        self.installed.values().filter(|live| self.owns(&live.def.name))
    }

    /// What the status last said of a CRD, if its spec is still the same.
    pub fn reported(&self, live: &Installed) -> Option<&CrdStatus> {
        let is_about_it = |crd: &&CrdStatus| crd.name == live.def.name && crd.digest.as_ref() == Some(&live.def.digest);
        self.status.crd_states.iter().find(is_about_it)
    }

    /// The latest release that a CRD's spec is known to be of, by our annotation or our status.
    pub fn known_release(&self, live: &Installed) -> Option<Version> {
        let reported = self.reported(live).and_then(|reported| version::parse(reported.release.as_ref()?));
        live.written_for().filter(|_| self.last_applied(live).is_some()).max(reported)
    }

    /// What we last wrote, unless its release was numbered otherwise than this sync's are.
    pub fn last_applied(&self, live: &Installed) -> Option<Applied> {
        live.last_applied().filter(|applied| applied.chart.as_deref() == self.chart())
    }
}

/// Where the wanted release's CRDs were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A folder, or Helm's records.
    Local,
    /// A source whose every pull takes time, and may be rationed.
    Remote,
    /// The source fails, and the installed CRDs are still those that the status vouches for.
    Cluster,
}

/// The cluster, the wanted release, and whatever else the plan has asked for.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub cluster: ClusterState,
    pub release: Rc<Release>,
    pub origin: Origin,
    pub facts: Facts,
}

impl Deref for Snapshot {
    type Target = ClusterState;

    fn deref(&self) -> &ClusterState {
        &self.cluster
    }
}

/// Something that a decision depends on, and that has not been read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Release(Version),
    /// The versions that the source lists.
    Versions,
    ObjectCount(Resource),
    /// Whether every object can be read through that API version.
    WholeList(Resource),
    /// Those of a namespace.
    Services(String),
    AdmissionWebhooks,
    /// An installer has just written a CRD, and may be about to write the next.
    AnotherLook,
}

#[derive(Clone, Debug)]
pub enum Fetched<T> {
    Found(T),
    /// The source has none that can be used.
    Missing,
    /// The source is down, so it may well have one.
    Unreachable(Finding),
}

/// The answers to a plan's needs. It starts empty in every round, so that no plan depends on what a cache holds.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub releases: BTreeMap<Version, Fetched<Rc<Release>>>,
    pub versions: Option<Fetched<Rc<BTreeSet<Version>>>>,
    pub object_counts: BTreeMap<Resource, Result<usize, ReadFailure>>,
    pub whole_lists: BTreeMap<Resource, Result<(), ReadFailure>>,
    pub services: BTreeMap<String, Vec<Service>>,
    /// The kind and name of each admission webhook configuration.
    pub admission_webhooks: Option<Vec<(String, String)>>,
    /// By digest, the form in which this API server stores a CRD, where a dry run has shown it to differ.
    pub stored_forms: BTreeMap<String, Arc<Definition>>,
}

impl Snapshot {
    pub fn target(&self) -> &Version {
        &self.release.version
    }

    /// Whether the CRDs of another release than the controller's are asked for, by `--to` or a pin.
    pub fn controller_has_yet_to_move(&self) -> bool {
        self.running().is_some_and(|running| running != self.target())
    }

    pub fn other_release(&self, version: &Version) -> Result<&Fetched<Rc<Release>>, Need> {
        self.facts.releases.get(version).ok_or_else(|| Need::Release(version.clone()))
    }

    /// A list that fails counts as one that has objects.
    pub fn has_objects(&self, live: &Installed) -> Result<bool, Need> {
        let Some(resource) = live.def.objects() else { return Ok(true) };
        let count = self.facts.object_counts.get(&resource).ok_or(Need::ObjectCount(resource))?;
        Ok(*count != Ok(0))
    }

    pub fn whole_list(&self, resource: Resource) -> Result<&Result<(), ReadFailure>, Need> {
        self.facts.whole_lists.get(&resource).ok_or(Need::WholeList(resource))
    }

    pub fn services(&self, namespace: &str) -> Result<&[Service], Need> {
        self.facts.services.get(namespace).map(Vec::as_slice).ok_or_else(|| Need::Services(namespace.to_owned()))
    }

    pub fn stored_form(&self, def: Arc<Definition>) -> Arc<Definition> {
        self.facts.stored_forms.get(&def.digest).cloned().unwrap_or(def)
    }

    /// Takes in what dry runs have shown of how the API server stores CRDs.
    pub fn learn_stored_forms(&mut self, forms: BTreeMap<String, Arc<Definition>>) {
        self.facts.stored_forms.extend(forms);
        let crds = self.release.crds.iter().map(|(name, def)| (name.clone(), self.stored_form(def.clone()))).collect();
        self.release = Rc::new(Release { version: self.target().clone(), crds });
    }
}
