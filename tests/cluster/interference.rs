//! A migration during which everything else happens too.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use crate::{migration::*, stage::*, support::*};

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
        let hold = Hold::on(&cluster, &claim_name(CLAIMS / 2));

        let revisions = cluster.crd_revisions();
        let mut webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
        eventually("a CRD has been written", || cluster.crd_revisions() != revisions);
        kill_and_restart();

        hold.await_rewrite();
        assert!(cluster.count_stored_as(NODECLAIMS, "v1beta1") > 0);
        kill_and_restart();

        hold.await_rewrite();
        webhook.stop();
        drop(hold);
        assert_mentions(&cluster.await_not_ready(KARPENTER, "VersionNotListable"), &["webhook"]);
        assert_eq!(cluster.stored_versions(NODECLAIMS), ["v1beta1", "v1"]);

        webhook.resume();
        let second = scope.spawn(|| migrate_as_karpenter_does(&cluster, &finished));
        eventually("NodeClaims are trimmed", || cluster.stored_versions(NODECLAIMS) == ["v1"]);
        kill_and_restart();

        cluster.await_release(&releases, "1.0.14");
        second.join().unwrap();
        finished.store(true, Ordering::SeqCst);
        churn.join().unwrap()
    });
    fleet.assert_stored_as(&cluster, "v1");

    let revisions = cluster.crd_revisions();
    cluster.deploy(&releases.workload("1.14.1"));
    eventually("a CRD has been written", || cluster.crd_revisions() != revisions);
    kill_and_restart();
    cluster.await_release(&releases, "1.14.1");

    fleet.assert_stored_as(&cluster, "v1");
    assert_churn_left_its_marks(&cluster, rounds);
    assert_gitops_still_works(&cluster);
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

/// An admission webhook that keeps every write of one NodeClaim waiting, and so a migration in mid-course.
/// When it is dropped, the waiting writes fail and later ones pass.
struct Hold<'a> {
    cluster: &'a Cluster,
    configuration: String,
    arrivals: mpsc::Receiver<()>,
    released: Arc<AtomicBool>,
    _server: Server,
}

impl<'a> Hold<'a> {
    fn on(cluster: &'a Cluster, claim: &str) -> Self {
        let (identity, (arrived, arrivals), released) =
            (Identity::for_loopback(), mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let is_released = released.clone();
        let server = Server::start(Some(&identity), move |_| {
            let _ = arrived.send(());
            eventually("the hold is released", || is_released.load(Ordering::SeqCst));
            Response::new(503, "")
        });
        cluster.patch(&path_of(&node_claim("v1beta1", claim)), &json!({"metadata": {"labels": {"held": "true"}}}));
        let configuration = cluster.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "hold"},
            "webhooks": [{
                "name": "hold.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
                "clientConfig": {"url": format!("https://{}", server.address), "caBundle": to_base64(&identity.ca)},
                "objectSelector": {"matchLabels": {"held": "true"}},
                "rules": [{"apiGroups": ["karpenter.sh"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/*"]}],
            }],
        }));
        Self { cluster, configuration: path_of(&configuration), arrivals, released, _server: server }
    }

    fn await_rewrite(&self) {
        self.arrivals.recv_timeout(PATIENCE).expect("the operator rewrites the held NodeClaim");
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let _ = self.cluster.try_delete(&self.configuration);
        self.released.store(true, Ordering::SeqCst);
    }
}
