//! The checks that keep stored values safe. Objects are listed only where two schemas show that one could be lost.

use std::sync::Arc;

use serde_json::Value;

use super::age::Age;
use super::check::{Effect, ObjectCheck, Problem};
use super::conversion::Lack;
use super::goal::Goal;
use super::{ClusterState, Snapshot, karpenter};
use crate::model::crd::path::Path;
use crate::model::crd::prune::{Narrowing, StatusValues};
use crate::model::crd::validate::Checker;
use crate::model::crd::{Definition, Installed, defaults};
use crate::model::finding::{Reason, add_new, first_few};
use crate::model::resource::Resource;

/// One API version of one form of a CRD.
#[derive(Clone)]
pub struct Schema {
    def: Arc<Definition>,
    version: String,
}

impl Schema {
    pub fn of(def: &Arc<Definition>, version: &str) -> Self {
        Self { def: def.clone(), version: version.to_owned() }
    }

    fn parse(&self) -> Value {
        self.def.schema(&self.version)
    }

    fn differences(&self, other: &Self) -> [Value; 2] {
        self.def.differences(&self.version, &other.def, &other.version)
    }
}

/// Objects that are read by one schema, and then meet another.
#[derive(Clone)]
pub struct Passage {
    pub from: Schema,
    pub to: Schema,
    pub status: StatusValues,
}

impl Passage {
    fn narrowing(&self) -> Option<Narrowing> {
        Narrowing::between(self.from.parse(), self.to.parse(), self.status)
    }

    fn narrows(&self) -> bool {
        let [from, to] = self.from.differences(&self.to);
        Narrowing::between(from, to, self.status).is_some()
    }

    /// A check of the values that each object would lose. `None` if the schemas leave no room for a loss.
    pub fn check(
        &self,
        reason: Reason,
        effect: Effect,
        judge: impl Fn(&Narrowing, Vec<Path>) -> Option<Problem> + Clone + 'static,
    ) -> Option<ObjectCheck> {
        if !self.narrows() {
            return None;
        }
        let (passage, resource) = (self.clone(), self.from.def.resource(&self.from.version));
        Some(ObjectCheck::compiled(resource, reason, effect, self.to.def.size, move || {
            let (narrowing, judge) = (passage.narrowing(), judge.clone());
            Box::new(move |object| narrowing.as_ref().and_then(|narrowing| judge(narrowing, narrowing.losses(object))))
        }))
    }
}

/// Words a loss for the user, and knows which ones they have accepted.
#[derive(Clone)]
pub struct Losses {
    kind: String,
    accepted: Vec<String>,
    /// What would erase the values.
    cause: String,
    verb: &'static str,
    /// What deleting such an object costs.
    deletion_costs: &'static str,
    has_status_subresource: bool,
}

impl Losses {
    pub fn new(cluster: &ClusterState, def: &Definition, cause: String) -> Self {
        let deletion_costs = karpenter::deletion_costs(cluster, &def.name);
        Self {
            kind: def.kind.clone(),
            accepted: cluster.spec.accept_loss.clone(),
            cause,
            verb: "erase",
            deletion_costs,
            has_status_subresource: true,
        }
    }

    /// For values that would not go, but become others.
    pub fn by_change(self) -> Self {
        Self { verb: "change", ..self }
    }

    pub fn unaccepted(&self, lost: &[Path]) -> Vec<Path> {
        lost.iter().filter(|path| !path.is_accepted(&self.kind, &self.accepted)).cloned().collect()
    }

    pub fn how_to_accept(&self, lost: &[Path]) -> String {
        let mut entries = Vec::new();
        add_new(&mut entries, lost.iter().map(|path| path.entry(&self.kind)));
        format!("give the value up with spec.acceptLoss: [{}] (or --accept-loss)", entries.join(", "))
    }

    /// The problem of an object that would lose these values. `is_removable` says whether the API server would accept
    /// an edit that removes one.
    pub fn problem(&self, lost: Vec<Path>, is_removable: impl Fn(&Path) -> bool) -> Option<Problem> {
        let unaccepted = self.unaccepted(&lost);
        let way_around = if !unaccepted.iter().all(is_removable) {
            format!("The field cannot be removed, so delete the object{}", self.deletion_costs)
        } else if self.has_status_subresource && unaccepted.iter().any(Path::is_in_status) {
            "Remove the field, one under status with kubectl edit --subresource=status".into()
        } else {
            "Remove the field".into()
        };
        self.problem_with(lost, &way_around)
    }

    /// The same with another way around the loss than removing the field.
    pub fn problem_with(&self, lost: Vec<Path>, way_around: &str) -> Option<Problem> {
        let unaccepted = self.unaccepted(&lost);
        let Some(paths) = listed(&unaccepted) else { return self.accepted("loses", &lost) };
        let predicate = format!("sets {paths}, which {} would {}", self.cause, self.verb);
        Some(Problem::new(predicate, format!("{way_around}, or {}", self.how_to_accept(&unaccepted))))
    }

    fn accepted(&self, loses: &str, lost: &[Path]) -> Option<Problem> {
        let predicate = format!("{loses} {} to {}, as spec.acceptLoss allows", listed(lost)?, self.cause);
        Some(Problem::accepted_loss(predicate))
    }
}

pub fn listed(paths: &[Path]) -> Option<String> {
    first_few(paths.iter().map(Path::to_string).collect(), ", ")
}

/// The check for a passage that objects will really go through.
pub fn of_passage(live: &Installed, passage: &Passage, losses: &Losses, effect: Effect) -> Option<ObjectCheck> {
    if !live.def.serves(&passage.from.version) {
        return unreadable(live, passage, losses, effect);
    }
    let has_status_subresource = live.def.version(&passage.from.version).is_some_and(|version| version.has_status());
    let losses = Losses { has_status_subresource, ..losses.clone() };
    passage.check(Reason::ValueWouldBeLost, effect, move |narrowing, lost| {
        if let Some(path) = lost.iter().find(|path| narrowing.breaks_reading(path)) {
            let predicate = format!("sets {path} to what is no object, so {} would make it unreadable", losses.cause);
            return Some(Problem::new(predicate, "Remove the field or make it an object; it cannot be given up"));
        }
        losses.problem(lost, |path| !narrowing.forbids_removing(path))
    })
}

/// What cannot be read cannot be checked, so any object counts as one that holds the values.
fn unreadable(live: &Installed, passage: &Passage, losses: &Losses, effect: Effect) -> Option<ObjectCheck> {
    let (all_places, version) = (passage.narrowing()?.places, &passage.from.version);
    let places = losses.unaccepted(&all_places);
    let Some(paths) = listed(&places) else {
        let accepted = losses.accepted(&format!("and any other that is stored as {version} may lose"), &all_places)?;
        return ObjectCheck::any(live, Reason::LossAccepted, Effect::Notice, accepted);
    };
    let predicate = format!(
        "may be stored as {version}, which is not served, and may then set {paths}, which {} would erase",
        losses.cause
    );
    let index = live.def.versions.iter().position(|one| one.name == *version)?;
    let remedy = format!(
        "Have the objects checked by serving that version (kubectl patch crd {} --type=json -p \
         '[{{\"op\":\"replace\",\"path\":\"/spec/versions/{index}/served\",\"value\":true}}]'), or {}",
        live.def.name,
        losses.how_to_accept(&places)
    );
    let effect = if effect == Effect::GuardWrite { Effect::BlockWrites } else { effect };
    ObjectCheck::any(live, Reason::ValueWouldBeLost, effect, Problem::new(predicate, remedy))
}

/// Every way in which the goal's schemas could take or alter a value.
///
/// With `must_be_empty`, another check allows the change of storage only if there is no object.
pub fn checks(snapshot: &Snapshot, goal: &Goal, must_be_empty: bool) -> Vec<ObjectCheck> {
    let (live, def, target) = (&goal.live, &goal.def, snapshot.target());
    if live.def.digest == def.digest {
        return Vec::new();
    }
    let losses = Losses::new(snapshot, def, format!("the CRDs of {target}"));
    let (old_storage, new_storage) = (live.def.storage(), def.storage());
    let passage = |from: &str, to: &str| {
        // Status counts unless the controller is known to have retired the field, or it is only a webhook's view.
        let is_a_view = live.def.has_webhook() && !live.lists_as_stored(from);
        let is_upgrade = goal.judgement.age == Age::Older;
        let status = if is_upgrade || is_a_view { StatusValues::MayGo } else { StatusValues::Count };
        Passage { from: Schema::of(&live.def, from), to: Schema::of(def, to), status }
    };

    let mut checks = Vec::new();
    // A write through any served version is pruned by that version's schema.
    for version in def.versions.iter().map(|version| version.name.as_str()) {
        if is_read_through(goal, version) {
            checks.extend(of_passage(live, &passage(version, version), &losses, Effect::GuardWrite));
        }
    }
    // Without a webhook, the API server "converts" by changing the apiVersion alone.
    if goal.conversion.is_webhook() || must_be_empty || goal.conversion.lack.is_some() {
        checks.extend(new_defaults(live, def, old_storage, target));
        return checks;
    }
    if old_storage != new_storage {
        for stored in live.stored_versions.iter().filter(|stored| *stored != new_storage) {
            checks.extend(of_passage(live, &passage(stored, new_storage), &losses, Effect::GuardWrite));
        }
        if !def.serves(old_storage) {
            checks.extend(live.def.objects().map(|objects| valid_after_bridging(objects, def)));
        }
    }
    checks.extend(new_defaults(live, def, new_storage, target));
    checks
}

/// Whether the goal narrows a version that `checks` cannot read objects through, and that no object is said to be
/// stored in. That is only a claim, so the objects are migrated first.
pub fn narrows_unread_version(goal: &Goal) -> bool {
    let (live, def) = (&goal.live, &goal.def);
    let kept = def.versions.iter().map(|version| version.name.as_str()).filter(|name| live.def.version(name).is_some());
    kept.filter(|name| !is_read_through(goal, name))
        .any(|name| narrows(&Schema::of(&live.def, name), &Schema::of(def, name), StatusValues::MayGo))
}

/// Whether `to` would prune something that `from` can hold.
pub fn narrows(from: &Schema, to: &Schema, status: StatusValues) -> bool {
    Passage { from: from.clone(), to: to.clone(), status }.narrows()
}

/// What the goal's storage version would do to the values that pods of the installed release write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StorageLoss {
    None,
    /// It lacks fields and has no new one, so the installed storage version can stay for as long as those pods do.
    OnlyNarrows,
    /// Each has fields that the other lacks, so for that time the new one has to hold both.
    BothWays,
}

pub fn storage_loss(snapshot: &Snapshot, goal: &Goal) -> StorageLoss {
    let (live, def) = (&goal.live.def, &goal.def);
    let moves_storage = live.storage() != def.storage();
    let is_converted = goal.conversion.is_webhook() || karpenter::needs_webhook(snapshot, &def.name);
    if is_converted || !(moves_storage || goal.live.is_unfinished()) {
        return StorageLoss::None;
    }
    let (old, new) = (Schema::of(live, live.storage()), Schema::of(def, def.storage()));
    match narrows(&old, &new, StatusValues::Count) {
        false => StorageLoss::None,
        true if moves_storage && !narrows(&new, &old, StatusValues::Count) => StorageLoss::OnlyNarrows,
        true => StorageLoss::BothWays,
    }
}

fn is_read_through(goal: &Goal, version: &str) -> bool {
    goal.live.lists_as_stored(version) || (goal.live.def.serves(version) && goal.def.serves(version))
}

/// It only warns, since the controller may need the default. Afterwards nothing shows that the field was absent.
fn new_defaults(
    live: &Installed,
    def: &Arc<Definition>,
    version: &str,
    target: &semver::Version,
) -> Option<ObjectCheck> {
    let objects = live.def.objects()?;
    let (old, new) = (Schema::of(&live.def, &objects.version), Schema::of(def, version));
    let specs = |schemas: [Value; 2]| schemas.map(|mut schema| schema["properties"]["spec"].take());
    let [before, after] = specs(old.differences(&new));
    if !defaults::differ(&before, &after) {
        return None;
    }
    let target = target.clone();
    Some(ObjectCheck::compiled(objects, Reason::DefaultAdded, Effect::Notice, def.size, move || {
        let ([before, after], target) = (specs([old.parse(), new.parse()]), target.clone());
        Box::new(move |object| {
            let filled = first_few(defaults::filled_in(&object["spec"], &before, &after, "spec"), ", ")?;
            let predicate = format!("reads as {filled} under the CRDs of {target}, by a new default");
            Some(Problem::new(predicate, "Set the field yourself if that is not what you want"))
        })
    }))
}

/// A check of each object against a schema. `problem` gets the rules that it breaks.
pub fn validity(
    objects: Resource,
    schema: Schema,
    (reason, effect): (Reason, Effect),
    problem: impl Fn(String) -> Problem + Clone + 'static,
) -> ObjectCheck {
    ObjectCheck::compiled(objects, reason, effect, schema.def.size, move || {
        let (checker, problem) = (Checker::new(schema.parse()), problem.clone());
        Box::new(move |object| {
            let broken =
                checker.violations(object).into_iter().map(|broken| format!("{}: {}", broken.path, broken.rule));
            first_few(broken.collect(), "; ").map(&problem)
        })
    })
}

/// Once its old version is gone, an object that the new one refuses could be edited through neither.
fn valid_after_bridging(objects: Resource, def: &Arc<Definition>) -> ObjectCheck {
    let (old, new) = (objects.version.clone(), def.storage().to_owned());
    let kind = (Reason::StoredVersionDropped, Effect::BlockWrites);
    validity(objects, Schema::of(def, &new), kind, move |broken| {
        let predicate = format!("is stored as {old}, which is to go, and is not valid as {new}: {broken}");
        Problem::new(predicate, "Correct it; it is then migrated")
    })
}

/// Without its webhook, the API server "converts" by changing the apiVersion alone, and drops what has moved.
pub fn webhook_required(snapshot: &Snapshot, goal: &Goal, lack: Lack) -> Option<ObjectCheck> {
    let (reason, problem) = lacking_webhook(snapshot, goal.def.storage(), lack);
    ObjectCheck::any(&goal.live, reason, Effect::BlockWrites, problem)
}

pub fn lacking_webhook(snapshot: &Snapshot, storage: &str, lack: Lack) -> (Reason, Problem) {
    let controller = snapshot.workload().map_or("the controller".into(), |workload| workload.title());
    match lack {
        Lack::NoService => {
            let predicate = format!("needs the conversion webhook of {controller}, and no Service leads to its port");
            (
                Reason::WebhookServiceMissing,
                Problem::new(predicate, "Restore the Service that the controller's chart ships"),
            )
        }
        Lack::Off => {
            let target = snapshot.target();
            let predicate = format!(
                "must be converted to {storage} for release {target}, and {controller} serves no conversion webhook"
            );
            let remedy = "Run a release that has the webhook, with it turned on (webhook.enabled=true); without it, values would silently change";
            (Reason::WebhookRequired, Problem::new(predicate, remedy))
        }
    }
}
