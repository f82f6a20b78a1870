//! Steps that several of these stories share.

use support::*;

/// Deploys a controller whose pods all start.
pub fn roll_out(cluster: &Cluster, workload: &Workload) {
    cluster.deploy(workload);
    cluster.finish_rollout(workload);
}

/// A cluster with the operator's guards. `None` below Kubernetes 1.30, which has no admission policies.
pub fn cluster_with_guards() -> Option<Cluster> {
    let cluster = Cluster::start();
    if cluster.minor_version() < 30 {
        return None;
    }
    // Once it has looked for a policy's param kind in vain, an API server waits up to 30 seconds to look again.
    cluster.create(&read_yaml(repo("crds/crdsync.yaml"))[0]);
    eventually("CRDSyncs are discovered", || cluster.run_kubectl("get crdsyncs").code == Some(0));
    cluster.install_operator();
    Some(cluster)
}

/// What the upgrade guard says to a move of Karpenter's Deployment, which is not made.
pub fn try_moving_to(cluster: &Cluster, version: &str) -> Answer {
    let image = format!("public.ecr.aws/karpenter/controller:{version}");
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    cluster.try_patch("/apis/apps/v1/namespaces/kube-system/deployments/karpenter?dryRun=All", &patch)
}

#[track_caller]
pub fn await_move_refused(cluster: &Cluster, version: &str) -> String {
    eventually(&format!("the guard refuses {version}"), || try_moving_to(cluster, version).err()).message
}

#[track_caller]
pub fn await_move_allowed(cluster: &Cluster, version: &str) {
    eventually(&format!("the guard allows {version}"), || try_moving_to(cluster, version));
}

/// Waits until the status gives a CRD that state.
#[track_caller]
pub fn await_state(cluster: &Cluster, sync: &str, crd: &str, state: &str) -> Status {
    cluster.await_status(sync, &format!("{crd} as {state}"), |status| {
        items(&status.0["crdStates"]).iter().any(|entry| entry["name"] == crd && entry["state"] == state)
    })
}

pub fn served_versions(cluster: &Cluster, crd: &str) -> Vec<String> {
    let mut names = versions_that_are(cluster, crd, "served");
    names.sort();
    names
}

pub fn storage_version(cluster: &Cluster, crd: &str) -> String {
    versions_that_are(cluster, crd, "storage").remove(0)
}

fn versions_that_are(cluster: &Cluster, crd: &str, flag: &str) -> Vec<String> {
    let versions = cluster.crd(crd)["spec"]["versions"].take();
    items(&versions)
        .iter()
        .filter(|version| version[flag] == true)
        .map(|version| text(&version["name"]).into())
        .collect()
}

/// The sum of the series of a metric, such as `crds_behind`. `None` if it has none.
pub fn metric(operator: &Operator, name: &str) -> Option<f64> {
    let (metrics, start) = (operator.metrics(), format!("karpenter_crd_operator_{name}{{"));
    let series = metrics.lines().filter(|line| line.starts_with(&start));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
}

#[track_caller]
pub fn await_metric(operator: &Operator, name: &str, wanted: f64) {
    eventually(&format!("{name} is {wanted}"), || match metric(operator, name) {
        Some(value) if value == wanted => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

/// Waits until the operator has finished that many further passes.
#[track_caller]
pub fn await_passes(operator: &Operator, count: u8) {
    let passes = || metric(operator, "reconcile_duration_seconds_count").unwrap_or_default();
    let wanted = passes() + f64::from(count);
    eventually("the operator has made further passes", || passes() >= wanted);
}

/// Every condition's message is at most two sentences.
#[track_caller]
pub fn assert_brief(status: &Status) {
    // That one goes on with the advice for the release.
    for condition in items(&status.0["conditions"]).iter().filter(|it| it["reason"] != "UpgradeSafe") {
        let message = text(&condition["message"]);
        assert!(message.split(". ").count() <= 2, "{} says too much: {message}", condition["type"]);
    }
}

/// A CRD that converts through the given `clientConfig`.
pub fn converting(crd: Value, client: Value) -> Value {
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    merged(crd, json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
}
