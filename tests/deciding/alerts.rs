//! The metrics that the alerts rest on.

use std::collections::BTreeSet;

use support::*;

use crate::vocabulary::*;

/// Each series' name and labels.
fn series(operator: &Operator) -> BTreeSet<String> {
    let metrics = operator.metrics();
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    samples.map(|line| line.rsplit_once(' ').unwrap().0.into()).collect()
}

#[track_caller]
fn assert_no_series_drops_out(operator: &Operator) {
    let passes = || metric(operator, "reconcile_duration_seconds_count").unwrap();
    let (before, enough) = (series(operator), passes() + 3.0);
    let behind = metric(operator, "crds_behind");
    eventually("the operator has tried again", || {
        assert_eq!(before.difference(&series(operator)).collect::<Vec<_>>(), Vec::<&String>::new());
        assert_eq!(metric(operator, "crds_behind"), behind);
        passes() >= enough
    });
}

#[test]
fn the_critical_alert_fires_when_the_controller_is_ahead_of_its_crds_and_only_then() {
    let (cluster, samples) = (Cluster::without_guards(), Releases::samples());
    let releases = samples.only(&["1.7.0", "1.8.0"]);
    let start = || cluster.operator(&releases).args(&["--resync-seconds=1"]).start();
    let mut operator = start();
    cluster.await_not_ready(KARPENTER, "DeploymentNotFound");
    await_metric(&operator, "crds_behind", 0.0);
    assert_eq!(metric(&operator, "blocked"), None);
    cluster.upgrade_to(&releases, "1.7.0");

    // The source lacks the release, and then is down altogether.
    cluster.deploy(&samples.workload("1.9.0"));
    cluster.await_blocked(KARPENTER, "ReleaseNotFound");
    await_metric(&operator, "crds_behind", 4.0);
    await_metric(&operator, "blocked", 1.0);
    assert_no_series_drops_out(&operator);
    cluster.set_crdsync(KARPENTER, json!({"source": {"url": "/no/such/folder"}}));
    cluster.await_not_ready(KARPENTER, "SourceUnavailable");
    assert_no_series_drops_out(&operator);
    operator.terminate();
    let operator = start();
    await_metric(&operator, "crds_behind", 4.0);

    // The CRDs are ahead, and a value keeps them from going back.
    cluster.set_crdsync(KARPENTER, json!({"downgrade": "WhenLossless"}));
    cluster.upgrade_to(&releases, "1.8.0");
    await_metric(&operator, "crds_behind", 0.0);
    cluster.create(&static_node_pool("static"));
    roll_out(&cluster, &releases.workload("1.7.0"));
    cluster.await_blocked(KARPENTER, "ValueWouldBeLost");
    await_metric(&operator, "blocked", 1.0);
    assert_eq!(metric(&operator, "crds_behind"), Some(0.0));
    assert_no_series_drops_out(&operator);

    // A pin holds the CRDs back.
    cluster.set_crdsync(KARPENTER, json!({"version": "1.8.0"}));
    cluster.deploy(&samples.workload("1.9.0"));
    cluster.await_warning(KARPENTER, "ControllerNewer");
    await_metric(&operator, "crds_behind", 4.0);
}

#[test]
fn a_webhook_that_goes_with_its_controller_raises_the_alert_until_the_crds_go_too() {
    let Some(releases) = Releases::aws() else { return };
    let (cluster, workload) = (Cluster::without_guards(), releases.workload("1.0.14"));
    let webhook = cluster.deploy_with_webhook(&workload);
    let operator = cluster.operator(&releases).args(&["--resync-seconds=1"]).start();
    cluster.await_release(&releases, "1.0.14");
    cluster.create(&node_pool("v1", "default"));

    cluster.undeploy(&workload);
    cluster.await_not_ready(KARPENTER, "DeploymentNotFound");
    drop(webhook);
    await_metric(&operator, "unlistable_versions", 1.0);

    cluster.remove_crds();
    await_metric(&operator, "unlistable_versions", 0.0);
}
