//! The decision for one CRD of the release.

use std::rc::Rc;
use std::sync::Arc;

use super::custody::{self, Custody};
use super::{Action, CrdPlan, Migration, Plan, Write, conversion, safety};
use crate::model::crd::diff::{self, Kind};
use crate::model::crd::{Definition, Installed, titled};
use crate::model::finding::{Finding, Reason, counted};
use crate::observe::Snapshot;

/// Decides on one CRD, and adds its findings and probes to the plan.
pub fn decide(snapshot: &Snapshot, def: &Arc<Definition>, plan: &mut Plan) -> CrdPlan {
    let live = snapshot.installed.get(&def.name);
    let mut crd = CrdPlan {
        action: Action::Leave,
        live: live.cloned(),
        wanted: def.clone(),
        release: snapshot.target().clone(),
        write: None,
        migration: None,
    };
    let title = titled(&def.name);
    match custody::of(snapshot, &def.name) {
        Custody::Claimed(sync) => {
            let remedy = "Delete one of the two CRDSyncs, or give them different spec.groups";
            plan.blockers.push(Finding::about(
                Reason::ClaimedByAnotherSync,
                &title,
                format!("is managed by CRDSync \"{sync}\""),
                remedy,
            ));
        }
        Custody::Foreign(owner) => plan.warnings.push(left_alone(snapshot, def, &format!("belongs to {owner}"))),
        Custody::Unrecognised => plan.warnings.push(left_alone(snapshot, def, "is of no release in the source")),
        Custody::Ours => match live.filter(|live| live.is_terminating()) {
            Some(live) => {
                let finalizers = live.meta.finalizers.clone().unwrap_or_default().join(", ");
                let predicate = format!("is being deleted, and is held by the finalizers {finalizers}");
                let remedy = "Let its remaining objects finish; it is created again once it is gone";
                plan.blockers.push(Finding::about(Reason::CRDTerminating, &title, predicate, remedy));
                plan.probes.extend(safety::holding_deletion(live).map(Rc::new));
                crd.action = Action::Create;
            }
            None => manage(snapshot, &mut crd, plan),
        },
    }
    crd
}

fn manage(snapshot: &Snapshot, crd: &mut CrdPlan, plan: &mut Plan) {
    let (def, live) = (crd.wanted.clone(), crd.live.clone());
    let newer = snapshot.ahead.get(&def.name).filter(|_| !may_go_back(snapshot, plan));
    let conversion = conversion::decide(snapshot, &def, live.as_deref(), newer.is_some());
    if let Some((newer, live)) = newer.zip(live.as_ref()) {
        (crd.wanted, crd.release) = (live.def.clone(), newer.clone());
    }
    if conversion.lacking.is_some() && conversion.value["strategy"] == "None" && crd.wanted.served().count() > 1 {
        let served = crd.wanted.served().collect::<Vec<_>>().join(" and ");
        let predicate = format!("serves {served}, and no webhook converts between them");
        let remedy = format!("Use only {}, or turn the controller's webhook on", crd.wanted.storage());
        plan.warnings.push(Finding::about(Reason::ConversionDisabled, &titled(&def.name), predicate, remedy));
    }
    let write = Write {
        def: crd.wanted.clone(),
        conversion,
        live: live.clone(),
        release: newer.is_none().then(|| crd.release.clone()),
        owner: custody::helm_owner(snapshot, live.as_deref()),
    };
    crd.action = match &live {
        None => Action::Create,
        Some(_) if write.changes_spec() => Action::Update,
        Some(_) if newer.is_some() => Action::Ahead,
        Some(_) if write.is_needed() => Action::Adopt,
        Some(_) => Action::None,
    };
    crd.write = match live {
        Some(live) => guard_objects(snapshot, &live, &def, write, crd, plan),
        None => Some(write),
    };
}

/// Whether CRDs of a newer release follow the wanted one back now.
fn may_go_back(snapshot: &Snapshot, plan: &mut Plan) -> bool {
    if !snapshot.spec.allows_downgrade() {
        return false;
    }
    // A controller that is newer than a pinned version has not begun to roll back, so there is nothing to wait for.
    let rolling = snapshot
        .workload
        .as_ref()
        .filter(|w| !w.rolled_out && w.running().is_none_or(|running| running <= snapshot.target()));
    let Some(workload) = rolling else { return true };
    let predicate = "is still rolling out, and pods of the newer release need the newer CRDs";
    let waiting =
        Finding::about(Reason::RolloutInProgress, &workload.title(), predicate, "Wait for the rollout to finish");
    super::add_new(&mut plan.blockers, &[waiting]);
    false
}

/// Adds the checks and the migration that an installed CRD's objects need. Gives the write that may come first.
fn guard_objects(
    snapshot: &Snapshot,
    live: &Installed,
    def: &Definition,
    write: Write,
    crd: &mut CrdPlan,
    plan: &mut Plan,
) -> Option<Write> {
    let stays = write.release.is_none();
    let target = snapshot.target();
    let dropped = live.stored_but_unserved_by(def);
    // CRDs that went ahead of the controller may add a stored version. Only when none is left for it is it stranded.
    let strands =
        !dropped.is_empty() && if stays { dropped.len() == live.stored_versions.len() } else { write.changes_schema() };
    let probe = match dropped.first().filter(|_| strands) {
        Some(stored) => safety::stranded(snapshot, live, stored, target, &format!("release {target}")),
        None => safety::unconverted(snapshot, live, def, &write.conversion),
    };
    let only_if_empty = strands || write.conversion.lacking.is_some();
    plan.probes.extend(probe.map(Rc::new));

    if write.def.storage() == def.storage() && live.stored_versions != [def.storage()] {
        crd.migration = Some(if only_if_empty { Migration::TrimIfEmpty } else { Migration::Rewrite });
    }
    let (converts, rewrites) =
        (write.conversion.value["strategy"] == "Webhook", crd.migration == Some(Migration::Rewrite));
    if !strands && (write.changes_schema() || rewrites) {
        for probe in safety::schema_changes(snapshot, live, &write.def, converts, rewrites).into_iter().map(Rc::new) {
            if probe.blocks() { &mut plan.probes } else { &mut plan.advice }.push(probe);
        }
    }
    if stays || !strands {
        return Some(write).filter(Write::is_needed);
    }
    if live.def.storage() == def.storage() {
        return None;
    }
    match def.with_retired(&live.def, &dropped) {
        Ok(between) => Some(Write { def: Arc::new(between), ..write }),
        Err(cause) => {
            plan.blockers.push(Finding::new(
                Reason::CRDRejected,
                format!("Release {target} {cause}"),
                "Correct the release",
            ));
            None
        }
    }
}

fn left_alone(snapshot: &Snapshot, def: &Definition, why: &str) -> Finding {
    let target = snapshot.target();
    let difference = match snapshot.installed.get(&def.name) {
        None => "It is not installed".into(),
        Some(live) if live.def.digest == def.digest => format!("It equals that of release {target}"),
        Some(live) => {
            let changes = diff::changes(Some(&live.def), def, &live.def.conversion);
            let missing = changes.iter().filter(|change| matches!(change.kind, Kind::FieldAdded | Kind::VersionAdded));
            let missing: Vec<_> =
                missing.filter_map(|change| change.path.as_deref().or(change.api_version.as_deref())).take(8).collect();
            let lacks = if missing.is_empty() { String::new() } else { format!(", and lacks {}", missing.join(", ")) };
            format!(
                "It differs from that of release {target} in {} besides descriptions{lacks}",
                counted(changes.len(), "place")
            )
        }
    };
    let remedy = format!(
        "Let its owner upgrade it, or list {} with the other groups in spec.groups",
        crate::model::crd::group_of(&def.name)
    );
    Finding::about(Reason::CRDNotOurs, &titled(&def.name), format!("{why}, and is left alone. {difference}"), remedy)
}
