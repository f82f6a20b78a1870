//! A migration during which everything else happens too.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use support::*;

use crate::{admission::Hold, migration::*};

const CLAIMS: usize = 200;
/// The NodeClaims that come and go. There are this many at any time.
const TRANSIENTS: usize = 20;

#[test]
fn migration_survives_kills_an_outage_churn_and_a_second_migrator() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let mut operator = cluster.settled_at(&releases, "0.37.0");
    let fleet = Fleet::create(&cluster, &releases, CLAIMS);
    cluster.create_all(&(0..TRANSIENTS).map(transient).collect::<Vec<_>>());
    let mut kill_and_restart = || {
        operator.kill();
        operator = cluster.operator(&releases).start();
    };

    let finished = AtomicBool::new(false);
    let rounds = thread::scope(|scope| {
        let _finish_even_on_failure = RaiseOnDrop(&finished);
        let churn = scope.spawn(|| churn(&cluster, &finished));
        scope.spawn(|| never_trimmed_early(&cluster, &finished));
        let hold = Hold::on(&cluster, &[CLAIMS / 2]);

        // The new pods take a while to start.
        let workload = releases.workload("1.0.14");
        deploy_until_a_crd_is_written(&cluster, &workload);
        kill_and_restart();
        cluster.await_not_ready(KARPENTER, "VersionNotListable");
        assert_eq!(cluster.stored_versions(NODECLAIMS), ["v1beta1"]);
        let mut webhook = Webhook::start(&cluster, &workload);

        hold.await_rewrite();
        let second = scope.spawn(|| migrate_as_karpenter_does(&cluster, &finished));
        kill_and_restart();
        hold.await_rewrite();
        assert_eq!(cluster.stored_versions(NODECLAIMS), ["v1beta1", "v1"]);

        second.join().unwrap();

        // Objects that the server still has converted in its cache may be rewritten even now, and rightly so.
        webhook.stop();
        drop(hold);
        assert_mentions(&cluster.await_not_ready(KARPENTER, "VersionNotListable"), &["webhook"]);
        webhook.resume();

        eventually("NodeClaims are trimmed", || cluster.stored_versions(NODECLAIMS) == ["v1"]);
        kill_and_restart();

        cluster.await_release(&releases, "1.0.14");
        finished.store(true, Ordering::SeqCst);
        churn.join().unwrap()
    });
    fleet.assert_stored_as(&cluster, "v1");

    deploy_until_a_crd_is_written(&cluster, &releases.workload("1.14.1"));
    kill_and_restart();
    cluster.await_release(&releases, "1.14.1");

    fleet.assert_stored_as(&cluster, "v1");
    assert_churn_left_its_marks(&cluster, rounds);
    assert_gitops_still_works(&cluster);
}

/// With the webhook down, the server still takes a write of an object that it has converted in its cache.
/// It then fails to update `managedFields`, and erases them without an error.
#[test]
fn a_webhook_outage_in_mid_migration_costs_no_object_its_field_owners() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "0.37.0");
    cluster.create_node_claims("v1beta1", 60);
    let hold = Hold::on(&cluster, &(20..60).collect::<Vec<_>>());

    let mut webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    hold.await_rewrite();
    let ownerless = || cluster.stored(NODECLAIMS).iter().filter(|it| it["metadata"]["managedFields"].is_null()).count();
    assert_eq!(ownerless(), 0);
    webhook.stop();
    drop(hold);
    cluster.await_not_ready(KARPENTER, "VersionNotListable");
    webhook.resume();

    cluster.await_release(&releases, "1.0.14");
    assert_eq!(cluster.count_stored_as(NODECLAIMS, "v1"), 60);
    assert_eq!(ownerless(), 0, "NodeClaims have lost their managedFields");
}

fn deploy_until_a_crd_is_written(cluster: &Cluster, workload: &Workload) {
    let revisions = cluster.crd_revisions();
    cluster.deploy(workload);
    eventually("a CRD has been written", || cluster.crd_revisions() != revisions);
}

struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

fn transient(index: usize) -> Value {
    merged(node_claim("v1beta1", &format!("transient-{index:05}")), json!({"metadata": {"finalizers": null}}))
}

/// Repeats a request through the outage. `settled` is the answer to one that had already got through.
fn insist(finished: &AtomicBool, settled: u16, request: impl Fn() -> Answer) {
    eventually("a request gets through", || match request() {
        Err(refusal) if refusal.code != settled && !(finished.load(Ordering::SeqCst) && refusal.code >= 500) => {
            Err(refusal)
        }
        _ => Ok(()),
    });
}

/// Each round creates one NodeClaim, labels another and deletes a third. Returns the number of rounds.
fn churn(cluster: &Cluster, finished: &AtomicBool) -> usize {
    let mut round = 0;
    while !finished.load(Ordering::SeqCst) {
        insist(finished, 409, || cluster.try_create(&transient(round + TRANSIENTS)));
        let edit = json!({"metadata": {"labels": {format!("round-{round}"): "done"}}});
        insist(finished, 0, || cluster.try_patch(&path_of(&node_claim("v1beta1", &edited_in(round))), &edit));
        insist(finished, 404, || cluster.try_delete(&path_of(&transient(round))));
        round += 1;
        thread::sleep(Duration::from_millis(150));
    }
    round
}

/// An edit migrates its object, so most are left to the operator.
fn edited_in(round: usize) -> String {
    claim_name(round % 10 * 7)
}

fn assert_churn_left_its_marks(cluster: &Cluster, rounds: usize) {
    let claims = cluster.stored(NODECLAIMS);
    let transients: Vec<_> = claims.iter().map(name_of).filter(|name| name.starts_with("transient-")).collect();
    let expected: Vec<_> = (rounds..rounds + TRANSIENTS).map(transient).collect();
    assert_eq!(transients, expected.iter().map(name_of).collect::<Vec<_>>());
    for round in 0..rounds {
        let claim = claims.iter().find(|claim| name_of(claim) == edited_in(round)).unwrap();
        assert_eq!(claim["metadata"]["labels"][format!("round-{round}")], "done", "an edit was overwritten");
    }
}

fn never_trimmed_early(cluster: &Cluster, finished: &AtomicBool) {
    let mut untrimmed = CORE_CRDS.to_vec();
    while !untrimmed.is_empty() && !finished.load(Ordering::SeqCst) {
        for crd in untrimmed.extract_if(.., |crd| cluster.stored_versions(crd) == ["v1"]) {
            assert_eq!(cluster.count_stored_as(crd, "v1beta1"), 0, "{crd} was trimmed while old objects remained");
        }
        thread::sleep(Duration::from_millis(200));
    }
}

/// Rewrites the NodePools and trims their CRD, and rewrites some of the NodeClaims beside the operator.
fn migrate_as_karpenter_does(cluster: &Cluster, finished: &AtomicBool) {
    let pools = cluster.stored(NODEPOOLS).into_iter().map(|pool| node_pool("v1", name_of(&pool)));
    let claims = (1..CLAIMS).step_by(4).map(|index| node_claim("v1", &claim_name(index)));
    for object in pools.chain(claims) {
        insist(finished, 0, || {
            cluster.try_patch(&path_of(&object), &json!({"metadata": {"labels": {"migrated": "true"}}}))
        });
    }
    cluster.patch(&format!("{}/status", crd_path(NODEPOOLS)), &json!({"status": {"storedVersions": ["v1"]}}));
}
