//! When a CRD's objects are rewritten in the storage version, and what must be checked before they are.

use std::rc::Rc;

use super::check::{Effect, ObjectCheck};
use super::goal::Goal;
use super::loss::{self, Losses, Passage, Schema};
use super::{CrdPlan, Findings, Snapshot, karpenter};
use crate::model::crd::prune::StatusValues;
use crate::model::crd::{Installed, is_later, titled};
use crate::model::finding::{Finding, Reason};
use crate::model::resource::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// `status.storedVersions` names more than the storage version, and the set's writes wait until it does not.
    BeforeWrite,
    /// The same, but the writes do not depend on it, and the new pods may be waiting for them.
    AfterWrite,
    /// A write removes a webhook, or removes or narrows a version, so whatever our proof does not cover is rewritten just before it.
    WithWrite,
    /// Nothing needs it yet. It gets the proof, so that the upgrade which removes a version waits for little.
    Early,
}

#[derive(Clone, Debug)]
pub struct Migration {
    pub live: Rc<Installed>,
    pub purpose: Purpose,
    /// The objects, through the version in which they are rewritten.
    pub objects: Resource,
    /// The same through the version that most of them are stored in, which spares the webhook.
    pub listed: Resource,
}

fn new(live: &Rc<Installed>, purpose: Purpose, converts: bool) -> Option<Migration> {
    let objects = live.def.objects()?;
    let old = live.stored_versions.iter().find(|stored| *stored != live.def.storage() && live.def.serves(stored));
    let listed = match old {
        Some(old) if converts && live.proof().is_none() => live.def.resource(old),
        _ => objects.clone(),
    };
    Some(Migration { live: live.clone(), purpose, objects, listed })
}

/// The migration of an installed CRD, with its checks added to the findings. `None` if the proof is complete.
pub(super) fn plan(snapshot: &Snapshot, goal: &Goal, purpose: Purpose, findings: &mut Findings) -> Option<Migration> {
    if purpose == Purpose::WithWrite && goal.live.whole_proof().is_some_and(|proof| proof.settled) {
        return None;
    }
    // The write that comes first may be what makes the objects readable or convertible, so these checks follow it.
    let follows_write = purpose == Purpose::AfterWrite && goal.live.def.conversion != goal.conversion.value;
    if follows_write {
        return None;
    }
    findings.add_checks(checks(snapshot, &goal.live));
    let migration = new(&goal.live, purpose, goal.conversion.converts());
    if migration.is_none() {
        let (predicate, remedy) = ("serves no version to migrate its objects through", "Serve its storage version");
        findings.blockers.push(Finding::about(Reason::CRDRejected, &titled(&goal.def.name), predicate, remedy));
    }
    migration
}

/// Recording a proof costs as much as any write of the CRD. A few objects can be rewritten at once when it is
/// needed, as long as no webhook converts them and every version is served.
pub fn is_worth_proving_early(snapshot: &Snapshot, live: &Installed, objects: usize) -> bool {
    const FEW: usize = 25;
    let can_wait = !live.def.has_webhook() && !snapshot.is_karpenter() && live.def.versions.iter().all(|it| it.served);
    objects > if can_wait { FEW } else { 0 }
}

/// Whether the goal stops serving a version that it keeps, so that now is the last chance to check what is stored in it.
pub fn is_last_chance_for_proof(snapshot: &Snapshot, goal: &Goal) -> bool {
    let is_hidden = |name: &str| goal.def.version(name).is_some_and(|version| !version.served);
    goal.live.is_trimmed() && goal.live.def.served().any(is_hidden) && checks(snapshot, &goal.live).is_empty()
}

/// The migration that gets or settles the proof ahead of time, if one is due and could cost no value.
pub fn early(snapshot: &Snapshot, crd: &CrdPlan) -> Option<Migration> {
    let live = crd.managed_live().filter(|live| live.is_trimmed())?;
    let has_older_version = live.def.versions.iter().any(|version| is_later(live.def.storage(), &version.name));
    let is_due = live.whole_proof().is_none_or(|proof| !proof.settled && proof.may_settle_at(snapshot.now));
    let is_busy = live.condition("StorageMigrating", "True").is_some();
    if !has_older_version || !is_due || is_busy || !checks(snapshot, live).is_empty() {
        return None;
    }
    new(live, Purpose::Early, crd.converts)
}

/// A rewrite converts an object from whichever version it is stored in, and `status.storedVersions` may not name that.
fn checks(snapshot: &Snapshot, live: &Installed) -> Vec<ObjectCheck> {
    if let Some(checks) = karpenter::conversion::migration_checks(snapshot, live) {
        return checks;
    }
    if live.def.has_webhook() {
        return Vec::new();
    }
    let storage = live.def.storage();
    let losses = Losses::new(snapshot, &live.def, format!("its migration to {storage}"));
    let mut checks = Vec::new();
    let others = live.def.versions.iter().map(|version| version.name.as_str()).filter(|name| *name != storage);
    // It could not be checked, and it need not be: we have moved every object out, and none can be written through it.
    let is_emptied = |name: &str| !live.def.serves(name) && !live.lists_as_stored(name) && live.whole_proof().is_some();
    let mut passages: Vec<_> =
        others.filter(|name| !is_emptied(name)).map(|version| (version.to_owned(), storage.to_owned())).collect();
    // If the storage version is not served, the rewrite goes through another, whose schema prunes too.
    let through = live.def.objects().map(|objects| objects.version).filter(|version| version != storage);
    passages.extend(through.map(|version| (storage.to_owned(), version)));
    for (from, to) in passages {
        let status = if is_later(&to, &from) { StatusValues::MayGo } else { StatusValues::Count };
        let passage = Passage { from: Schema::of(&live.def, &from), to: Schema::of(&live.def, &to), status };
        checks.extend(loss::of_passage(live, &passage, &losses, Effect::BlockMigration));
    }
    checks
}
