//! The next safe step from an installed CRD to its goal.
//!
//! Most CRDs get there in one write. One whose API versions change goes through up to four steps, each of which
//! leaves a cluster that works if the next never comes:
//!
//! 1. The new versions and the webhook are added. Storage stays as it is.
//! 2. Storage switches, once the webhook has converted an object.
//! 3. The objects are migrated.
//! 4. The old versions and the webhook go, once no object and no pod needs them.

use std::sync::Arc;

use super::age::Age;
use super::conversion::{self, Conversion, Lack};
use super::goal::{self, Direction, Goal};
use super::loss::StorageLoss;
use super::migration::{self, Purpose};
use super::write::Stage;
use super::{CrdPlan, Need, Snapshot, State, Write, karpenter, loss, upgrade_rules};
use crate::model::crd::{Definition, TakenVersion, titled};
use crate::model::finding::{Finding, Reason};
use crate::model::version;
use crate::model::workload::Rollout;

/// Whether CRDs that convert by webhook may change their storage version now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageSwitch {
    Allowed,
    AwaitsWebhook,
}

/// One answer for the whole set: a CRD without objects cannot show that the webhook works, but needs it as much.
pub fn storage_switch(snapshot: &Snapshot, goals: &[Goal]) -> Result<StorageSwitch, Need> {
    let converting: Vec<_> = goals.iter().filter(|goal| goal.conversion.converts()).collect();
    if !converting.iter().any(|goal| moves_storage(goal)) {
        return Ok(StorageSwitch::Allowed);
    }
    let mut with_objects = Vec::new();
    for goal in &converting {
        if snapshot.has_objects(&goal.live)? {
            with_objects.push(goal);
        }
    }
    if !with_objects.is_empty() && !converting.iter().all(|goal| is_set_up_to_convert(goal)) {
        return Ok(StorageSwitch::AwaitsWebhook);
    }
    for goal in with_objects.into_iter().filter(|goal| moves_storage(goal)) {
        if snapshot.whole_list(goal.live.def.resource(goal.def.storage()))?.is_err() {
            return Ok(StorageSwitch::AwaitsWebhook);
        }
    }
    Ok(StorageSwitch::Allowed)
}

fn moves_storage(goal: &Goal) -> bool {
    goal.live.def.storage() != goal.def.storage()
}

/// A list through the new version proves the webhook only once the installed CRD has both.
fn is_set_up_to_convert(goal: &Goal) -> bool {
    let live = &goal.live.def;
    let client = &live.conversion["webhook"]["clientConfig"];
    let has_trust = client.get("caBundle").is_some() || client.get("url").is_some();
    has_trust
        && live.serves(goal.def.storage())
        && conversion::is_same_webhook(&live.conversion, &goal.conversion.value)
}

pub fn next_step(snapshot: &Snapshot, goal: &Goal, switch: StorageSwitch) -> Result<CrdPlan, Need> {
    let mut plan = CrdPlan::for_goal(snapshot, goal);
    let must_be_empty = must_be_empty(snapshot, goal);
    if goal.direction != Direction::Rescue {
        plan.findings.add_checks(loss::checks(snapshot, goal, must_be_empty.is_some()));
    }
    if let Some(waiting) = awaits_controller(snapshot, goal) {
        plan.findings.blockers.push(waiting);
        // The new pods may bring a webhook, but none that helps with a version which their release has dropped.
        plan.findings.add_checks(must_be_empty.filter(|check| check.reason == Reason::StoredVersionDropped));
        return Ok(plan.in_state(State::AwaitingController, "the running controller could not work with the next step"));
    }
    plan.findings.add_checks(must_be_empty);

    let mut plan = match goal.direction {
        Direction::Rescue => rescue(snapshot, goal, plan),
        _ if must_migrate_first(goal) => {
            plan.migration = migration::plan(snapshot, goal, Purpose::BeforeWrite, &mut plan.findings);
            plan.in_state(State::Migrating, "a version or a webhook that is to go may be needed by stored objects")
        }
        _ => write_or_migrate(snapshot, goal, switch, plan),
    };
    report_conversion(snapshot, goal, &mut plan)?;
    Ok(hold_if_told_to(snapshot, goal, plan))
}

/// The installed API versions that the goal removes or stops serving.
fn leaving_versions(goal: &Goal) -> Vec<&str> {
    let (live, def) = (&goal.live.def, &goal.def);
    let names = live.versions.iter().map(|version| version.name.as_str());
    names.filter(|name| def.version(name).is_none() || (live.serves(name) && !def.serves(name))).collect()
}

fn webhook_leaves(goal: &Goal) -> bool {
    goal.live.def.has_webhook() && !goal.conversion.is_webhook()
}

/// Whether pods that may be running use an API version, other than pods of the wanted release.
fn is_in_use(snapshot: &Snapshot, goal: &Goal, api_version: &str) -> bool {
    let Some(workload) = snapshot.workload().filter(|_| goal.direction != Direction::Abandon) else {
        return snapshot.has_unseen_pods() && goal.live.def.serves(api_version);
    };
    let is_used_by = |release: Option<&version::Version>| {
        let own =
            snapshot.history().zip(release).and_then(|(history, release)| history.api_version(&goal.def.name, release));
        release != Some(snapshot.target())
            && goal.live.def.serves(api_version)
            && own.is_none_or(|own| own == api_version)
    };
    let old_pods = snapshot.status.rolled_out_version.as_deref().and_then(version::parse);
    // Two revisions of a Helm release may differ and still have one version.
    let old_pods = old_pods.filter(|release| snapshot.helm_record.is_none() || release != snapshot.target());
    (snapshot.controller_has_yet_to_move() && is_used_by(workload.running()))
        || (workload.rollout == Rollout::InProgress && is_used_by(old_pods.as_ref()))
}

/// Whether pods that may be running need the installed webhook.
fn webhook_is_in_use(snapshot: &Snapshot, goal: &Goal) -> bool {
    let mut converted = goal.live.def.served().filter(|version| *version != goal.def.storage());
    goal.live.def.has_webhook() && converted.any(|version| is_in_use(snapshot, goal, version))
}

/// Ahead of the controller, nothing is written that needs a webhook which only the new pods will serve.
fn awaits_controller(snapshot: &Snapshot, goal: &Goal) -> Option<Finding> {
    let (live, target) = (&goal.live.def, snapshot.target());
    if !snapshot.controller_has_yet_to_move() || goal.conversion.is_webhook() {
        return None;
    }
    let adds_version = goal.def.served().any(|version| !live.serves(version));
    let awaits_webhook = goal.conversion.lack.is_some() && (adds_version || moves_storage(goal));
    let loses_its_storage =
        moves_storage(goal) && karpenter::needs_webhook(snapshot, &live.name) && !live.has_webhook();
    if !awaits_webhook && !loses_its_storage {
        return None;
    }
    let message =
        format!("The CRDs of {target} cannot go ahead of the controller, which could not convert their API versions");
    let remedy = format!("Move the controller to {target}; the operator, or sync run again, then writes them");
    Some(Finding::new(Reason::AwaitingController, message, remedy))
}

/// The check that stops a change of storage which nothing could convert objects for. With none, there is nothing to convert.
fn must_be_empty(snapshot: &Snapshot, goal: &Goal) -> Option<super::check::ObjectCheck> {
    let live = &goal.live;
    if goal.direction == Direction::Rescue {
        return goal.conversion.lack.and_then(|lack| loss::webhook_required(snapshot, goal, lack));
    }
    if !moves_storage(goal) {
        return None;
    }
    let needs_webhook = live.def.has_webhook() || karpenter::needs_webhook(snapshot, &live.def.name);
    match goal.conversion.lack {
        _ if goal.def.version(live.def.storage()).is_none() && (needs_webhook || goal.def.has_webhook()) => {
            upgrade_rules::stored_version_dropped(snapshot, live, live.def.storage(), snapshot.target())
        }
        Some(lack) => loss::webhook_required(snapshot, goal, lack),
        None if needs_webhook && !goal.conversion.is_webhook() => loss::webhook_required(snapshot, goal, Lack::Off),
        None => None,
    }
}

/// The API server lets a version go only after it has left `status.storedVersions`.
fn must_migrate_first(goal: &Goal) -> bool {
    let takes_something =
        webhook_leaves(goal) || leaving_versions(goal).iter().any(|name| goal.live.lists_as_stored(name));
    !moves_storage(goal) && !goal.live.is_trimmed() && takes_something
}

/// Adding the missing versions takes nothing from any object, so it needs no look at those that cannot be read.
fn rescue(snapshot: &Snapshot, goal: &Goal, mut plan: CrdPlan) -> CrdPlan {
    let served = |name: &str| TakenVersion { name: name.to_owned(), served: true };
    let missing: Vec<_> = goal::lacking_versions(goal).into_iter().map(served).collect();
    let mut installed = Definition::clone(&goal.live.def);
    (installed.labels, installed.annotations) = (goal.wanted.labels.clone(), goal.wanted.annotations.clone());
    let step = installed.with_versions(&goal.wanted, &missing, installed.storage());
    plan.write = step_write(snapshot, goal, step, goal.conversion.clone(), &mut plan);
    plan.in_state(State::Stranded, "objects of the set are stored in an API version that only the wanted release has")
}

fn write_or_migrate(snapshot: &Snapshot, goal: &Goal, switch: StorageSwitch, mut plan: CrdPlan) -> CrdPlan {
    let live = &goal.live;
    let awaits_webhook = moves_storage(goal) && goal.conversion.converts() && switch == StorageSwitch::AwaitsWebhook;
    let has_old_pods = is_in_use(snapshot, goal, live.def.storage());
    let storage_loss = if has_old_pods { loss::storage_loss(snapshot, goal) } else { StorageLoss::None };
    let storage = if awaits_webhook || storage_loss == StorageLoss::OnlyNarrows {
        live.def.storage()
    } else {
        goal.def.storage()
    };
    let keeps_webhook = webhook_leaves(goal) && webhook_is_in_use(snapshot, goal);
    let conversion = if keeps_webhook { Conversion::as_installed(live) } else { goal.conversion.clone() };

    // A version stays while objects may be stored in it, and is served while pods use it or objects are read through it.
    let can_be_read = conversion.is_webhook() || !karpenter::needs_webhook(snapshot, &live.def.name);
    let mut kept = Vec::new();
    for name in leaving_versions(goal) {
        let in_use = is_in_use(snapshot, goal, name);
        if in_use || moves_storage(goal) {
            kept.push(TakenVersion { name: name.to_owned(), served: in_use || (live.def.serves(name) && can_be_read) });
        }
    }
    let is_last_step = kept.is_empty() && !awaits_webhook && storage_loss == StorageLoss::None && !keeps_webhook;
    let write = if is_last_step {
        let stage =
            if goal.direction == Direction::Stay { Stage::Kept } else { Stage::Final(snapshot.target().clone()) };
        Some(Write::new(snapshot, Some(live), goal.def.clone(), conversion, stage))
    } else {
        let mut step = goal.def.with_versions(&live.def, &kept, storage);
        if storage_loss == StorageLoss::BothWays {
            step = step.and_then(|step| step.storing_fields_of(&live.def));
        }
        step_write(snapshot, goal, step, conversion, &mut plan)
    };
    plan.write = write.filter(|write| write.changes_spec() || lacks_metadata(snapshot, goal, write));

    match &plan.write {
        Some(write) if write.changes_spec() => {
            let state = state_of_write(goal, write);
            let needs_proof = write.removes_version_or_webhook()
                || loss::narrows_unread_version(goal)
                || migration::is_last_chance_for_proof(snapshot, goal);
            if needs_proof && !moves_storage(goal) {
                plan.migration = migration::plan(snapshot, goal, Purpose::WithWrite, &mut plan.findings);
            } else if !moves_storage(goal) && !live.is_trimmed() {
                plan.migration = migration::plan(snapshot, goal, Purpose::AfterWrite, &mut plan.findings);
            }
            plan.in_state(state, &goal.judgement.because)
        }
        _ if awaits_webhook => {
            let predicate = format!("keeps storing {storage} until its conversion webhook has converted an object");
            let remedy = "Check that the controller's new pods run and serve their conversion webhook";
            plan.findings.faults.push(Finding::about(
                Reason::VersionNotListable,
                &titled(&live.def.name),
                predicate,
                remedy,
            ));
            plan.in_state(State::AwaitingWebhook, "the webhook has not converted an object yet")
        }
        _ if !live.is_trimmed() && live.def.storage() == goal.wanted.storage() => {
            plan.migration = migration::plan(snapshot, goal, Purpose::AfterWrite, &mut plan.findings);
            plan.in_state(State::Migrating, "status.storedVersions names more than the storage version")
        }
        _ if !is_last_step => {
            plan.findings.faults.push(kept_for_pods(snapshot, goal, &kept, storage_loss));
            plan.in_state(State::AwaitingController, "pods that may still run use what is to go")
        }
        _ => at_rest(goal, plan),
    }
}

fn step_write(
    snapshot: &Snapshot,
    goal: &Goal,
    step: Result<Definition, String>,
    conversion: Conversion,
    plan: &mut CrdPlan,
) -> Option<Write> {
    let target = snapshot.target();
    let stage = if goal.direction == Direction::Stay { Stage::Kept } else { Stage::Unfinished(target.clone()) };
    match step {
        Ok(def) => Some(Write::new(snapshot, Some(&goal.live), snapshot.stored_form(Arc::new(def)), conversion, stage)),
        Err(cause) => {
            let rejected =
                Finding::new(Reason::CRDRejected, format!("Release {target} {cause}"), "Correct the release");
            plan.findings.blockers.push(rejected);
            None
        }
    }
}

/// What a release ships with is not put back over what a later release has set.
fn lacks_metadata(snapshot: &Snapshot, goal: &Goal, write: &Write) -> bool {
    let may_be_later = goal.set_is_ahead || snapshot.known_release(&goal.live).as_ref() >= Some(snapshot.target());
    write.lacks_helm_owner() || (!may_be_later && write.lacks_shipped_metadata())
}

fn state_of_write(goal: &Goal, write: &Write) -> State {
    match (goal.direction, goal.judgement.age) {
        (Direction::Back | Direction::Abandon, _) => State::RollingBack,
        (_, Age::Unfinished) if write.def.storage() != goal.live.def.storage() => State::SwitchingStorage,
        _ if !write.changes_schema() => State::WrongConversion,
        (_, Age::Edited) => State::Edited,
        _ => State::Behind,
    }
}

fn at_rest(goal: &Goal, mut plan: CrdPlan) -> CrdPlan {
    let state = match (goal.direction, &goal.incompatibility) {
        (Direction::Stay, Some(incompatibility)) => {
            plan.findings.faults.push(incompatibility.clone());
            State::AheadIncompatible
        }
        (Direction::Stay, None) => State::Ahead,
        _ if plan.write.is_some() => State::Unlabelled,
        _ => State::Current,
    };
    plan.in_state(state, &goal.judgement.because)
}

fn kept_for_pods(snapshot: &Snapshot, goal: &Goal, kept: &[TakenVersion], storage_loss: StorageLoss) -> Finding {
    let names: Vec<_> = kept.iter().map(|version| version.name.as_str()).collect();
    let what = match storage_loss {
        StorageLoss::OnlyNarrows => format!("storing {}", goal.live.def.storage()),
        _ if !names.is_empty() => names.join(" and "),
        StorageLoss::BothWays => "the fields of its earlier storage version".into(),
        StorageLoss::None => "its conversion webhook".into(),
    };
    let predicate = format!("keeps {what} while pods of another release may run");
    let remedy = if snapshot.has_unseen_pods() {
        "Name the release's workload with spec.deployment in a CRDSync, so that its rollout can be followed".into()
    } else {
        format!("Let the rollout of {} finish; the operator, or sync run again, then does the rest", snapshot.target())
    };
    Finding::about(Reason::AwaitingController, &titled(&goal.def.name), predicate, remedy)
}

fn report_conversion(snapshot: &Snapshot, goal: &Goal, plan: &mut CrdPlan) -> Result<(), Need> {
    // A CRD that is about to be changed, or whose webhook is about to go, is judged once that is done.
    let stays_as_it_is =
        goal.conversion.is_webhook() && conversion::is_same_webhook(&goal.live.def.conversion, &goal.conversion.value);
    if stays_as_it_is {
        let mut missing = conversion::missing_service(snapshot, &goal.live)?;
        if let Some(workload) =
            snapshot.workload().filter(|_| missing.is_none() && goal.conversion.lack == Some(Lack::NoService))
        {
            let predicate =
                format!("needs the conversion webhook of {}, and no Service leads to its port", workload.title());
            let remedy = "Restore the Service that the controller's chart ships";
            missing = Some(Finding::about(Reason::WebhookServiceMissing, &titled(&goal.def.name), predicate, remedy));
        }
        plan.findings.faults.extend(missing);
    }
    plan.findings.warnings.extend(super::crd_plan::conversion_disabled(&goal.def, &goal.conversion));
    Ok(())
}

/// The two things on a CRD itself that tell us to leave its spec alone for now.
fn hold_if_told_to(snapshot: &Snapshot, goal: &Goal, mut plan: CrdPlan) -> CrdPlan {
    let title = titled(&goal.def.name);
    let write = plan.write.as_ref().filter(|write| write.changes_spec());
    if goal.live.condition("StorageMigrating", "True").is_some() && (write.is_some() || plan.migration.is_some()) {
        let predicate = "is being migrated by Kubernetes, which needs its spec to stay as it is";
        let waiting = Finding::about(Reason::StorageMigrating, &title, predicate, "Wait for that migration to finish");
        plan.findings.blockers.push(waiting);
        plan.migration = None;
        return plan.in_state(State::MigratingByKubernetes, "it has the condition StorageMigrating");
    }
    let is_repeat = |attempt: &str| write.is_some_and(|write| write.attempt(snapshot) == attempt);
    if let Some(undone) = goal.live.undone_write().filter(|undone| is_repeat(&undone.attempt)) {
        plan.findings.blockers.push(super::write::undone(&goal.def.name, &undone.cause));
        return plan.in_state(State::WriteUndone, "the same write broke a list, and nothing has changed since");
    }
    plan
}
