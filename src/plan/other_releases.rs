//! Looks for installed CRDs among the source's other releases: a few of them, the likeliest first.

use std::collections::BTreeSet;

use super::{CrdPlan, Fetched, Need, Origin, Snapshot};
use crate::model::crd::Installed;
use crate::model::finding::{Finding, add_new};
use crate::model::release::Release;
use crate::model::version::{self, Version};

/// A public registry may allow one pull a second.
const REMOTE_PULLS: usize = 2;
const EARLIER_PULLS: usize = 6;
const LOCAL_READS: usize = 12;

pub enum Match {
    Release(Version),
    None,
    /// A release that may have matched could not be fetched.
    Unreachable(Finding),
}

/// The release that these differing CRDs are of. `was_in_place` says that they have been the wanted release's.
pub fn release_of(snapshot: &Snapshot, differing: &[&Installed], was_in_place: bool) -> Result<Match, Need> {
    // A backport changes a CRD in one line only, so a stale CRD can equal that of the next line. The rest of the set
    // tells them apart, unless an installer is just now working its way through it.
    let is_it = |release: &Release| {
        differing.iter().all(|live| has(release, live)) && (was_in_place || is_installed(snapshot, release))
    };
    if !was_in_place {
        return search_likeliest(snapshot, is_it);
    }
    let mut candidates = likeliest(snapshot)?;
    candidates.sort_by_key(|version| version < snapshot.target());
    candidates.truncate(limit(snapshot));
    search(snapshot, &candidates, is_it)
}

/// The release before the wanted one that these CRDs are of, if a few tries find it.
pub fn earlier_release_of(snapshot: &Snapshot, differing: &[&Installed]) -> Result<Match, Need> {
    let earlier: Vec<_> = listed(snapshot)?.into_iter().rev().filter(|version| version < snapshot.target()).collect();
    // CRDs stay the same over many versions of a chart, so the steps back double.
    let is_tried = |(back, _): &(usize, Version)| snapshot.origin == Origin::Local || (back + 1).is_power_of_two();
    let mut candidates = hints(snapshot);
    candidates.retain(|hint| hint < snapshot.target());
    add_new(&mut candidates, earlier.into_iter().enumerate().filter(is_tried).map(|(_, version)| version));
    candidates.truncate(if snapshot.origin == Origin::Local { LOCAL_READS } else { EARLIER_PULLS });
    let found = search(snapshot, &candidates, |release| differing.iter().all(|live| has(release, live)))?;
    match (found, &snapshot.facts.versions) {
        (Match::None, Some(Fetched::Unreachable(finding))) => Ok(Match::Unreachable(finding.clone())),
        (found, _) => Ok(found),
    }
}

/// Whether one of the likeliest releases has this CRD just as it is installed.
pub fn has_release_with(snapshot: &Snapshot, live: &Installed) -> Result<bool, Need> {
    Ok(matches!(search_likeliest(snapshot, |release| has(release, live))?, Match::Release(_)))
}

/// The release that the installed CRDs are of, for people to read. No decision rests on it.
pub fn installed_release(snapshot: &Snapshot, crds: &[CrdPlan]) -> Result<Option<Version>, Need> {
    let target = snapshot.target();
    let managed = || crds.iter().filter(|crd| crd.is_managed());
    if managed().all(CrdPlan::has_wanted_spec) {
        return Ok(managed().next().map(|_| target.clone()));
    }
    let installed: Vec<&Installed> = managed().filter_map(|crd| crd.live.as_deref()).collect();
    let is_known = |crd: &CrdPlan| crd.live.as_ref().is_none_or(|live| snapshot.known_release(live).is_some());
    let is_newer = managed().any(CrdPlan::is_newer);
    // A CRD is written only when it differs, so the latest record speaks for the set.
    if managed().all(|crd| is_known(crd) || crd.has_wanted_spec()) {
        let known = installed.iter().filter_map(|live| snapshot.known_release(live)).max();
        if known.is_some() || installed.is_empty() {
            return Ok(known);
        }
    }

    let mut candidates = hints(snapshot);
    let listed = listed(snapshot)?;
    if is_newer {
        add_new(&mut candidates, listed.into_iter().filter(|version| version > target));
    } else {
        add_new(&mut candidates, listed.into_iter().rev().filter(|version| version < target));
    }
    if snapshot.origin != Origin::Local {
        candidates.truncate(REMOTE_PULLS);
    }
    let is_it = |release: &Release| match is_newer {
        true => managed().filter(|crd| crd.is_newer()).flat_map(|crd| &crd.live).all(|live| has(release, live)),
        false => is_installed(snapshot, release),
    };
    match search(snapshot, &candidates, is_it)? {
        Match::Release(release) => Ok(Some(release)),
        Match::None | Match::Unreachable(_) => Ok(None),
    }
}

fn limit(snapshot: &Snapshot) -> usize {
    match snapshot.origin {
        Origin::Local => LOCAL_READS,
        Origin::Remote => REMOTE_PULLS,
        Origin::Cluster => 0,
    }
}

fn listed(snapshot: &Snapshot) -> Result<BTreeSet<Version>, Need> {
    match &snapshot.facts.versions {
        _ if snapshot.origin == Origin::Cluster => Ok(BTreeSet::new()),
        Some(Fetched::Found(versions)) => Ok(BTreeSet::clone(versions)),
        Some(Fetched::Missing | Fetched::Unreachable(_)) => Ok(BTreeSet::new()),
        None => Err(Need::Versions),
    }
}

/// Releases that the cluster itself mentions.
fn hints(snapshot: &Snapshot) -> Vec<Version> {
    let reported = snapshot.status.crd_version.as_deref().and_then(version::parse);
    let applied = snapshot.owned().filter_map(|live| Some(snapshot.last_applied(live)?.release)).max();
    let mut hints = Vec::new();
    add_new(&mut hints, [reported, snapshot.running().cloned(), applied].into_iter().flatten());
    hints.retain(|hint| hint != snapshot.target() && snapshot.origin != Origin::Cluster);
    hints
}

/// Those that come first whatever the source lists.
fn first_guesses(snapshot: &Snapshot) -> Vec<Version> {
    let (target, mut candidates) = (snapshot.target(), hints(snapshot));
    add_new(&mut candidates, Some(Version::new(target.major, target.minor, 0)).filter(|first| first != target));
    candidates
}

/// A tag list may be absent or lack releases, so the nearest ones are also guessed.
fn likeliest(snapshot: &Snapshot) -> Result<Vec<Version>, Need> {
    let (target, listed) = (snapshot.target(), listed(snapshot)?);
    let last_of = |minor: u64| listed.iter().rfind(|listed| version::line(listed) == (target.major, minor)).cloned();
    let nearest = [
        last_of(target.minor),
        Some(last_of(target.minor + 1).unwrap_or(Version::new(target.major, target.minor + 1, 0))),
        target.minor.checked_sub(1).map(|minor| last_of(minor).unwrap_or(Version::new(target.major, minor, 0))),
    ];
    let mut candidates = first_guesses(snapshot);
    add_new(&mut candidates, nearest.into_iter().flatten());
    let mut older = listed.iter().rev().filter(|version| *version < target).cloned();
    let mut newer = listed.iter().filter(|version| *version > target).cloned();
    for _ in 0..LOCAL_READS {
        add_new(&mut candidates, older.next().into_iter().chain(newer.next()));
    }
    candidates.retain(|candidate| candidate != target);
    Ok(candidates)
}

/// A throttled registry takes seconds over its tag list, so that is asked for only if the first guesses are wrong.
fn search_likeliest(snapshot: &Snapshot, is_it: impl Fn(&Release) -> bool) -> Result<Match, Need> {
    let search_among = |mut candidates: Vec<Version>| {
        candidates.truncate(limit(snapshot));
        search(snapshot, &candidates, &is_it)
    };
    match search_among(first_guesses(snapshot))? {
        Match::None => search_among(likeliest(snapshot)?),
        found => Ok(found),
    }
}

fn search(snapshot: &Snapshot, candidates: &[Version], is_it: impl Fn(&Release) -> bool) -> Result<Match, Need> {
    for version in candidates {
        match snapshot.other_release(version)? {
            Fetched::Found(release) if is_it(release) => return Ok(Match::Release(version.clone())),
            Fetched::Found(_) | Fetched::Missing => {}
            Fetched::Unreachable(finding) => return Ok(Match::Unreachable(finding.clone())),
        }
    }
    Ok(Match::None)
}

fn has(release: &Release, live: &Installed) -> bool {
    release.crds.get(&live.def.name).is_some_and(|def| def.digest == live.def.digest)
}

/// Whether each CRD of the release that the sync owns is installed just so.
fn is_installed(snapshot: &Snapshot, release: &Release) -> bool {
    let mut owned = release.crds.keys().filter(|name| super::ownership::is_ours(snapshot, name)).peekable();
    owned.peek().is_some() && owned.all(|name| snapshot.installed.get(name).is_some_and(|live| has(release, live)))
}
