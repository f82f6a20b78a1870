//! Finds the releases that a blocked jump has to stop at.

use std::collections::BTreeMap;

use super::Snapshot;
use super::origin::{LISTING_AGE, search};
use crate::model::version;
use crate::source::{Catalog, Priority, Release};

/// Fills in [`Snapshot::available`] and [`Snapshot::stepping_stone`]. They only make a message more exact,
/// so a source that does not answer stops nothing.
pub async fn chart(snapshot: &mut Snapshot, catalog: &Catalog) {
    let (profile, target) = (snapshot.profile(), snapshot.target().clone());
    let pairs = snapshot
        .release
        .crds
        .iter()
        .filter_map(|(name, def)| Some((snapshot.installed.get(name)?.clone(), def.clone())));
    let stranded: Vec<_> = pairs.filter(|(live, def)| !live.stored_but_unserved_by(def).is_empty()).collect();
    if stranded.is_empty() && profile.fences(snapshot).iter().all(|fence| !fence.applies) {
        return;
    }
    let start = snapshot
        .installed
        .values()
        .filter_map(|live| Some(live.applied()?.0))
        .max()
        .unwrap_or(target.clone())
        .min(target.clone());
    let Ok(available) = catalog.versions(&start, LISTING_AGE, Priority::Needed).await else { return };
    snapshot.available = available.clone();
    let mut dropped = stranded.iter().flat_map(|(live, def)| live.stored_but_unserved_by(def));
    if dropped.all(|stored| profile.stop_for(stored, &target, snapshot).is_some()) {
        return;
    }
    // The last release of each line, from the wanted one back towards the installed one.
    let lines: BTreeMap<_, _> = available.iter().map(|version| (version::line(version), version)).collect();
    let candidates: Vec<_> = match snapshot.ahead.is_empty() {
        true => lines.into_values().rev().filter(|version| **version < target).collect(),
        false => lines.into_values().filter(|version| **version > target).collect(),
    };
    let leads_across = |release: &Release| {
        stranded.iter().all(|(live, wanted)| {
            release
                .crds
                .get(&wanted.name)
                .is_some_and(|def| live.stored_but_unserved_by(def).is_empty() && wanted.serves(def.storage()))
        })
    };
    snapshot.stepping_stone = search(catalog, candidates.into_iter(), leads_across).await.unwrap_or_default();
}
