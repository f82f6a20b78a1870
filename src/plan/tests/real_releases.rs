//! Older or newer, on every pair of upstream's real releases, with a source that holds the wanted release alone.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;
use support::Releases;

use super::world::{World, v};
use crate::model::crd::{Definition, Dialect, Installed, entries, items};
use crate::model::release::Release;
use crate::model::version::Version;
use crate::plan::age::{self, Age, Pair};
use crate::plan::{Facts, Origin, Snapshot};

struct Real {
    release: Rc<Release>,
    installed: Vec<Rc<Installed>>,
    /// Each CRD, API version, field and enum value, found apart from the product's own comparison.
    features: Rc<BTreeSet<String>>,
}

fn add_features(schema: &Value, path: &str, all: &mut BTreeSet<String>) {
    all.insert(path.into());
    all.extend(items(&schema["enum"]).iter().map(|value| format!("{path}={value}")));
    for (name, field) in entries(&schema["properties"]) {
        add_features(field, &format!("{path}.{name}"), all);
    }
    for key in ["items", "additionalProperties"].into_iter().filter(|key| schema[key].is_object()) {
        add_features(&schema[key], path, all);
    }
}

fn read(releases: &Releases) -> Vec<Real> {
    let mut parsed = HashMap::new();
    let real = |version: &String| {
        let files: Vec<_> = releases.crd_files(version).iter().map(|file| std::fs::read(file).unwrap()).collect();
        let (installed, features) = parsed.entry(files).or_insert_with(|| {
            let installed: Vec<_> =
                releases.crds(version).into_iter().map(|crd| Rc::new(Installed::new(crd).unwrap())).collect();
            let mut features = BTreeSet::new();
            for def in installed.iter().map(|live| &live.def).filter(|def| def.name.contains(".karpenter.")) {
                for version in def.versions.iter().map(|version| &version.name) {
                    add_features(&def.schema(version), &format!("{}/{version}", def.name), &mut features);
                }
            }
            (installed, Rc::new(features))
        });
        let crds = installed.iter().map(|live| (live.def.name.clone(), Arc::<Definition>::clone(&live.def))).collect();
        Real {
            release: Rc::new(Release { version: v(version), crds }),
            installed: installed.clone(),
            features: features.clone(),
        }
    };
    releases.versions().iter().map(real).collect()
}

fn ages(installed: &Real, wanted: &Real) -> Vec<Age> {
    let world = World::running(&wanted.release.version.to_string());
    let mut cluster = world.cluster();
    cluster.installed = installed.installed.iter().map(|live| (live.def.name.clone(), live.clone())).collect();
    (cluster.names, cluster.dialect) = (cluster.installed.keys().cloned().collect(), Dialect::LATEST);
    let mut snapshot =
        Snapshot { cluster, release: wanted.release.clone(), origin: Origin::Remote, facts: Facts::default() };
    let owned = installed.installed.iter().filter(|live| live.def.name.contains(".karpenter."));
    let pairs: Vec<_> =
        owned.filter_map(|live| Some(Pair { live, wanted: wanted.release.crds.get(&live.def.name)? })).collect();
    loop {
        match age::judge(&snapshot, &pairs) {
            Ok(judgements) => return judgements.iter().map(|judgement| judgement.age).collect(),
            Err(need) => world.provide(need, &mut snapshot.facts),
        }
    }
}

/// Gives how many pairs were judged, and for how many of those the content had to show that the CRDs are newer.
fn judge_all_pairs(releases: &Releases, content_tells_from: &Version) -> (usize, usize) {
    let all = read(releases);
    let (mut seen, mut told, mut wrong) = (HashSet::new(), 0, Vec::new());
    for (installed, wanted) in all.iter().flat_map(|one| all.iter().map(move |other| (one, other))) {
        let (from, to) = (&installed.release.version, &wanted.release.version);
        let must_stay = from > to
            && to >= content_tells_from
            && installed.features.is_superset(&wanted.features)
            && installed.features != wanted.features;
        // Releases with the same CRDs are judged alike, but for the lines that got backports.
        let digests = |real: &Real| real.installed.iter().map(|live| live.def.digest.clone()).collect::<Vec<_>>();
        if (from >= to && !must_stay)
            || !seen.insert((digests(installed), digests(wanted), from < to, to.major, to.minor < 32))
        {
            continue;
        }
        told += usize::from(must_stay);
        let ages = ages(installed, wanted);
        let is_right = if must_stay {
            ages.iter().all(|age| matches!(age, Age::Same | Age::Newer))
        } else {
            !ages.contains(&Age::Newer)
        };
        if !is_right {
            wrong.push(format!("{from} under {to}: {ages:?}"));
        }
    }
    assert_eq!(wrong, [""; 0]);
    (seen.len(), told)
}

#[test]
fn on_aws_stale_crds_are_never_left_and_newer_ones_are_never_taken_back() {
    let Some(releases) = Releases::aws() else { return };
    let (pairs, told) = judge_all_pairs(&releases, &Version::new(1, 1, 0));
    assert!(pairs > 1000 && told > 50, "{pairs} pairs, {told} told by content");
}

#[test]
fn on_azure_stale_crds_are_never_left_and_newer_ones_are_never_taken_back() {
    let Some(releases) = Releases::azure() else { return };
    let (pairs, told) = judge_all_pairs(&releases, &Version::new(0, 0, 0));
    assert!(pairs > 100 && told > 20, "{pairs} pairs, {told} told by content");
}
