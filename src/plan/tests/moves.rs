//! "May the controller move to X?" has one answer.

use serde_json::json;

use super::world::*;
use crate::model::finding::Class;
use crate::model::version::Range;
use crate::plan::upgrade_rules;

fn guard_refuses(world: &World, release: &str) -> bool {
    let cluster = world.cluster();
    let rules = upgrade_rules::rules(&cluster, upgrade_rules::Move::Any { first_past_beta: None });
    let refused = upgrade_rules::refused_versions(&cluster, &rules, &world.scans(&upgrade_rules::checks(&rules)));
    refused
        .iter()
        .any(|range| Range { from: v(&range.from), below: range.below.as_deref().map(v) }.contains(&v(release)))
}

fn plan_refuses(world: &World, release: &str) -> bool {
    let findings = world.clone().with_spec(json!({"version": release})).plan().findings;
    findings.blockers.iter().chain(&findings.faults).any(|problem| problem.reason.class() == Class::Blocked)
}

#[test]
fn the_guard_and_the_plan_refuse_the_same_moves() {
    let pool = |release, spec| World::settled_at(release).with_pool(spec);
    let mut annotated = pool("1.0.14", json!({}));
    annotated.pools[0]["metadata"]["annotations"] =
        json!({"compatibility.karpenter.sh/v1beta1-kubelet-conversion": "{}"});
    let past_beta = ["1.1.0", "1.7.0", "1.7.1", "1.8.0"];
    for (world, refused) in [
        (World::settled_at("0.37.0"), &[][..]),
        (pool("0.37.0", json!({})), &past_beta),
        (pool("0.37.8", json!({})), &past_beta),
        (
            pool("0.37.0", json!({})).moved_to("1.0.14").stepped().with_webhook_up().stepped(),
            &[&["0.37.0"][..], &past_beta].concat(),
        ),
        (pool("1.0.14", json!({})), &["0.37.0"]),
        (pool("1.0.14", json!({"disruption": {"budgets": [{"reasons": ["Empty"]}]}})), &["0.37.0", "0.37.8"]),
        (annotated, &[&["0.37.0"][..], &past_beta].concat()),
        (World::settled_at("1.8.0"), &["0.37.0", "0.37.8"]),
    ] {
        for refuses in [guard_refuses, plan_refuses] {
            let found: Vec<_> = RELEASES.into_iter().filter(|release| refuses(&world, release)).collect();
            assert_eq!(found, refused, "from {}", world.shape());
        }
    }
}

#[test]
fn the_way_back_from_an_upgrade_that_changed_no_object_is_open() {
    let before = World::settled_at("0.37.0").with_pool(json!({}));
    assert!(!guard_refuses(&before.clone().moved_to("1.0.14").stepped(), "0.37.0"));
    let jumped = before.moved_to("1.7.0");
    assert!(!guard_refuses(&jumped, "0.37.0") && !guard_refuses(&jumped, "1.1.0") && guard_refuses(&jumped, "1.8.0"));
}

#[test]
fn v1_objects_go_back_only_to_a_backport() {
    let world = World::settled_at("1.0.14").with_pool(json!({}));
    assert!(["0.32.10", "0.33.5", "0.34.0", "0.37.0"].iter().all(|release| guard_refuses(&world, release)));
    assert!(["0.33.6", "0.36.9", "0.37.1", "1.14.1"].iter().all(|release| !guard_refuses(&world, release)));
}
