//! Prometheus metrics. Labels are bounded: a CRDSync's name, a reason code, and the current versions.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::engine::Outcome;
use crate::model::api::Status;
use crate::model::finding::Reason;

type Labels = Vec<(&'static str, String)>;
/// The extra labels and the value of a gauge, or `None` while it has no series.
type Reading = fn(&Sync) -> Option<(Labels, i64)>;

#[derive(Default)]
struct Sync {
    status: Status,
    behind: usize,
    unlistable: usize,
    writes: u64,
    errors: BTreeMap<Reason, u64>,
    durations: Option<Histogram>,
}

impl Sync {
    fn condition(&self, kind: &str) -> Option<(Labels, i64)> {
        let status = &self.status.condition(kind)?.status;
        (status != "Unknown").then(|| bare(status == "True"))?
    }
}

fn bare(value: impl TryInto<i64>) -> Option<(Labels, i64)> {
    Some((Labels::new(), value.try_into().ok()?))
}

const GAUGES: [(&str, &str, Reading); 9] = [
    ("version_info", "The versions of the controller and of its CRDs", |sync| {
        let [controller, crds] =
            [&sync.status.controller_version, &sync.status.crd_version].map(|v| v.clone().unwrap_or_default());
        Some((vec![("controller_version", controller), ("crd_version", crds)], 1))
    }),
    ("versions_match", "Whether the CRDs are of the controller's release", |sync| {
        bare(sync.status.crd_version.is_some() && sync.status.crd_version == sync.status.controller_version)
    }),
    ("ready", "Whether the CRDSync is Ready", |sync| sync.condition("Ready")),
    ("upgradeable", "Whether nothing blocks the next minor release", |sync| sync.condition("Upgradeable")),
    ("blocked", "Present while the CRDSync is Stalled, with the reason", |sync| {
        let stalled = sync.status.condition("Stalled").filter(|stalled| stalled.status == "True")?;
        Some((vec![("reason", stalled.reason.clone())], 1))
    }),
    ("crds_behind", "CRDs that still need a write", |sync| bare(sync.behind)),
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
        self.syncs().entry(sync.into()).or_default().status = status.clone();
    }

    pub fn wrote(&self, sync: &str, crds: usize) {
        self.syncs().entry(sync.into()).or_default().writes += crds as u64;
    }

    pub fn pass(&self, sync: &str, outcome: &Outcome, took: Duration) {
        let mut syncs = self.syncs();
        let sync = syncs.entry(sync.into()).or_default();
        (sync.behind, sync.unlistable) = (outcome.plan.behind(), outcome.unlistable);
        sync.durations
            .get_or_insert_with(|| Histogram::new(exponential_buckets(0.005, 4.0, 9)))
            .observe(took.as_secs_f64());
        if let Some(error) = &outcome.error {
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
        let (writes, errors) = <(Family<Labels, Counter>, Family<Labels, Counter>)>::default();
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
