//! Tells which release an installed CRD is of, and above all whether of a newer one than is wanted.
//!
//! Public registries limit pulls, so the annotation that we leave and the last status are asked first.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt as _;

use super::{Memory, Snapshot};
use crate::model::crd::Installed;
use crate::model::crd::managed_fields::schema_holders;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::version::{self, Version};
use crate::plan::custody::{self, Custody};
use crate::source::{Catalog, Priority, Release};

/// How long a registry's listing is good for, unless a CRD turns up that no known release explains.
pub const LISTING_AGE: Duration = Duration::from_secs(3600);
const PULLS_AT_ONCE: usize = 4;
/// How many releases are pulled from a registry just to put a name on the installed CRDs.
const PULLS_FOR_A_NAME: usize = 12;

/// Fills in [`Snapshot::recognised`], [`Snapshot::ahead`] and [`Snapshot::drifted`].
pub async fn trace(
    snapshot: &mut Snapshot,
    catalog: &Catalog,
    memory: &Memory,
    searched: &RefCell<HashSet<String>>,
    behind: &dyn Fn(),
) -> Result<()> {
    let (release, installed) = (snapshot.release.clone(), snapshot.installed.clone());
    let target = &release.version;
    let mut differing = Vec::new();
    for (live, def) in release.crds.iter().filter_map(|(name, def)| Some((installed.get(name)?, def))) {
        if custody::of(snapshot, &def.name) == Custody::Unrecognised
            && is_in_any_release(live, &release, catalog).await?
        {
            snapshot.recognised.insert(def.name.clone());
        }
        if custody::of(snapshot, &def.name) == Custody::Ours
            && !(live.def.digest == def.digest && live.has_metadata_of(def))
        {
            differing.push(live.clone());
        }
    }
    if differing.is_empty() {
        return Ok(());
    }
    if memory.crd_version.as_ref().is_none_or(|known| known <= target) {
        behind();
    }

    // A CRD is only written when it differs, so its own annotation can be many releases old.
    let annotated = |intact_only: bool| {
        installed.values().filter_map(|live| live.applied()).filter(move |(_, intact)| *intact || !intact_only)
    };
    let reached = memory.crd_version.clone().or(annotated(true).map(|(version, _)| version).max());
    let mut unexplained = Vec::new();
    for live in differing {
        let spec_differs = release.crds.get(&live.def.name).is_some_and(|def| def.digest != live.def.digest);
        let ours = live.applied().filter(|(_, intact)| *intact && spec_differs).map(|(version, _)| version);
        let of_reached =
            match reached.as_ref().filter(|reached| *reached > target || (*reached < target && ours.is_none())) {
                Some(reached) => comparable(catalog, reached)
                    .await?
                    .filter(|other| is_of(&live, other, &release))
                    .map(|_| reached.clone()),
                None => None,
            };
        match of_reached.or(ours) {
            Some(version) if version > *target => drop(snapshot.ahead.insert(live.def.name.clone(), version)),
            Some(_) => {}
            None => unexplained.push(live),
        }
    }
    if unexplained.is_empty() {
        return Ok(());
    }

    let is_new = unexplained.iter().any(|live| !searched.borrow().contains(&live.def.digest));
    let by_helm = |live: &Rc<Installed>| {
        schema_holders(live).flat_map(|entry| &entry.manager).any(|manager| manager.starts_with("helm"))
    };
    let versions =
        match catalog.versions(target, if is_new { Duration::ZERO } else { LISTING_AGE }, Priority::Needed).await {
            // While the source is down, its last listing will do for an edit, but Helm may bring a release that is newer still.
            Err(_) if is_new && !unexplained.iter().any(by_helm) => {
                catalog.versions(target, Duration::MAX, Priority::Needed).await?
            }
            listed => listed?,
        };
    searched.borrow_mut().extend(unexplained.iter().map(|live| live.def.digest.clone()));
    let was_in_place = memory.crd_version.as_ref().is_some_and(|known| known >= target)
        || annotated(false).any(|(version, _)| version >= *target);
    let mut found = Vec::new();
    search(catalog, versions.iter().filter(|version| *version > target), |other| {
        let matching = unexplained.extract_if(.., |live| is_of(live, other, &release));
        found.extend(matching.map(|live| (live.def.name.clone(), other.version.clone())));
        unexplained.is_empty()
    })
    .await?;

    if was_in_place && !unexplained.is_empty() {
        // Someone has changed these since, and a newer release that is broken may be just what they put there.
        for version in versions.iter().filter(|version| *version > target) {
            catalog
                .release(version, Priority::Needed)
                .await
                .map_err(Finding::from)
                .err()
                .filter(|error| error.reason != Reason::ReleaseNotFound)
                .map_or(Ok(()), Err)?;
        }
        snapshot.drifted.extend(unexplained.iter().map(|live| live.def.name.clone()));
    }

    // A backport changes a CRD in one line only, so a stale CRD can equal that of the next line's first release.
    // If the whole set is that of a recent older release, and the wanted one was never in place, it is stale.
    if !found.is_empty() && !was_in_place {
        let previous_line =
            versions.iter().map(version::line).rfind(|line| *line < version::line(target)).unwrap_or_default();
        let recent =
            versions.iter().rev().filter(|version| *version < target && version::line(version) >= previous_line);
        if search(catalog, recent, |older| is_installed(older, snapshot)).await?.is_some() {
            return Ok(());
        }
    }
    snapshot.ahead.extend(found);
    Ok(())
}

/// The release that the installed CRDs are of, as far as a bounded effort finds it.
pub async fn identify(snapshot: &Snapshot, catalog: &Catalog, memory: &Memory) -> Option<Version> {
    if let Some(newest) = snapshot.ahead.values().max() {
        return Some(newest.clone());
    }
    let annotated = snapshot.installed.values().filter_map(|live| Some(live.applied()?.0)).max();
    let likely =
        [memory.crd_version.as_ref(), snapshot.controller_version(), annotated.as_ref(), Some(snapshot.target())];
    let installed = |release: &Release| is_installed(release, snapshot);
    if snapshot.installed.is_empty() {
        return None;
    }
    for version in likely.into_iter().flatten() {
        if comparable(catalog, version).await.ok()?.is_some_and(|release| installed(&release)) {
            return Some(version.clone());
        }
    }
    let versions = catalog.versions(snapshot.target(), LISTING_AGE, Priority::Needed).await.ok()?;
    let older = versions.iter().rev().filter(|version| *version < snapshot.target());
    search(catalog, older.take(if catalog.is_remote() { PULLS_FOR_A_NAME } else { usize::MAX }), installed)
        .await
        .ok()?
}

/// Where the spec is the wanted one already, only labels and annotations tell the releases apart.
fn is_of(live: &Installed, release: &Release, wanted: &Release) -> bool {
    let same_spec =
        |release: &Release| release.crds.get(&live.def.name).filter(|def| def.digest == live.def.digest).cloned();
    same_spec(release).is_some_and(|def| same_spec(wanted).is_none() || live.has_metadata_of(&def))
}

/// Whether each CRD of the release that the sync manages is installed just so.
fn is_installed(release: &Release, snapshot: &Snapshot) -> bool {
    let mut managed = release
        .crds
        .values()
        .filter(|def| snapshot.owns(&def.name) && custody::of(snapshot, &def.name) == Custody::Ours)
        .peekable();
    managed.peek().is_some()
        && managed.all(|def| snapshot.installed.get(&def.name).is_some_and(|live| live.def.digest == def.digest))
}

async fn is_in_any_release(live: &Installed, wanted: &Release, catalog: &Catalog) -> Result<bool> {
    let has_it = |release: &Release| release.crds.get(&live.def.name).map(|def| def.digest == live.def.digest);
    if has_it(wanted) == Some(true) {
        return Ok(true);
    }
    let versions = catalog.versions(&wanted.version, LISTING_AGE, Priority::Needed).await?;
    let mut found = false;
    let mut look = |release: &Release| {
        found |= has_it(release) == Some(true);
        // Past the release that brought the CRD or the one that retired it, there is nothing to find.
        found || has_it(release).is_none()
    };
    search(catalog, versions.iter().rev().filter(|version| **version < wanted.version), &mut look).await?;
    search(catalog, versions.iter().filter(|version| **version > wanted.version), &mut look).await?;
    Ok(found)
}

/// A release, or `None` if it is missing or broken. One that merely cannot be reached is an error, since
/// it may be the very release that a CRD is of.
async fn comparable(catalog: &Catalog, version: &Version) -> Result<Option<Rc<Release>>> {
    match catalog.release(version, Priority::Needed).await.map_err(Finding::from) {
        Err(error) if matches!(error.reason, Reason::ReleaseNotFound | Reason::ReleaseInvalid) => Ok(None),
        release => release.map(Some),
    }
}

/// The first of the versions whose release satisfies `done`.
pub(super) async fn search(
    catalog: &Catalog,
    versions: impl Iterator<Item = &Version>,
    mut done: impl FnMut(&Release) -> bool,
) -> Result<Option<Version>> {
    let mut releases =
        futures::stream::iter(versions).map(|version| comparable(catalog, version)).buffered(PULLS_AT_ONCE);
    while let Some(release) = releases.next().await {
        if let Some(release) = release?.filter(|release| done(release)) {
            return Ok(Some(release.version.clone()));
        }
    }
    Ok(None)
}
