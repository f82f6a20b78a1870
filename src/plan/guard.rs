//! The controller versions that the upgrade guard refuses, worked out from the same rules as a plan.

use std::rc::Rc;

use super::{Probe, safety};
use crate::model::api::RefusedVersions;
use crate::model::version::Range;
use crate::observe::Snapshot;
use crate::observe::scan::Scan;

/// Each range that is refused if its probe finds an object.
pub fn probes(snapshot: &Snapshot) -> Vec<(Range, Rc<Probe>)> {
    let profile = snapshot.profile();
    let mut probes = Vec::new();
    for live in snapshot.installed.values() {
        for stored in &live.stored_versions {
            for range in profile.not_serving(&live.def.name, stored, snapshot) {
                let probe = safety::stranded(snapshot, live, stored, &range.from, "that release");
                probes.extend(probe.map(|probe| (range, Rc::new(probe))));
            }
        }
    }
    for fence in profile.fences(snapshot) {
        let probe = Rc::new(fence.probe);
        probes.extend(fence.ranges.into_iter().map(|range| (range, probe.clone())));
    }
    probes.retain(|(_, probe)| probe.is_ours(snapshot));
    probes
}

/// One entry for each range and reason.
pub fn refusals(probes: &[(Range, Rc<Probe>)], scans: &[Scan]) -> Vec<RefusedVersions> {
    let mut refusals: Vec<RefusedVersions> = Vec::new();
    // NodePools and the like come before NodeClaims, whose names would change the message with every node.
    for (range, probe) in probes.iter().rev() {
        let sighting =
            scans.iter().flat_map(|scan| &scan.sightings).find(|sighting| Rc::ptr_eq(&sighting.probe, probe));
        let Some(finding) = sighting.and_then(|sighting| sighting.findings.first()) else { continue };
        let (from, reason) = (range.from.to_string(), finding.reason.to_string());
        if !refusals.iter().any(|known| known.from == from && known.reason == reason) {
            let below = range.below.as_ref().map(ToString::to_string);
            refusals.insert(0, RefusedVersions { from, below, reason, message: finding.to_string() });
        }
    }
    refusals
}
