//! What is read back from the cluster after each pass: whether every served version answers, and what is amiss with
//! the objects. No write waits for it, and since nothing of it is remembered, a restart loses none of it.

use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde::Deserialize as _;
use serde_json::Value;

use super::check::{Effect, ObjectCheck, Problem, Scope};
use super::loss::{self, Passage, Schema};
use super::{CrdPlan, Snapshot, State, karpenter};
use crate::model::crd::prune::StatusValues;
use crate::model::crd::{Installed, items, managed_fields};
use crate::model::finding::Reason;
use crate::model::resource::Resource;

/// The checks whose answers change only with the CRD or an object.
pub fn of_objects(snapshot: &Snapshot, crd: &CrdPlan) -> Vec<Rc<ObjectCheck>> {
    let Some((live, objects)) = crd.managed_live().and_then(|live| Some((live, live.def.objects()?))) else {
        return Vec::new();
    };
    let mut checks = vec![stale_managed_fields(crd, objects.clone()), version_in_use(snapshot, crd, objects.clone())];
    checks.extend(invalid(snapshot, crd, live, objects.clone()));
    checks.extend(narrower_versions(snapshot, crd, live, &objects));
    if crd.state == State::Ahead {
        checks.extend(unknown_to_controller(snapshot, crd, live));
    }
    // Without a webhook, all versions read the same objects in the same way.
    if !live.def.has_webhook() {
        checks.extend(other_versions(live).map(|other| ObjectCheck::list_only(other, Scope::FirstObject)));
    }
    checks.into_iter().map(Rc::new).collect()
}

/// The lists that go through a conversion webhook, which may fail at any time and for any one object.
pub fn of_webhook(crd: &CrdPlan) -> Vec<Rc<ObjectCheck>> {
    crd.managed_live().map(|live| through_webhook(live)).unwrap_or_default()
}

pub fn through_webhook(live: &Installed) -> Vec<Rc<ObjectCheck>> {
    let converted = other_versions(live).filter(|_| live.def.has_webhook());
    converted.map(|other| Rc::new(ObjectCheck::list_only(other, Scope::Metadata))).collect()
}

fn other_versions(live: &Installed) -> impl Iterator<Item = Resource> {
    let main = live.def.objects();
    live.def.served().map(|version| live.def.resource(version)).filter(move |other| Some(other) != main.as_ref())
}

fn invalid(snapshot: &Snapshot, crd: &CrdPlan, live: &Installed, objects: Resource) -> Option<ObjectCheck> {
    // What a webhook will make of an object shows only once it has.
    let converts =
        crd.goal.has_webhook() || live.def.has_webhook() || karpenter::needs_webhook(snapshot, &live.def.name);
    let version = if converts { &crd.goal.version(&objects.version)?.name } else { crd.goal.storage() };
    let crds = if crd.state.is_ahead() { "its CRD".into() } else { format!("the CRDs of {}", snapshot.target()) };
    let kind = (Reason::ObjectInvalid, Effect::Warning);
    Some(loss::validity(objects, Schema::of(&crd.goal, version), kind, move |broken| {
        Problem::new(
            format!("is not valid under {crds}: {broken}"),
            "Correct it, or later edits of the object may be refused",
        )
    }))
}

/// Without a webhook, a write through a version erases what that version's schema lacks. It only warns, since the
/// controller may need the version. Karpenter's own CRDs get `ConversionDisabled` for it.
fn narrower_versions(snapshot: &Snapshot, crd: &CrdPlan, live: &Installed, objects: &Resource) -> Vec<ObjectCheck> {
    if crd.goal_conversion["strategy"] == "Webhook" || karpenter::needs_webhook(snapshot, &live.def.name) {
        return Vec::new();
    }
    let check = |version: &str| {
        let (from, to) = (Schema::of(&live.def, &objects.version), Schema::of(&crd.goal, version));
        let version = version.to_owned();
        Passage { from, to, status: StatusValues::MayGo }.check(Reason::ValueAtRisk, Effect::Warning, move |_, lost| {
            let predicate = format!("sets {}, which a write through {version} would erase", loss::listed(&lost)?);
            Some(Problem::new(predicate, format!("Do not edit it through {version}, not even its labels")))
        })
    };
    crd.goal.served().filter(|version| *version != crd.goal.storage()).filter_map(check).collect()
}

/// After a rollback, the controller ignores what its own release's CRD does not have.
fn unknown_to_controller(snapshot: &Snapshot, crd: &CrdPlan, live: &Installed) -> Vec<ObjectCheck> {
    let (target, storage) = (snapshot.target().clone(), live.def.storage());
    let mut checks = karpenter::conversion::dropped_by_older_controller(snapshot, live);
    if !live.def.serves(storage) || crd.wanted.version(storage).is_none() || crd.wanted.digest == live.def.digest {
        return checks;
    }
    let remedy = format!("Check that it does what you want under {target}, or run the newer release");
    let (from, to) = (Schema::of(&live.def, storage), Schema::of(&crd.wanted, storage));
    let (release, advice) = (target.clone(), remedy.clone());
    let passage = Passage { from, to: to.clone(), status: StatusValues::MayGo };
    checks.extend(passage.check(Reason::UnknownToController, Effect::Warning, move |_, lost| {
        Some(Problem::new(format!("sets {}, which {release} does not know", loss::listed(&lost)?), &advice))
    }));
    let kind = (Reason::UnknownToController, Effect::Warning);
    checks.push(loss::validity(live.def.resource(storage), to, kind, move |broken| {
        Problem::new(
            format!("has values that {target} does not know: {broken}"),
            format!("Correct them, or {}", remedy.to_lowercase()),
        )
    }));
    checks
}

/// One `managedFields` entry that names a dropped version makes every later server-side apply of the object fail.
fn stale_managed_fields(crd: &CrdPlan, objects: Resource) -> ObjectCheck {
    let known = crd.goal.api_versions();
    let test = move |object: &Value| {
        let entries = &object["metadata"]["managedFields"];
        if items(entries).iter().all(|entry| known.iter().any(|version| entry["apiVersion"] == *version)) {
            return None;
        }
        managed_fields::fixed(&Vec::<ManagedFieldsEntry>::deserialize(entries).ok()?, &known, "")?;
        Some(Problem::new("has managedFields of a dropped API version", "They are fixed for you"))
    };
    ObjectCheck::each(objects, Reason::ObjectInvalid, Effect::FixManagedFields, test).reading(Scope::Metadata)
}

/// A tool that has only ever written an object through a version which is no longer served fails at its next try.
fn version_in_use(snapshot: &Snapshot, crd: &CrdPlan, objects: Resource) -> ObjectCheck {
    let served: Vec<_> = crd.goal.served().map(|version| crd.goal.resource(version).api_version()).collect();
    let current = crd.goal.resource(crd.goal.storage()).api_version();
    // The controller moves with its release. Its field manager is the name of its program.
    let controller =
        [Some("karpenter".into()), Some("manager".into()), snapshot.workload().map(|own| own.name.clone())];
    let test = move |object: &Value| {
        let entries = items(&object["metadata"]["managedFields"]);
        let is_served = |entry: &Value| served.iter().any(|version| entry["apiVersion"] == *version);
        let has_moved_on =
            |manager: &Value| entries.iter().any(|entry| entry["manager"] == *manager && is_served(entry));
        let is_controller = |manager: &Value| controller.iter().flatten().any(|name| manager == name);
        let mut of_spec = entries.iter().filter(|entry| entry.get("subresource").is_none());
        let left_behind =
            of_spec.find(|entry| !has_moved_on(&entry["manager"]) && !is_controller(&entry["manager"]))?;
        let (manager, version) = (&left_behind["manager"], left_behind["apiVersion"].as_str()?);
        let predicate =
            format!("is written by the field manager {manager} through {version}, which the release does not serve");
        Some(Problem::new(predicate, format!("Change that tool's manifests to {current}")))
    };
    ObjectCheck::each(objects, Reason::APIVersionInUse, Effect::Notice, test).reading(Scope::Metadata)
}
