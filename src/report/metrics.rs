//! Prometheus metrics. Labels are bounded: a CRDSync's name, a reason code, and the current versions.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Outcome;
use crate::model::api::Status;
use crate::model::finding::{Class, Reason};

type Labels = Vec<(&'static str, String)>;
/// The extra labels and the value of a gauge, or `None` while it has no series.
type Reading = fn(&Sync) -> Option<(Labels, i64)>;

#[derive(Default)]
struct Sync {
    status: Status,
    /// These two outlast a failure that says nothing about them, so that no alert's timer starts over.
    blocked: Option<Reason>,
    upgradeable: Option<bool>,
    source_is_failing: bool,
    /// Unknown at first, which must not look like 0 to an alert that a restart has interrupted.
    behind: Option<usize>,
    unlistable: usize,
    writes: u64,
    errors: BTreeMap<Reason, u64>,
    durations: Option<Histogram>,
}

impl Sync {
    fn condition(&self, kind: &str) -> Option<bool> {
        let status = &self.status.condition(kind)?.status;
        (status != "Unknown").then(|| status == "True")
    }
}

fn bare(value: impl TryInto<i64>) -> Option<(Labels, i64)> {
    Some((Labels::new(), value.try_into().ok()?))
}

const GAUGES: [(&str, &str, Reading); 10] = [
    ("version_info", "The versions of the controller and of its CRDs", |sync| {
        let [controller, crds] =
            [&sync.status.controller_version, &sync.status.crd_version].map(|v| v.clone().unwrap_or_default());
        Some((vec![("controller_version", controller), ("crd_version", crds)], 1))
    }),
    ("versions_match", "Whether the CRDs are of the controller's release", |sync| {
        bare(sync.status.crd_version.is_some() && sync.status.crd_version == sync.status.controller_version)
    }),
    ("ready", "Whether the CRDSync is Ready", |sync| bare(sync.condition("Ready")?)),
    ("upgradeable", "Whether nothing blocks the next minor release", |sync| bare(sync.upgradeable?)),
    ("blocked", "Present while someone has to act, with the reason", |sync| {
        Some((vec![("reason", sync.blocked?.to_string())], 1))
    }),
    ("source_failing", "Whether the source fails to give the wanted release", |sync| bare(sync.source_is_failing)),
    ("crds_behind", "CRDs that the controller is ahead of", |sync| bare(sync.behind?)),
    ("unlistable_versions", "Served API versions that fail a list", |sync| bare(sync.unlistable)),
    ("migration_objects", "Objects in the running migration", |sync| {
        bare(sync.status.migration.as_ref().map_or(0, |m| m.total))
    }),
    ("migration_objects_done", "Objects migrated so far", |sync| {
        bare(sync.status.migration.as_ref().map_or(0, |m| m.done))
    }),
];

/// Holds the state of each sync, and renders it at each scrape, so that no series outlives what it describes.
#[derive(Default)]
pub struct Metrics {
    pub leader: Gauge,
    syncs: Mutex<BTreeMap<String, Sync>>,
}

impl Metrics {
    fn syncs(&self) -> MutexGuard<'_, BTreeMap<String, Sync>> {
        self.syncs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn status(&self, sync: &str, status: &Status) {
        let mut syncs = self.syncs();
        let sync = syncs.entry(sync.into()).or_default();
        let has_moved = sync.status.controller_version != status.controller_version;
        sync.status = status.clone();
        sync.upgradeable = sync.condition("Upgradeable").or(if has_moved { None } else { sync.upgradeable });
        if status.migration.as_ref().is_some_and(|migration| migration.done > 0) {
            sync.blocked = None;
        }
    }

    pub fn source_is_failing(&self, sync: &str, is_failing: bool) {
        self.syncs().entry(sync.into()).or_default().source_is_failing = is_failing;
    }

    pub fn behind(&self, sync: &str, crds: usize) {
        self.syncs().entry(sync.into()).or_default().behind = Some(crds);
    }

    pub fn unlistable(&self, sync: &str, versions: usize) {
        self.syncs().entry(sync.into()).or_default().unlistable = versions;
    }

    pub fn wrote(&self, sync: &str, crds: usize) {
        self.syncs().entry(sync.into()).or_default().writes += crds as u64;
    }

    pub fn pass(&self, sync: &str, outcome: &Outcome, took: Duration) {
        let mut syncs = self.syncs();
        let sync = syncs.entry(sync.into()).or_default();
        sync.behind = outcome.behind.or(sync.behind);
        if outcome.plan.is_some() {
            sync.unlistable = outcome.inspection.unlistable;
        }
        let reason = outcome.verdict().0;
        match reason.class() {
            Class::Blocked | Class::Broken | Class::Usage => sync.blocked = Some(reason),
            Class::Transient if reason != Reason::VersionNotListable => {}
            _ => sync.blocked = None,
        }
        sync.durations
            .get_or_insert_with(|| Histogram::new(exponential_buckets(0.005, 4.0, 9)))
            .observe(took.as_secs_f64());
        let error = outcome.problems.iter().find(|problem| problem.reason.exit_status() == 1);
        if let Some(error) = error.or(outcome.source.as_ref().and_then(|source| source.failure.as_ref())) {
            *sync.errors.entry(error.reason).or_default() += 1;
        }
    }

    pub fn forget(&self, sync: &str) {
        self.syncs().remove(sync);
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let syncs = self.syncs();
        let labels = |name: &String, more: Labels| [vec![("sync", name.clone())], more].concat();
        let mut registry = Registry::with_prefix("karpenter_crd_operator");
        registry.register("leader", "Whether this replica holds the Lease", self.leader.clone());
        for (name, help, read) in GAUGES {
            let family = Family::<Labels, Gauge>::default();
            for (sync, (more, value)) in syncs.iter().filter_map(|(name, sync)| Some((name, read(sync)?))) {
                family.get_or_create(&labels(sync, more)).set(value);
            }
            registry.register(name, help, family);
        }
        let (writes, errors) = (Family::<Labels, Counter>::default(), Family::<Labels, Counter>::default());
        for (name, sync) in syncs.iter() {
            writes.get_or_create(&labels(name, Labels::new())).inc_by(sync.writes);
            for (reason, count) in &sync.errors {
                errors.get_or_create(&labels(name, vec![("reason", reason.to_string())])).inc_by(*count);
            }
        }
        registry.register("crd_writes", "CRDs written", writes);
        registry.register("errors", "Passes that ended in an error, by reason", errors);
        let durations =
            syncs.iter().filter_map(|(name, sync)| Some((labels(name, Labels::new()), sync.durations.clone()?)));
        registry.register_collector(Box::new(Durations(durations.collect())));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| text)
    }
}

#[derive(Debug)]
struct Durations(Vec<(Labels, Histogram)>);

impl prometheus_client::collector::Collector for Durations {
    fn encode(&self, mut encoder: prometheus_client::encoding::DescriptorEncoder) -> std::fmt::Result {
        use prometheus_client::encoding::EncodeMetric as _;
        let kind = prometheus_client::metrics::MetricType::Histogram;
        let mut family =
            encoder.encode_descriptor("reconcile_duration_seconds", "How long a pass takes.", None, kind)?;
        self.0.iter().try_for_each(|(labels, histogram)| histogram.encode(family.encode_family(labels)?))
    }
}
