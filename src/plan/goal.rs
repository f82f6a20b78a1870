//! What each installed CRD should be in the end: the release's, or the newer one that it is.

use std::rc::Rc;
use std::sync::Arc;

use super::age::{Age, Judgement, Pair};
use super::conversion::{self, Conversion};
use super::loss::{self, Schema};
use super::{Findings, Need, Snapshot, karpenter};
use crate::model::crd::prune::StatusValues;
use crate::model::crd::{Definition, Installed, is_later, titled};
use crate::model::finding::{Finding, Reason};
use crate::model::resource::ReadFailure;
use crate::model::workload::{Rollout, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the release's CRD, from one that is not known to be newer.
    Forward,
    /// It is newer, and stays.
    Stay,
    /// To the release's CRD from a newer one, because the spec allows that.
    Back,
    /// The same because we began an upgrade that the controller never completed. Its newer pods need nothing kept.
    Abandon,
    /// First of all it gets back the API versions that it lacks, because objects of the set are stranded in one.
    Rescue,
}

pub struct Goal {
    pub live: Rc<Installed>,
    /// The release's form of it.
    pub wanted: Arc<Definition>,
    pub judgement: Judgement,
    pub direction: Direction,
    /// `wanted`, or for a CRD that stays, its own.
    pub def: Arc<Definition>,
    pub conversion: Conversion,
    /// Why the controller cannot work with a CRD that stays.
    pub incompatibility: Option<Finding>,
    /// Whether some CRD of the set is newer and stays.
    pub set_is_ahead: bool,
}

/// What holds for the whole set, since half a rollback is of no use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Course {
    KeepNewer,
    TakeBack,
    Abandon,
    Rescue,
}

pub fn choose(
    snapshot: &Snapshot,
    pairs: &[Pair<'_>],
    ages: &[Judgement],
    findings: &mut Findings,
) -> Result<Vec<Goal>, Need> {
    let mut goals = Vec::new();
    for (Pair { live, wanted }, judgement) in pairs.iter().copied().zip(ages) {
        let conversion = conversion::for_release(snapshot, wanted, Some(live))?;
        let is_newer = judgement.age == Age::Newer;
        findings.blockers.extend(judgement.doubt.clone());
        goals.push(Goal {
            incompatibility: if is_newer { incompatibility(snapshot, live, wanted, &conversion) } else { None },
            live: live.clone(),
            wanted: wanted.clone(),
            judgement: judgement.clone(),
            direction: Direction::Forward,
            def: wanted.clone(),
            conversion,
            set_is_ahead: false,
        });
    }
    let course = course(snapshot, &goals, findings)?;
    let set_is_ahead = course == Course::KeepNewer && ages.iter().any(|judgement| judgement.age == Age::Newer);
    for goal in &mut goals {
        goal.set_is_ahead = set_is_ahead;
        goal.direction = match (course, goal.judgement.age) {
            (Course::Rescue, _) if !lacking_versions(goal).is_empty() => Direction::Rescue,
            (Course::KeepNewer | Course::Rescue, Age::Newer) => Direction::Stay,
            (Course::TakeBack, Age::Newer) => Direction::Back,
            (Course::Abandon, Age::Newer) => Direction::Abandon,
            _ => Direction::Forward,
        };
        if goal.direction == Direction::Stay {
            goal.def = goal.live.def.clone();
            goal.conversion = conversion::for_newer(snapshot, &goal.wanted, &goal.live, goal.conversion.clone());
        }
    }
    Ok(goals)
}

fn course(snapshot: &Snapshot, goals: &[Goal], findings: &mut Findings) -> Result<Course, Need> {
    for goal in goals {
        if is_stranded(snapshot, goal)? {
            return Ok(Course::Rescue);
        }
    }
    let newer = || goals.iter().filter(|goal| goal.judgement.age == Age::Newer);
    if newer().any(|goal| is_abandoned(snapshot, goal)) {
        return Ok(Course::Abandon);
    }
    if !snapshot.spec.allows_downgrade() || newer().next().is_none() {
        return Ok(Course::KeepNewer);
    }
    // A pin leaves no rollout to wait for, and a controller that cannot start never ends one. But Helm's record names
    // the older release before the workload has been touched.
    let is_awaited = |workload: &&Workload| match snapshot.controller_has_yet_to_move() {
        true if snapshot.spec.version.is_some() => false,
        true => workload.rollout == Rollout::InProgress || snapshot.helm_record.iter().any(|it| !it.is_deployed),
        false => workload.rollout != Rollout::Finished && newer().all(|goal| goal.incompatibility.is_none()),
    };
    match snapshot.workload().filter(is_awaited) {
        Some(workload) => {
            let predicate = "is still rolling out, and pods of the newer release need the newer CRDs";
            let remedy = "Wait for the rollout to finish";
            findings.faults.push(Finding::about(Reason::RolloutInProgress, &workload.title(), predicate, remedy));
            Ok(Course::KeepNewer)
        }
        None => Ok(Course::TakeBack),
    }
}

/// The API versions before its storage version that the release has and the installed CRD lacks.
pub fn lacking_versions(goal: &Goal) -> Vec<&str> {
    let live = &goal.live.def;
    let names = goal.wanted.versions.iter().map(|version| version.name.as_str());
    names.filter(|name| live.version(name).is_none() && is_later(live.storage(), name)).collect()
}

/// Whether objects are stored in one of those.
fn is_stranded(snapshot: &Snapshot, goal: &Goal) -> Result<bool, Need> {
    let lacking = lacking_versions(goal);
    let Some(objects) = goal.live.def.objects().filter(|_| !lacking.is_empty()) else { return Ok(false) };
    let list = snapshot.whole_list(objects)?;
    Ok(matches!(list, Err(ReadFailure::Stranded { version }) if lacking.contains(&version.as_str())))
}

/// Whether we wrote this newer CRD for pods that never came, and the controller that is back cannot live with it.
fn is_abandoned(snapshot: &Snapshot, goal: &Goal) -> bool {
    let live = &goal.live;
    if snapshot.workload().is_none() || snapshot.controller_has_yet_to_move() || live.written_for().is_none() {
        return false;
    }
    let webhook_is_gone = live.def.has_webhook() && !goal.conversion.is_webhook();
    let is_incompatible = goal.incompatibility.is_some();
    (live.is_unfinished() && (webhook_is_gone || is_incompatible)) || (webhook_is_gone && is_incompatible)
}

/// A controller uses the API version that its own release stores.
fn incompatibility(
    snapshot: &Snapshot,
    live: &Installed,
    wanted: &Arc<Definition>,
    own: &Conversion,
) -> Option<Finding> {
    let (target, used, storage) = (snapshot.target(), wanted.storage(), live.def.storage());
    let needs_webhook = live.def.has_webhook() || karpenter::needs_webhook(snapshot, &live.def.name);
    let is_pruned = || loss::narrows(&Schema::of(wanted, used), &Schema::of(&live.def, storage), StatusValues::MayGo);
    let predicate = if !live.def.serves(used) {
        format!("is of a newer release and does not serve {used}, which {target} uses")
    } else if storage != used && needs_webhook && !own.is_webhook() && !snapshot.controller_has_yet_to_move() {
        format!("is of a newer release and stores {storage}, which nothing converts to the {used} that {target} uses")
    } else if storage != used && !needs_webhook && is_pruned() {
        format!("is of a newer release and stores {storage}, which lacks fields of the {used} that {target} uses")
    } else {
        return None;
    };
    let remedy =
        "Run the newer release, or take the CRDs back with spec.downgrade: WhenLossless (or --allow-downgrade)";
    Some(Finding::about(Reason::ControllerIncompatible, &titled(&live.def.name), predicate, remedy))
}
