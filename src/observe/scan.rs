//! Runs a plan's probes over stored objects, with one list for all probes of a resource.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use crate::cluster::{ApiError, Call, Cluster, Pages, Resource};
use crate::model::finding::{Finding, Reason, named};
use crate::plan::Probe;

/// How many objects one probe names. The rest are counted.
const NAMED: usize = 10;

/// What one probe found.
pub struct Sighting {
    pub probe: Rc<Probe>,
    pub findings: Vec<Finding>,
    count: usize,
}

/// What the probes of one resource found.
pub struct Scan {
    pub resource: Resource,
    pub sightings: Vec<Sighting>,
    /// Why there is no whole list, if there is none.
    pub listed: Result<(), Finding>,
    /// The resource version up to which the findings hold: the list's, and then that of a watch which goes on from it.
    pub holds_to: RefCell<Option<String>>,
    /// The names of the objects that the findings name.
    names: BTreeSet<String>,
}

pub fn title(resource: &Resource, object: &Value) -> String {
    let meta = &object["metadata"];
    named(&resource.kind, meta["namespace"].as_str(), meta["name"].as_str().unwrap_or_default())
}

pub async fn scan(cluster: &Cluster, probes: &[Rc<Probe>]) -> Vec<Scan> {
    let mut by_resource = BTreeMap::<&Resource, Vec<Sighting>>::new();
    for probe in probes {
        by_resource.entry(&probe.resource).or_default().push(Sighting {
            probe: probe.clone(),
            findings: Vec::new(),
            count: 0,
        });
    }
    futures::future::join_all(by_resource.into_iter().map(async |(resource, sightings)| {
        let mut scan = Scan {
            resource: resource.clone(),
            sightings,
            listed: Ok(()),
            holds_to: RefCell::default(),
            names: BTreeSet::new(),
        };
        scan.listed =
            scan.run(cluster).await.map(|version| drop(scan.holds_to.replace(version))).map_err(Finding::from);
        scan.sum_up();
        scan
    }))
    .await
}

impl Scan {
    fn first_is_enough(&self) -> bool {
        self.sightings.iter().all(|sighting| sighting.probe.first_is_enough)
    }

    pub fn has_findings(&self) -> bool {
        self.sightings.iter().any(|sighting| !sighting.findings.is_empty())
    }

    async fn run(&mut self, cluster: &Cluster) -> Result<Option<String>, ApiError> {
        let mut pages = match self.first_is_enough() {
            true => Pages::new(cluster, self.resource.list().metadata()).of_size(1),
            false => Pages::new(cluster, self.resource.list()),
        };
        let (mut version, mut next) = (None, pages.next().await?);
        while let Some(page) = next {
            version.get_or_insert(page.resource_version.clone());
            let last = self.first_is_enough() && page.count() > 0;
            // The server prepares the next page while this one is examined.
            let examine = async {
                tokio::task::yield_now().await;
                page.items().try_for_each(|object| object.map(|object| self.examine(&object)))
            };
            let (following, examined) =
                tokio::join!(async { if last { Ok(None) } else { pages.next().await } }, examine);
            examined?;
            next = following?;
        }
        Ok(version)
    }

    fn examine(&mut self, object: &Value) {
        for Sighting { probe, findings, count } in &mut self.sightings {
            let Some(predicate) = probe.examine(object).filter(|_| !probe.first_is_enough || *count == 0) else {
                continue;
            };
            *count += 1;
            if *count <= NAMED {
                findings.push(Finding::about(probe.reason, &title(&self.resource, object), predicate, &probe.remedy));
                self.names.extend(object["metadata"]["name"].as_str().map(str::to_owned));
            }
        }
    }

    fn sum_up(&mut self) {
        let kind = &self.resource.kind;
        // Only a stored object can fail conversion, so that failure shows that there is one.
        let unconvertible = self.listed.as_ref().is_err_and(|error| error.reason == Reason::VersionNotListable);
        for Sighting { probe, findings, count } in &mut self.sightings {
            if *count > NAMED {
                findings.push(Finding::new(
                    probe.reason,
                    format!("The same holds for {} more of kind {kind}", *count - NAMED),
                    &probe.remedy,
                ));
            }
            if let Some(predicate) =
                probe.examine(&Value::Null).filter(|_| unconvertible && probe.first_is_enough && *count == 0)
            {
                findings.push(Finding::new(
                    probe.reason,
                    format!("At least one {kind}, which cannot be read just now, {predicate}"),
                    &probe.remedy,
                ));
            }
        }
    }

    /// The list whose watch shows every change that could overturn this scan.
    pub fn watch_call(&self) -> Call {
        match (self.first_is_enough(), self.names.first()) {
            (true, Some(name)) => {
                self.resource.list().metadata().with("fieldSelector", format!("metadata.name={name}"))
            }
            (true, None) => self.resource.list().metadata(),
            (false, _) => self.resource.list(),
        }
    }

    /// Whether a change to one object means that a new scan would name other objects.
    pub fn is_overturned_by(&self, object: &Value, deleted: bool) -> bool {
        let title = Some(title(&self.resource, object));
        self.sightings.iter().any(|sighting| {
            let offends = !deleted && sighting.probe.examine(object).is_some();
            match sighting.findings.iter().any(|finding| finding.object == title) {
                true => !offends,
                false => offends && sighting.findings.is_empty(),
            }
        })
    }
}
