//! Which of Karpenter's releases has which API version. It is known for AWS and Azure.

use super::CONVERTED;
use super::provider::{self, Evidence};
use crate::model::version::{self, Range, Version};
use crate::plan::ClusterState;

/// The first release that has neither v1beta1 nor a webhook.
pub(super) const WITHOUT_BETA: Version = Version::new(1, 1, 0);
/// The first release that ignores Provisioners.
pub(super) const WITHOUT_ALPHA: Version = Version::new(0, 33, 0);

/// A 0.x line whose later patches serve v1 too, and convert it.
pub(super) struct Backport {
    minor: u64,
    first: u64,
    /// Patches before this one turn a pinned AMI alias into `@latest`.
    keeps_alias: u64,
    last: u64,
}

pub struct History {
    /// The only line with both Provisioners and NodePools.
    pub(super) last_with_alpha: Option<Version>,
    backports: &'static [Backport],
    /// From here on, the controller uses v1 and the CRDs store it.
    pub(super) first_v1: Version,
    /// The last release that still converts v1beta1.
    pub last_converting: Version,
}

static AWS: History = History {
    last_with_alpha: Some(Version::new(0, 32, 10)),
    backports: &[
        Backport { minor: 33, first: 6, keeps_alias: 9, last: 12 },
        Backport { minor: 34, first: 7, keeps_alias: 10, last: 13 },
        Backport { minor: 35, first: 6, keeps_alias: 9, last: 12 },
        Backport { minor: 36, first: 3, keeps_alias: 6, last: 9 },
        Backport { minor: 37, first: 1, keeps_alias: 4, last: 8 },
    ],
    first_v1: Version::new(1, 0, 0),
    last_converting: Version::new(1, 0, 14),
};

static AZURE: History = History {
    last_with_alpha: None,
    backports: &[],
    first_v1: Version::new(0, 7, 0),
    last_converting: Version::new(0, 7, 5),
};

impl Backport {
    fn patch(&self, patch: u64) -> Version {
        Version::new(0, self.minor, patch)
    }
}

impl History {
    pub fn of(cluster: &ClusterState) -> Option<&'static Self> {
        match provider::identify(&Evidence::of(cluster)) {
            _ if !cluster.is_karpenter() => None,
            Some(provider::AWS) => Some(&AWS),
            Some(provider::AZURE) => Some(&AZURE),
            _ => None,
        }
    }

    /// The API version of a CRD that a release's controller uses.
    pub fn api_version(&self, crd: &str, release: &Version) -> Option<&'static str> {
        let uses_v1 = Range::since(self.first_v1.clone()).contains(release);
        CONVERTED.contains(&crd).then_some(if uses_v1 { "v1" } else { "v1beta1" })
    }

    /// Whether a release has a conversion webhook.
    pub fn converts(&self, release: &Version) -> bool {
        Range::before(WITHOUT_BETA).contains(release) && !self.without_v1().iter().any(|range| range.contains(release))
    }

    /// The releases that do not serve v1.
    pub(super) fn without_v1(&self) -> Vec<Range> {
        let mut ranges: Vec<_> = self
            .backports
            .iter()
            .map(|line| Range { from: line.patch(0), below: Some(line.patch(line.first)) })
            .collect();
        match ranges.first_mut() {
            Some(first) => first.from = Version::new(0, 0, 0),
            None => ranges.push(Range::before(self.first_v1.clone())),
        }
        ranges
    }

    pub(super) fn unpinning_aliases(&self) -> Vec<Range> {
        let range = |line: &Backport| Range { from: line.patch(line.first), below: Some(line.patch(line.keeps_alias)) };
        self.backports.iter().map(range).collect()
    }

    pub(super) fn is_among_backports(&self, release: &Version) -> bool {
        self.last_with_alpha
            .as_ref()
            .is_some_and(|alpha| version::line(release) >= version::line(alpha) && *release < self.first_v1)
    }

    /// The last patch of a release's own line, or else of the nearest line, that can convert v1 back to v1beta1.
    pub(super) fn last_backport_near(&self, release: &Version) -> Option<Version> {
        let own = self.backports.iter().find(|line| (0, line.minor) >= version::line(release));
        own.or(self.backports.last()).map(|line| line.patch(line.last))
    }

    /// The release that moves objects out of an API version on the way to `target`.
    pub fn way_out_of(&self, stored: &str, target: &Version) -> Option<Version> {
        match stored {
            "v1beta1" => Some(self.last_converting.clone()),
            "v1" => self.last_backport_near(target),
            _ => None,
        }
    }
}
