//! The steps from one release's CRDs to another's, and what each leaves behind if the next never comes.

use std::time::Instant;

use serde_json::json;

use super::world::*;
use crate::model::finding::Reason;
use crate::model::resource::ReadFailure;
use crate::plan::contention::Contention;
use crate::plan::{Need, State};

fn dead_webhook() -> ReadFailure {
    ReadFailure::Conversion { cause: "connection refused".into() }
}

#[test]
fn an_upgrade_that_removes_nothing_reads_nothing_else() {
    let world = World::running("1.8.0").with_crds_of("1.7.0");
    let plan = world.plan();
    assert_eq!((pools_in(&plan).state, plan.scans.len(), world.asked.take()), (State::Behind, 0, vec![]));
}

#[test]
fn pods_that_started_without_their_crds_may_need_a_restart() {
    let notices = |world: World| Vec::from_iter(world.plan().findings.notices.iter().map(|notice| notice.reason));
    assert_eq!(notices(World::running("1.8.0").rolled_out()), [Reason::RestartMayBeNeeded]);
    assert_eq!(notices(World::running("1.8.0")), []);
    assert_eq!(notices(World::running("1.8.0").with_crds_of("1.7.0").rolled_out()), []);
}

#[test]
fn crossing_to_v1_takes_four_steps() {
    let added = World::settled_at("0.37.0").with_pool(json!({})).moved_to("1.0.14").stepped();
    assert_eq!(added.shape(), "v1 v1beta1* webhook");
    let service = &added.installed[POOLS]["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
    assert_eq!(service, &json!({"name": "k", "namespace": "team", "port": 9443}));

    let injected = added.with_webhook_up();
    assert_eq!(
        World { unreadable: [("v1", dead_webhook())].into(), ..injected.clone() }.state(),
        State::AwaitingWebhook
    );
    let switched = injected.stepped();
    assert_eq!((switched.shape().as_str(), switched.state()), ("v1* v1beta1 webhook", State::Migrating));
    let migrated = switched.stepped();
    assert_eq!(migrated.state(), State::Current);
    let done = migrated.moved_to("1.1.0").stepped();
    assert_eq!((done.shape().as_str(), done.state()), ("v1*", State::Current));
}

#[test]
fn an_upgrade_whose_pods_never_start_is_taken_back_whole() {
    for pools in [vec![], vec![json!({"metadata": {"name": "pool"}})]] {
        let before = World { pools, ..World::settled_at("0.37.0") };
        let mut world = before.clone().moved_to("1.0.14").with_old_pods("0.37.0").stepped().moved_to("0.37.0");
        while world.state() != State::Current {
            world = world.stepped();
        }
        assert_eq!(world.installed, before.installed);
    }
}

#[test]
fn a_version_goes_only_when_no_pod_may_use_it() {
    let upgraded = || World::settled_at("1.0.14").moved_to("1.8.0");
    assert_eq!(upgraded().with_old_pods("1.0.14").stepped().shape(), "v1*");

    let waiting = upgraded().with_old_pods("0.37.8").stepped();
    assert_eq!((waiting.shape().as_str(), waiting.state()), ("v1* v1beta1 webhook", State::AwaitingController));
    assert_eq!(waiting.rolled_out().stepped().shape(), "v1*");
}

#[test]
fn objects_are_never_moved_without_their_webhook() {
    let jump = || World::settled_at("0.37.0").moved_to("1.7.0");
    assert_eq!(jump().with_pool(json!({})).blockers(), [Reason::StoredVersionDropped]);

    let between = jump().stepped();
    assert_eq!(between.shape(), "v1* v1beta1 (unserved)");
    assert_eq!(between.clone().with_pool(json!({})).stepped().stepped().shape(), "v1*");
    let unconverted = between.with_pool(json!({"template": {"spec": {"nodeClassRef": {"group": null}}}}));
    assert!(unconverted.blockers().contains(&Reason::WebhookRequired) && unconverted.plan().next_step().is_none());
}

#[test]
fn a_downgrade_waits_for_the_rollout_and_erases_only_what_was_given_up() {
    let back = |spec| World::settled_at("1.8.0").with_pool(json!({"replicas": "5"})).moved_to("1.7.0").with_spec(spec);
    let allowed = || back(json!({"downgrade": "WhenLossless"}));
    assert_eq!(allowed().plan().findings.faults[0].reason, Reason::RolloutInProgress);
    let blocker = allowed().rolled_out().plan().findings.blockers.remove(0);
    assert!(blocker.remedy.contains("spec.acceptLoss: [NodePool.spec.replicas]"), "{blocker}");

    let accepting =
        |entry| back(json!({"downgrade": "WhenLossless", "acceptLoss": [entry]})).rolled_out().plan().findings;
    assert_eq!(accepting("NodePool.spec").blockers, [blocker]);
    let findings = accepting("NodePool.spec.replicas");
    assert_eq!((findings.blockers, findings.notices[0].reason), (vec![], Reason::LossAccepted));
}

#[test]
fn where_content_does_not_tell_a_few_releases_are_asked_for() {
    let world =
        |source: &[&'static str]| World { source: source.into(), ..World::running("1.7.0").with_crds_of("1.7.1") };
    assert_eq!(world(&RELEASES).state(), State::Ahead);
    let mirror = world(&[]);
    assert_eq!(mirror.state(), State::Behind);
    assert!(mirror.asked.take().iter().filter(|need| matches!(need, Need::Release(_))).count() <= 2);
}

#[test]
fn the_source_is_not_listed_when_the_first_guess_is_right() {
    let world = World { source: RELEASES.into(), ..World::running("1.7.1").with_crds_of("1.7.0") };
    assert_eq!(world.state(), State::Behind);
    let of_source = |need: &Need| matches!(need, Need::Release(_) | Need::Versions);
    let asked: Vec<_> = world.asked.take().into_iter().filter(of_source).collect();
    assert!(matches!(asked.as_slice(), [Need::Release(release)] if *release == v("1.7.0")), "{asked:?}");
}

#[test]
fn new_crds_join_the_helm_release_that_is_there() {
    let owner = |world: &World| world.installed[OTHERS]["metadata"]["annotations"]["meta.helm.sh/release-name"].clone();
    assert_eq!(owner(&World::settled_at("1.7.0")), "karpenter-crd");
    let annotations = json!({"meta.helm.sh/release-name": "crds", "meta.helm.sh/release-namespace": "infra"});
    let owned =
        World::running("1.7.0").having(pools_of("1.7.0")).patched(json!({"metadata": {"annotations": annotations}}));
    assert_eq!(owner(&owned.stepped()), "crds");
}

#[test]
fn a_competing_writer_is_named_and_holds_back_only_its_own_crd() {
    let world = World::running("1.8.0").having(pools_of("1.7.0")).patched(written_by("argocd-controller"));
    let draft = || world.draft_from(&mut world.snapshot());
    let (mut fights, now) = (Contention::default(), Instant::now());
    for _ in 0..3 {
        assert_eq!(fights.hold_back(&mut draft(), now), None);
        fights.record(pools_in(&world.plan()).write.as_ref().unwrap(), now);
    }
    let mut held = draft();
    let due = fights.hold_back(&mut held, now).unwrap();
    assert!(held.findings.faults[0].message.contains("argocd-controller"));
    assert_eq!(held.writes_to_try().len(), 1);
    assert_eq!(fights.hold_back(&mut draft(), due), None);
}
