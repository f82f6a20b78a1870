//! The decision for one CRD, and the decisions that need no look at its content.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

use super::age::Age;
use super::check::{Effect, ObjectCheck, Problem};
use super::conversion::{self, Conversion};
use super::goal::Goal;
use super::migration::Migration;
use super::write::Stage;
use super::{Need, Snapshot, State, Write, karpenter};
use crate::model::crd::diff::{self, Kind};
use crate::model::crd::{Definition, Installed, group_of, titled};
use crate::model::finding::{Finding, Reason, add_new, counted};
use crate::model::version::Version;

#[derive(Clone, Default)]
pub struct Findings {
    /// They hold back every write, so that no cluster is left half upgraded.
    pub blockers: Vec<Finding>,
    /// They keep the sync from being ready, and hold back nothing: the other CRDs may be what it takes to clear them.
    pub faults: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// Warnings about a change, which no later look at the cluster would bring up again.
    pub notices: Vec<Finding>,
    /// Questions about objects, whose answers add to the lists above.
    pub checks: Vec<Rc<ObjectCheck>>,
}

impl Findings {
    pub fn append(&mut self, other: Self) {
        add_new(&mut self.blockers, other.blockers);
        add_new(&mut self.faults, other.faults);
        add_new(&mut self.warnings, other.warnings);
        add_new(&mut self.notices, other.notices);
        self.checks.extend(other.checks);
    }

    pub fn add_checks(&mut self, checks: impl IntoIterator<Item = ObjectCheck>) {
        self.checks.extend(checks.into_iter().map(Rc::new));
    }
}

#[derive(Clone)]
pub struct CrdPlan {
    pub state: State,
    /// Why it is in that state, for the log.
    pub because: String,
    pub live: Option<Rc<Installed>>,
    /// The release's form of it.
    pub wanted: Arc<Definition>,
    /// What it is in the end: `wanted`, or the newer CRD that stays.
    pub goal: Arc<Definition>,
    pub goal_conversion: Value,
    /// The release that the installed spec is known to be of.
    pub known_release: Option<Version>,
    /// The next write, which may be a step on the way to the goal.
    pub write: Option<Write>,
    pub migration: Option<Migration>,
    pub(super) age: Option<Age>,
    /// Whether the goal has a webhook that the controller serves.
    pub(super) converts: bool,
    pub(super) findings: Findings,
}

impl CrdPlan {
    fn new(state: State, because: &str, wanted: &Arc<Definition>, live: Option<&Rc<Installed>>) -> Self {
        Self {
            state,
            because: because.to_owned(),
            live: live.cloned(),
            wanted: wanted.clone(),
            goal: wanted.clone(),
            goal_conversion: live.map_or(&wanted.conversion, |live| &live.def.conversion).clone(),
            known_release: None,
            write: None,
            migration: None,
            age: None,
            converts: false,
            findings: Findings::default(),
        }
    }

    pub(super) fn for_goal(snapshot: &Snapshot, goal: &Goal) -> Self {
        Self {
            goal: goal.def.clone(),
            goal_conversion: goal.conversion.value.clone(),
            known_release: snapshot.known_release(&goal.live),
            age: Some(goal.judgement.age),
            converts: goal.conversion.converts(),
            ..Self::new(State::Current, "", &goal.wanted, Some(&goal.live))
        }
    }

    pub(super) fn in_state(self, state: State, because: &str) -> Self {
        Self { state, because: because.to_owned(), ..self }
    }

    pub fn is_managed(&self) -> bool {
        !matches!(self.state, State::NotOurs | State::Claimed)
    }

    pub fn has_work(&self) -> bool {
        self.write.is_some() || self.migration.is_some()
    }

    /// Whether its schemas are the wanted release's, be it with a version kept for now.
    pub fn has_wanted_spec(&self) -> bool {
        matches!(self.age, Some(Age::Same | Age::Unfinished))
    }

    pub fn is_newer(&self) -> bool {
        self.age == Some(Age::Newer)
    }

    /// The installed CRD, if the sync manages it and it is there to stay.
    pub fn managed_live(&self) -> Option<&Rc<Installed>> {
        self.live.as_ref().filter(|_| self.age.is_some())
    }
}

pub fn absent(snapshot: &Snapshot, wanted: &Arc<Definition>) -> Result<CrdPlan, Need> {
    let mut plan = CrdPlan::new(State::Absent, "it is not installed", wanted, None);
    let conversion = conversion::for_release(snapshot, wanted, None)?;
    plan.findings.warnings.extend(conversion_disabled(wanted, &conversion));
    plan.goal_conversion = conversion.value.clone();
    plan.write = Some(Write::new(snapshot, None, wanted.clone(), conversion, Stage::Final(snapshot.target().clone())));
    Ok(plan)
}

pub fn terminating(wanted: &Arc<Definition>, live: &Rc<Installed>) -> CrdPlan {
    let mut plan = CrdPlan::new(State::Terminating, "it has a deletionTimestamp", wanted, Some(live));
    plan.findings.faults.push(being_deleted(live));
    plan.findings.add_checks(live.def.objects().map(|objects| {
        ObjectCheck::each(objects, Reason::CRDTerminating, Effect::Fault, |object| {
            let finalizers = object["metadata"].get("finalizers")?;
            let remedy = "Let its controller finish; finalizers are never removed for you";
            Some(Problem::new(format!("holds its terminating CRD with the finalizers {finalizers}"), remedy))
        })
    }));
    plan
}

pub fn being_deleted(live: &Installed) -> Finding {
    let finalizers = live.meta.finalizers.clone().unwrap_or_default().join(", ");
    let predicate = format!("is being deleted, and is held by the finalizers {finalizers}");
    let remedy = "Let its remaining objects finish; it is created again once it is gone";
    Finding::about(Reason::CRDTerminating, &titled(&live.def.name), predicate, remedy)
}

pub fn claimed(snapshot: &Snapshot, wanted: &Arc<Definition>, sync: &str) -> CrdPlan {
    let predicate = format!("is managed by CRDSync \"{sync}\"");
    let mut plan =
        CrdPlan::new(State::Claimed, &format!("it {predicate}"), wanted, snapshot.installed.get(&wanted.name));
    let remedy = "Delete one of the two CRDSyncs, or give them different spec.groups";
    plan.findings.blockers.push(Finding::about(Reason::ClaimedByAnotherSync, &titled(&wanted.name), predicate, remedy));
    plan
}

pub fn not_ours(snapshot: &Snapshot, wanted: &Arc<Definition>, why: &str) -> CrdPlan {
    let (live, target) = (snapshot.installed.get(&wanted.name), snapshot.target());
    let difference = match live {
        None => "it is not installed".into(),
        Some(live) if live.def.digest == wanted.digest => format!("it equals that of release {target}"),
        Some(live) => {
            let changes = diff::changes(Some(&live.def), wanted, &live.def.conversion);
            let added = changes.iter().filter(|change| matches!(change.kind, Kind::FieldAdded | Kind::VersionAdded));
            let missing: Vec<_> =
                added.filter_map(|change| change.path.as_deref().or(change.api_version.as_deref())).take(8).collect();
            let lacks = if missing.is_empty() { String::new() } else { format!(", and lacks {}", missing.join(", ")) };
            let places = counted(changes.len(), "place");
            format!("it differs from that of release {target} in {places} besides descriptions{lacks}")
        }
    };
    // spec.groups takes a CRD neither from AKS nor from another CRDSync.
    let remedy = if karpenter::is_managed_by_aks(snapshot) || snapshot.claimed.contains_key(&wanted.name) {
        "Let its owner upgrade it".into()
    } else {
        format!("Let its owner upgrade it, or list {} with the other groups in spec.groups", group_of(&wanted.name))
    };
    let predicate = format!("{why}, and is left alone; {difference}");
    let mut plan = CrdPlan::new(State::NotOurs, &format!("it {why}"), wanted, live);
    plan.findings.warnings.push(Finding::about(Reason::CRDNotOurs, &titled(&wanted.name), predicate, remedy));
    plan
}

pub fn conversion_disabled(def: &Definition, conversion: &Conversion) -> Option<Finding> {
    let served: Vec<_> = def.served().collect();
    if conversion.lack.is_none() || conversion.is_webhook() || served.len() < 2 {
        return None;
    }
    let predicate = format!("serves {}, and no webhook converts between them", served.join(" and "));
    let remedy = format!("Use only {}, or turn the controller's webhook on", def.storage());
    Some(Finding::about(Reason::ConversionDisabled, &titled(&def.name), predicate, remedy))
}
