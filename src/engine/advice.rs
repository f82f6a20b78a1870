//! Warnings about objects that the CRDs last written would reject. No write waits for them.

use std::cell::RefCell;
use std::rc::Rc;

use super::Outcome;
use crate::cluster::Cluster;
use crate::observe::scan::{Scan, scan};
use crate::plan::Probe;

#[derive(Default)]
pub struct Advice {
    /// Probes that have yet to be answered.
    open: RefCell<Vec<Rc<Probe>>>,
    /// Scans that found something. They stand until an object changes, so that no pass lists the objects again.
    standing: RefCell<Vec<Rc<Scan>>>,
}

fn probes_of(scan: &Scan) -> impl Iterator<Item = Rc<Probe>> {
    scan.sightings.iter().map(|sighting| sighting.probe.clone())
}

impl Advice {
    /// Replaces what is known of a CRD that has just got a new schema.
    pub(super) fn renew(&self, crd: &str, planned: &[Rc<Probe>]) {
        self.standing.borrow_mut().retain(|scan| scan.resource.crd_name() != crd);
        let mut open = self.open.borrow_mut();
        open.retain(|probe| probe.resource.crd_name() != crd);
        open.extend(planned.iter().filter(|probe| probe.resource.crd_name() == crd).cloned());
    }

    /// Has the standing scans made again.
    pub fn reopen(&self) {
        self.open.borrow_mut().extend(self.standing.take().iter().flat_map(|scan| probes_of(scan)));
    }

    /// Answers the open probes, and adds the warnings to the outcome.
    pub async fn give(&self, cluster: &Cluster, outcome: &mut Outcome) {
        let open = self.open.borrow().clone();
        // A list may fail because the new pods do not serve their webhook yet.
        let (answered, failed): (Vec<_>, Vec<_>) =
            scan(cluster, &open).await.into_iter().partition(|scan| scan.listed.is_ok());
        self.open.replace(failed.iter().flat_map(probes_of).collect());
        let mut standing = self.standing.borrow_mut();
        standing.extend(answered.into_iter().filter(Scan::has_findings).map(Rc::new));
        for scan in standing.iter() {
            drop(outcome.plan.absorb(std::slice::from_ref(scan)));
            outcome.scans.push(scan.clone());
        }
    }
}
