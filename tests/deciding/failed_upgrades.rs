//! Upgrades across 1.0 whose new pods never start, and the way back from them.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use support::*;

use crate::vocabulary::*;

/// Repeats `chore` on another thread for as long as `story` takes.
fn meanwhile(mut chore: impl FnMut() + Send, story: impl FnOnce()) {
    thread::scope(|scope| {
        let (_stop_when_dropped, stopped) = mpsc::channel::<()>();
        scope.spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                chore();
            }
        });
        story();
    });
}

/// What the pods of 0.37 do all the time.
fn use_v1beta1(cluster: &Cluster, turn: u32) {
    let note = json!({"metadata": {"annotations": {"example.com/turn": turn.to_string()}}});
    let claim = merged(node_claim("v1beta1", &format!("launched-{turn}")), json!({"metadata": {"finalizers": null}}));
    let answers = [
        cluster.try_patch(&path_of(&lasting_node_pool()), &note),
        cluster.try_create(&claim).and_then(|claim| cluster.try_delete(&path_of(&claim))),
        cluster.try_get(&objects_path(EC2NODECLASSES, "v1beta1")),
    ];
    for refusal in answers.into_iter().filter_map(Result::err) {
        // After any write of a CRD, the API server asks for a retry while it refills its cache.
        assert_eq!(refusal.code, 429, "the old controller was refused: {refusal}");
    }
}

/// The Deployment controller, in a cluster where only the pods of `healthy` ever start.
fn report_rollout(cluster: &Cluster, healthy: &Workload) {
    let path = path_of(&healthy.deployment);
    let live = cluster.get(&path);
    let starts = image_of(&live) == image_of(&healthy.deployment);
    let replicas = live["spec"]["replicas"].as_u64().unwrap();
    let progress = if starts { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" };
    let status = json!({
        "observedGeneration": live["metadata"]["generation"], "readyReplicas": replicas, "availableReplicas": replicas,
        "replicas": if starts { replicas } else { replicas + 1 }, "updatedReplicas": if starts { replicas } else { 1 },
        "conditions": [{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": progress}],
    });
    cluster.patch(&format!("{path}/status"), &json!({"status": status}));
}

/// Helm 3 judges a Deployment by its ReplicaSet.
fn create_ready_replica_set(cluster: &Cluster, workload: &Workload) {
    let live = cluster.get(&path_of(&workload.deployment));
    let (spec, uid) = (&live["spec"], &live["metadata"]["uid"]);
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "karpenter", "uid": uid, "controller": true});
    let metadata = json!({
        "name": "karpenter-old", "namespace": workload.namespace(), "ownerReferences": [owner],
        "labels": spec["template"]["metadata"]["labels"],
    });
    let set = cluster.create(&json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata,
        "spec": {"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]},
    }));
    let status = json!({"observedGeneration": 1, "replicas": spec["replicas"], "readyReplicas": spec["replicas"]});
    cluster.patch(&format!("{}/status", path_of(&set)), &json!({"status": status}));
}

fn image_of(deployment: &Value) -> &str {
    text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"])
}

#[track_caller]
fn await_stuck_upgrade(cluster: &Cluster) {
    let status = await_state(cluster, KARPENTER, NODEPOOLS, "AwaitingWebhook");
    assert_eq!(status.condition("Reconciling")["status"], "True", "{status:?}");
    assert_brief(&status);
    for crd in CORE_CRDS {
        assert_eq!(served_versions(cluster, crd), ["v1", "v1beta1"]);
        assert_eq!(cluster.stored_versions(crd), ["v1beta1"]);
    }
}

#[track_caller]
fn await_all_as_before(cluster: &Cluster, releases: &Releases) {
    cluster.await_release(releases, "0.37.0");
    for crd in CORE_CRDS {
        assert_eq!(cluster.crd(crd)["spec"]["conversion"], json!({"strategy": "None"}));
        assert_eq!(cluster.stored_versions(crd), ["v1beta1"]);
    }
    assert_eq!(cluster.stored(NODEPOOLS)[0]["spec"]["disruption"]["expireAfter"], "Never");
    cluster.apply(&lasting_node_pool(), "gitops");
}

/// Helm is paused while it waits for the pods, so that its timeout cannot come before the operator has acted.
fn helm_rolls_back_by_itself(cluster: &Cluster, releases: &Releases, helm: Helm) {
    let chart = Chart::karpenter(releases, "1.0.14");
    let flag = if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" };
    let mut command = cluster.command(helm.program());
    command.args(["upgrade", "karpenter", &chart.path(), "-n", "kube-system", flag, "--timeout=8s"]);
    let mut upgrade = Daemon::spawn(&mut command, cluster.fresh_path("helm.log"), 20);
    let deployment = path_of(&releases.workload("1.0.14").deployment);
    upgrade.await_ready("the Deployment has moved", || image_of(&cluster.get(&deployment)).contains("1.0.14"));
    upgrade.signal("STOP");
    await_stuck_upgrade(cluster);
    upgrade.signal("CONT");

    assert_eq!(upgrade.wait(), Some(1));
    assert_mentions(&upgrade.log(), &["has been rolled back"]);
    await_all_as_before(cluster, releases);
}

#[test]
fn the_old_controller_writes_throughout_an_upgrade_that_fails_and_is_rolled_back() {
    let Some(releases) = Releases::aws() else { return };
    let Some(cluster) = cluster_with_guards() else { return };
    let old = releases.workload("0.37.0");
    cluster.helm_install(Helm::V3, "karpenter", &Chart::karpenter(&releases, "0.37.0"), "kube-system").succeeds();
    create_ready_replica_set(&cluster, &old);
    report_rollout(&cluster, &old);
    cluster.apply(&lasting_node_pool(), "gitops");
    cluster.create_all(&[node_claim("v1beta1", "node"), ec2_node_class("v1beta1", "default")]);
    let mut operator = cluster.operator(&releases).start();
    cluster.await_release(&releases, "0.37.0");
    await_move_refused(&cluster, "1.7.0");

    let mut turns = 0;
    let old_pods = || {
        turns += 1;
        use_v1beta1(&cluster, turns);
        report_rollout(&cluster, &old);
    };
    meanwhile(old_pods, || {
        helm_rolls_back_by_itself(&cluster, &releases, Helm::V3);
        helm_rolls_back_by_itself(&cluster, &releases, Helm::V4);

        // The way back is the same if the operator is away while it is taken.
        cluster.helm_install(Helm::V3, "karpenter", &Chart::karpenter(&releases, "1.0.14"), "kube-system").succeeds();
        await_stuck_upgrade(&cluster);
        operator.terminate();
        cluster.helm(Helm::V3, &["rollback", "karpenter", "-n", "kube-system"]).succeeds();
        operator = cluster.operator(&releases).start();
        await_all_as_before(&cluster, &releases);
    });
}
