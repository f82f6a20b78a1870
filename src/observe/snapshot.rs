//! Everything that a plan is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Workload;
use crate::model::api::Spec;
use crate::model::crd::{Installed, group_of};
use crate::model::version::{self, Line, Version};
use crate::profile::{self, Profile};
use crate::source::Release;

/// Whether the controller can convert, beyond what its Deployment shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Converter {
    #[default]
    AsDeployed,
    /// Its own release declares no webhook, so any webhook port that it has is for admission.
    Absent,
    /// The snapshot is of a future release, whose Deployment cannot be seen yet.
    Assumed,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub spec: Spec,
    /// Absent only when the version is pinned and the controller is not installed yet.
    pub workload: Option<Workload>,
    /// The release that the CRDs should be of.
    pub release: Rc<Release>,
    /// The names of all CRDs in the cluster.
    pub names: BTreeSet<String>,
    /// Those that the release ships or the sync owns.
    pub installed: BTreeMap<String, Rc<Installed>>,
    /// CRDs that are those of a newer release.
    pub ahead: BTreeMap<String, Version>,
    /// CRDs that were changed after the wanted release was in place, and not to a newer one.
    pub drifted: BTreeSet<String>,
    /// CRDs of other groups that equal one of the source's releases.
    pub recognised: BTreeSet<String>,
    /// CRDs that another CRDSync manages, with its name.
    pub claimed: BTreeMap<String, String>,
    pub converter: Converter,
    /// The source's releases. Read only when a route may be needed.
    pub available: Rc<BTreeSet<Version>>,
    /// A release that moves stored objects to a version that the wanted release serves.
    pub stepping_stone: Option<Version>,
    /// The kind and name of each admission webhook configuration, when the profile asks for them.
    pub admission_webhooks: Vec<(String, String)>,
}

impl Snapshot {
    /// A snapshot of a cluster that has nothing.
    pub fn new(spec: Spec, release: Rc<Release>) -> Self {
        Self {
            spec,
            release,
            workload: None,
            names: BTreeSet::new(),
            installed: BTreeMap::new(),
            ahead: BTreeMap::new(),
            drifted: BTreeSet::new(),
            recognised: BTreeSet::new(),
            claimed: BTreeMap::new(),
            converter: Converter::default(),
            available: Rc::default(),
            stepping_stone: None,
            admission_webhooks: Vec::new(),
        }
    }

    pub fn profile(&self) -> &'static dyn Profile {
        profile::of(&self.spec)
    }

    pub fn target(&self) -> &Version {
        &self.release.version
    }

    pub fn controller_version(&self) -> Option<&Version> {
        self.workload.as_ref()?.running()
    }

    /// Whether a CRD is in one of the sync's own groups.
    pub fn owns(&self, crd: &str) -> bool {
        let group = group_of(crd);
        match self.spec.groups.is_empty() {
            true => self.profile().owns_by_default(group),
            false => self.spec.groups.iter().any(|own| own == group),
        }
    }

    /// Whether a CRD is among [`Self::installed`] if it exists.
    pub fn reads(&self, crd: &str) -> bool {
        self.release.crds.contains_key(crd) || self.owns(crd)
    }

    /// The source's last release of a line, or `1.0.x` if it has none.
    pub fn newest_of(&self, line: Line) -> String {
        let newest = self.available.iter().rfind(|version| version::line(version) == line);
        newest.map_or(format!("{}.{}.x", line.0, line.1), Version::to_string)
    }
}
