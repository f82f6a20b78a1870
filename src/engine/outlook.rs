//! Work done ahead of the next upgrade: whether it would be blocked, and the dry runs that it will need.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Engine, Outcome};
use crate::model::api::RefusedVersions;
use crate::model::finding::{Finding, Result};
use crate::model::version::{self, Version};
use crate::observe::scan::{Scan, scan};
use crate::observe::{LISTING_AGE, Snapshot};
use crate::plan::{self, Plan, guard};
use crate::source::Priority;

pub struct Outlook {
    /// The newest release of the next minor line, with its plan. `Ok(None)` if there is none.
    pub next: Result<Option<(Version, Plan)>>,
    /// `None` if the objects could not be read, so that the last known ranges stand.
    pub refused: Option<Vec<RefusedVersions>>,
    /// The scans that it rests on.
    pub scans: Vec<Rc<Scan>>,
}

/// The releases that an upgrade from `current` most likely goes to, with the next minor line's newest first.
fn likely_next(available: &BTreeSet<Version>, current: &Version) -> (Option<Version>, BTreeSet<Version>) {
    let newer = || available.iter().filter(|version| *version > current);
    let newest_of = |line| newer().rfind(|version| version::line(version) == line);
    let first_of_next = newer().find(|version| version::line(version) > version::line(current));
    let next = first_of_next.and_then(|first| newest_of(version::line(first)));
    let likely = [next, first_of_next, newest_of(version::line(current)), newer().next_back()];
    (next.cloned(), likely.into_iter().flatten().cloned().collect())
}

impl Engine {
    /// The releases at the source of the last pass.
    pub async fn available(&self, outcome: &Outcome) -> Result<Rc<BTreeSet<Version>>> {
        match outcome.seen.catalog.as_ref().zip(outcome.seen.target.as_ref()) {
            Some((catalog, target)) => Ok(catalog.versions(target, LISTING_AGE, Priority::Ahead).await?),
            None => Ok(Rc::default()),
        }
    }

    pub async fn look_ahead(&self, outcome: &Outcome) -> Option<Outlook> {
        let mut now = outcome.snapshot.clone()?;
        let available = self.available(outcome).await;
        now.available = available.clone().unwrap_or_default();
        let guards = guard::probes(&now);
        // While the wanted release is not in place, the one after it cannot be judged.
        let next = likely_next(&now.available, now.target()).0.filter(|_| outcome.problems().is_empty());
        let mut next: Result<_> = match (available, next) {
            (Err(error), _) => Err(error),
            (_, None) => Ok(None),
            (_, Some(version)) => self.draft_for(&version, &now, outcome).await.map(|plan| Some((version, plan))),
        };
        let guard_scans = scan(&self.cluster, &guards.iter().map(|(_, probe)| probe.clone()).collect::<Vec<_>>()).await;
        let answered = guard_scans.iter().all(|scan| scan.listed.is_ok() || scan.has_findings());
        let refused = answered.then(|| guard::refusals(&guards, &guard_scans));
        let mut scans = guard_scans;
        if let Ok(Some((_, plan))) = &mut next {
            let found = scan(&self.cluster, &plan.probes).await;
            if let Err(error) = plan.absorb(&found) {
                next = Err(error);
            }
            scans.extend(found);
        }
        Some(Outlook { next, refused, scans: scans.into_iter().map(Rc::new).collect() })
    }

    /// Fetches and dry-runs the likely next releases, so that when the Deployment moves, only the write is left.
    pub async fn warm_up(&self, outcome: &Outcome) {
        let Some(now) = outcome.snapshot.as_ref().filter(|now| outcome.problems().is_empty() && !now.spec.suspended())
        else {
            return;
        };
        for version in likely_next(&self.available(outcome).await.unwrap_or_default(), now.target()).1 {
            let rehearsed: Result<bool> =
                async { self.rehearse(&self.draft_for(&version, now, outcome).await?).await }.await;
            if let Err(Finding { message, .. }) = rehearsed {
                tracing::debug!(sync = self.name, %version, "Not prepared: {message}");
            }
        }
    }

    async fn draft_for(&self, version: &Version, now: &Snapshot, outcome: &Outcome) -> Result<Plan> {
        let Some(catalog) = &outcome.seen.catalog else { return Ok(Plan::default()) };
        let memory = self.memory.borrow().clone();
        Ok(plan::draft(&self.observer.foresee(now, version, catalog, &memory).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_minor_is_the_newest_patch_of_the_next_line_on_offer() {
        let all = |texts: &str| texts.split(' ').map(|text| version::parse(text).unwrap()).collect::<BTreeSet<_>>();
        let available = all("0.36.0 0.37.0 0.37.1 0.37.8 1.0.0 1.0.6 1.0.14 1.1.0 1.14.1");
        let (next, likely) = likely_next(&available, &Version::new(0, 37, 0));
        assert_eq!(next, Some(Version::new(1, 0, 14)));
        assert_eq!(likely, all("0.37.8 1.0.0 1.0.14 1.14.1"));
        assert_eq!(likely_next(&available, &Version::new(1, 14, 0)).0, None);
    }
}
