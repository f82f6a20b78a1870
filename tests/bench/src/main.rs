//! The benchmark: the release binary beside Helm and kubectl, turn by turn on one control plane.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod add_ons;
mod follow;
mod large;
mod measure;
mod migrate;
mod questions;
mod rest;
mod sources;
mod throttled;

use support::Releases;

type Part = (&'static str, fn(&Releases));

const PARTS: [Part; 11] = [
    ("follow", follow::beside_peers),
    ("add-ons", add_ons::run),
    ("together", add_ons::together),
    ("audit", questions::audit),
    ("offline", questions::offline),
    ("scale", follow::among_many_objects),
    ("migrate", migrate::run),
    ("rest", rest::run),
    ("large", large::run),
    ("sources", sources::run),
    ("throttled", throttled::run),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    assert!(
        chosen.iter().all(|name| PARTS.iter().any(|(part, _)| part == name)),
        "the parts are {:?}",
        PARTS.map(|(name, _)| name)
    );
    let releases = Releases::aws().expect("the benchmark needs the real releases");
    for (_, part) in PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name)) {
        part(&releases);
    }
}
