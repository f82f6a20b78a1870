//! The checks that keep stored values safe. Each gives the probes whose answer it depends on.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::Probe;
use super::conversion::Conversion;
use crate::cluster::Resource;
use crate::model::crd::prune::Narrowing;
use crate::model::crd::validate::{Checker, tightened};
use crate::model::crd::{Definition, Installed};
use crate::model::finding::Reason;
use crate::model::version::Version;
use crate::observe::Snapshot;
use crate::profile::Endpoint;

/// How many paths or rules a message names for one object.
const SHOWN: usize = 5;

fn listed(mut parts: Vec<String>, separator: &str) -> Option<String> {
    let more = parts.len().saturating_sub(SHOWN);
    parts.truncate(SHOWN);
    parts.extend((more > 0).then(|| format!("{more} more")));
    (!parts.is_empty()).then(|| parts.join(separator))
}

/// Objects that are stored in a version which `target` does not serve could never be read again.
/// `subject` is how the message speaks of the target.
pub fn stranded(snapshot: &Snapshot, live: &Installed, stored: &str, target: &Version, subject: &str) -> Option<Probe> {
    let by_profile = snapshot.profile().stop_for(stored, target, snapshot).map(|line| snapshot.newest_of(line));
    let stop = by_profile.or(snapshot.stepping_stone.as_ref().map(Version::to_string));
    let verb = if live.stored_versions.len() > 1 { "may still be" } else { "is" };
    let predicate = format!("{verb} stored as {stored}, which {subject} does not serve");
    let first = stop.clone().unwrap_or(format!("a release that serves {stored} and stores another version"));
    let is_back = snapshot.ahead.contains_key(&live.def.name)
        || snapshot.controller_version().is_some_and(|running| target < running);
    let how = if is_back { " and spec.downgrade: WhenLossless (or --allow-downgrade)" } else { "" };
    let remedy = format!(
        "Run {first} first, with its conversion webhook on if it has one{how}. \
         Go on once the objects are migrated, which the CRDSync shows as Ready and sync by exiting 0"
    );
    let mut probe = Probe::any(live, Reason::StoredVersionDropped, predicate, remedy)?;
    probe.stops.extend(stop);
    Some(probe)
}

/// Without its webhook, the API server "converts" by changing the apiVersion alone, and drops what has moved.
pub fn unconverted(snapshot: &Snapshot, live: &Installed, def: &Definition, conversion: &Conversion) -> Option<Probe> {
    let lacking = conversion.lacking.as_ref()?;
    let deployment = snapshot.workload.as_ref().map_or("the controller".into(), |workload| workload.title());
    let needs_converting = live.stored_versions != [def.storage()];
    if *lacking == Endpoint::NoService && (needs_converting || live.def.has_webhook()) {
        let predicate = format!("needs the conversion webhook of {deployment}, and no Service leads to its port");
        return Probe::any(
            live,
            Reason::WebhookServiceMissing,
            predicate,
            "Create the Service that the controller's chart ships".into(),
        );
    }
    let predicate = format!(
        "must be converted to {} for release {}, and {deployment} serves no conversion webhook",
        def.storage(),
        snapshot.target()
    );
    let remedy = "Run a release that has the webhook, with it turned on (webhook.enabled=true); without it, values would silently change";
    Probe::any(live, Reason::WebhookRequired, predicate, remedy.into()).filter(|_| needs_converting)
}

/// The probes for values that `def` would erase, and for objects that it would reject.
///
/// `rewrites` says that objects will also move to `def`'s storage version.
pub fn schema_changes(
    snapshot: &Snapshot,
    live: &Installed,
    def: &Definition,
    converts: bool,
    rewrites: bool,
) -> Vec<Probe> {
    let (old, new) = (live.def.schemas(), def.schemas());
    let (target, storage) = (snapshot.target().clone(), def.storage());
    let newer = snapshot.ahead.get(&def.name);
    let upgrades = newer.is_none() && !snapshot.drifted.contains(&def.name);
    // Each pair is the version to read objects through, and the version whose new schema they then meet.
    let mut pairs = BTreeSet::new();
    for stored in live.stored_versions.iter().map(String::as_str) {
        pairs.insert((stored, stored));
        if rewrites {
            pairs.insert((if converts { storage } else { stored }, storage));
        }
    }
    let mut probes = Vec::new();
    for (read, meets) in pairs {
        let (Some(before), Some(after)) = (old.get(read), new.get(meets)) else { continue };
        let Some(through) = Some(read).filter(|read| live.def.serves(read)).or(live.def.readable()) else { continue };
        // A newer controller has no use for a status field that it retired. Otherwise status counts, unless it is
        // only the webhook's view of another version.
        let status_counts = !upgrades && live.stored_versions.iter().any(|stored| stored == read);
        if let Some(narrowing) = Narrowing::between(before, after, status_counts) {
            let keep = newer.map_or("the installed CRDs".into(), |newer| format!("the CRDs of {newer}"));
            let how =
                if status_counts { ". A status field is removed with kubectl edit --subresource=status" } else { "" };
            let (remedy, target) =
                (format!("Remove the field or the object first, or keep {keep}{how}"), target.clone());
            probes.push(Probe::each(live.def.resource(through), Reason::ValueWouldBeLost, remedy, move |object| {
                Some(format!(
                    "sets {}, which the CRDs of {target} would erase",
                    listed(narrowing.losses(object), ", ")?
                ))
            }));
        }
        probes.extend(tightened(before, after).map(|schema| invalid(live.def.resource(through), schema, &target)));
    }
    // No object has been checked against the schema of a version that a webhook is yet to convert it to.
    if let Some(schema) = new.get(storage).filter(|_| converts && rewrites && live.def.storage() != storage) {
        let mut probe = invalid(def.resource(storage), schema.clone(), &target);
        probe.needs_the_write = true;
        probes.push(probe);
    }
    probes
}

fn invalid(resource: Resource, schema: Value, target: &Version) -> Probe {
    let (checker, target) = (LazyCell::new(|| Checker::new(schema)), target.clone());
    let remedy = "Correct it, or later edits of the object may be refused".into();
    Probe::each(resource, Reason::ObjectInvalid, remedy, move |object| {
        let broken =
            checker.violations(object).into_iter().map(|violation| format!("{}: {}", violation.path, violation.rule));
        Some(format!("is not valid under the CRDs of {target}: {}", listed(broken.collect(), "; ")?))
    })
}

/// Names an object that keeps a deleted CRD from going.
pub fn holding_deletion(live: &Installed) -> Option<Probe> {
    let resource = live.def.resource(live.def.readable()?);
    let remedy = "Let its controller finish; finalizers are never removed for you".into();
    Some(Probe::each(resource, Reason::CRDTerminating, remedy, |object| {
        Some(format!("holds its terminating CRD with the finalizers {}", object["metadata"].get("finalizers")?))
    }))
}
