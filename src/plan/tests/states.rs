//! Every state, a cluster that is in it, and what follows from it.

use serde_json::json;

use super::world::*;
use crate::model::crd::records::UNDONE;
use crate::model::finding::Reason;
use crate::model::resource::{ReadFailure, Resource};
use crate::plan::{Need, Plan, State, lag};

#[derive(Debug, PartialEq)]
enum Next {
    Nothing,
    Write,
    Migrate,
}

/// The next step, what keeps the sync from being ready besides, and whether the critical alert counts the CRD.
type Consequence = (Next, Option<Reason>, bool);

/// No `_` arm, so a new state needs its row.
fn row(state: State) -> (World, Consequence) {
    use Next::*;
    let crossing = || World::settled_at("0.37.0").with_pool(json!({})).moved_to("1.0.14").stepped();
    let switched = || crossing().with_webhook_up().stepped();
    let behind = || World::settled_at("1.7.0").moved_to("1.8.0");
    match state {
        State::NotOurs => (behind().with_spec(json!({"groups": ["karpenter.k8s.aws"]})), (Nothing, None, false)),
        State::Claimed => {
            let claimed = [(POOLS.into(), "other".into())].into();
            (World { claimed, ..behind() }, (Nothing, Some(Reason::ClaimedByAnotherSync), false))
        }
        State::Terminating => {
            let deleted = json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}});
            (World::settled_at("1.7.0").patched(deleted), (Nothing, Some(Reason::CRDTerminating), true))
        }
        State::Absent => (World::running("1.7.0"), (Write, None, true)),
        State::Current => (World::settled_at("1.7.0"), (Nothing, None, false)),
        State::Unlabelled => (World::running("1.7.0").with_crds_of("1.7.0"), (Write, None, false)),
        State::WrongConversion => (World::running("1.0.14").with_crds_of("1.0.14"), (Write, None, false)),
        State::Behind => (behind(), (Write, None, true)),
        State::Edited => {
            let edit = json!({"spec": {"names": {"shortNames": ["np"]}}});
            (World::settled_at("1.7.0").patched(edit).patched(written_by("kubectl-edit")), (Write, None, true))
        }
        State::Ahead => (World::settled_at("1.8.0").moved_to("1.7.0"), (Nothing, None, false)),
        State::AheadIncompatible => {
            (World::settled_at("1.1.0").moved_to("0.37.8"), (Nothing, Some(Reason::ControllerIncompatible), false))
        }
        State::RollingBack => {
            let allowed = json!({"downgrade": "WhenLossless"});
            (World::settled_at("1.8.0").moved_to("1.7.0").rolled_out().with_spec(allowed), (Write, None, false))
        }
        State::AwaitingController => (
            World::settled_at("0.37.0").with_spec(json!({"version": "1.0.14"})),
            (Nothing, Some(Reason::AwaitingController), false),
        ),
        State::AwaitingWebhook => (crossing(), (Nothing, Some(Reason::VersionNotListable), true)),
        State::SwitchingStorage => (crossing().with_webhook_up(), (Write, None, false)),
        State::Migrating => (switched(), (Migrate, None, false)),
        State::MigratingByKubernetes => {
            let conditions = json!({"status": {"conditions": [{"type": "StorageMigrating", "status": "True"}]}});
            (behind().patched(conditions), (Nothing, Some(Reason::StorageMigrating), true))
        }
        State::Stranded => {
            let unreadable = [("v1", ReadFailure::Stranded { version: "v1beta1".into() })].into();
            (World { unreadable, ..World::settled_at("1.1.0").moved_to("1.0.14") }, (Write, None, false))
        }
        State::WriteUndone => {
            let attempt = pools_in(&behind().plan()).write.as_ref().unwrap().attempt(&behind().snapshot());
            let record =
                json!({"metadata": {"annotations": {UNDONE: json!({"attempt": attempt, "cause": "x"}).to_string()}}});
            (behind().patched(record), (Nothing, Some(Reason::WriteUndone), true))
        }
    }
}

const ALL: [State; 19] = [
    State::NotOurs,
    State::Claimed,
    State::Terminating,
    State::Absent,
    State::Current,
    State::Unlabelled,
    State::WrongConversion,
    State::Behind,
    State::Edited,
    State::Ahead,
    State::AheadIncompatible,
    State::RollingBack,
    State::AwaitingController,
    State::AwaitingWebhook,
    State::SwitchingStorage,
    State::Migrating,
    State::MigratingByKubernetes,
    State::Stranded,
    State::WriteUndone,
];

fn consequence(world: &World, plan: &Plan) -> Consequence {
    let next = match plan.next_step() {
        None => Next::Nothing,
        Some(step) if step.writes.is_empty() => Next::Migrate,
        Some(_) => Next::Write,
    };
    let problem = plan.findings.blockers.iter().chain(&plan.findings.faults).next().map(|problem| problem.reason);
    let installed = pools_in(plan).known_release.as_ref();
    (next, problem, lag::by_plan(&world.snapshot(), &plan.crds, installed) > 0)
}

#[test]
fn each_state_has_its_consequence() {
    for state in ALL {
        let (world, expected) = row(state);
        let plan = world.plan();
        assert_eq!((pools_in(&plan).state, consequence(&world, &plan)), (state, expected));
    }
}

#[test]
fn each_state_is_documented() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/design.md")).unwrap();
    for state in ALL {
        assert!(page.contains(&format!("| `{state}` |")), "{state}");
    }
}

/// All that an operator could have read in earlier passes, against nothing at all.
#[test]
fn dropping_the_cache_changes_no_plan() {
    let unexplained = |running| World { source: RELEASES.into(), ..World::running(running).with_crds_of("1.7.1") };
    let worlds = ALL.map(|state| World { source: RELEASES.into(), ..row(state).0 });
    for world in worlds.into_iter().chain(["1.1.0", "1.7.0", "1.8.0"].map(unexplained)) {
        let mut warm = world.snapshot();
        let lists = ["v1", "v1beta1"].map(|version| Resource::new("karpenter.sh", version, "nodepools", "NodePool"));
        let of_objects = lists.into_iter().flat_map(|list| [Need::ObjectCount(list.clone()), Need::WholeList(list)]);
        let others = [Need::Versions, Need::AdmissionWebhooks, Need::Services("team".into())];
        for need in RELEASES.map(|release| Need::Release(v(release))).into_iter().chain(of_objects).chain(others) {
            world.provide(need, &mut warm.facts);
        }
        let summary = |plan: Plan| {
            let crds: Vec<_> =
                plan.crds.iter().map(|crd| (crd.state, crd.write.as_ref().map(|write| write.outcome(None)))).collect();
            (crds, consequence(&world, &plan), plan.findings.blockers, plan.findings.warnings)
        };
        assert_eq!(summary(world.plan_from(warm)), summary(world.plan()));
    }
}
