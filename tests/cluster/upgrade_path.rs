//! The moves that Karpenter's upgrade path forbids, and the way out of each.

use support::*;

use crate::admission::validating_webhook;

/// After this move, the operator and `sync` both stop with these words, and no CRD is written.
#[track_caller]
fn assert_blocks(cluster: &Cluster, releases: &Releases, workload: &Workload, reason: &str, phrases: &[&str]) {
    cluster.no_crd_changes(|| {
        cluster.deploy(workload);
        assert_mentions(&cluster.await_blocked(KARPENTER, reason), phrases);
        cluster.sync(releases, &[]).exits(3).mentions(phrases);
    });
}

#[test]
fn provisioners_hold_the_cluster_at_0_32() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "0.31.5");
    let provisioner =
        json!({"apiVersion": "karpenter.sh/v1alpha5", "kind": "Provisioner", "metadata": {"name": "old"}, "spec": {}});
    cluster.create(&provisioner);

    let blocked = || {
        assert_blocks(
            &cluster,
            &releases,
            &releases.workload("0.33.0"),
            "ProvisionersPresent",
            &["Provisioner", "0.32."],
        )
    };
    blocked();
    cluster.upgrade_to(&releases, "0.32.10");
    cluster.await_status(KARPENTER, "what is ahead", |it| it.is("Upgradeable", "False", "ProvisionersPresent"));
    blocked();

    cluster.delete(&path_of(&provisioner));
    let retired = cluster.await_release(&releases, "0.33.0").warnings("CRDRetired");
    for crd in ["provisioners.karpenter.sh", "machines.karpenter.sh", "awsnodetemplates.karpenter.k8s.aws"] {
        assert_mentions(&retired, &[crd]);
        assert!(cluster.exists(&crd_path(crd)));
    }
}

#[test]
fn a_deployment_that_jumped_from_0_37_to_1_7_is_recovered_by_following_the_messages() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "0.37.0");
    let tuned =
        merged(node_pool("v1beta1", "tuned"), json!({"spec": {"template": {"spec": {"kubelet": {"maxPods": 42}}}}}));
    cluster.create_all(&[lasting_node_pool(), tuned, node_claim("v1beta1", "first")]);
    let goal = releases.workload("1.7.0");
    what_1_0_changes_is_named_beforehand(&cluster, &releases);

    assert_blocks(&cluster, &releases, &goal, "StoredVersionDropped", &["v1beta1", "1.0.14"]);
    let without_webhook = releases.workload_with_webhook("1.0.14", false);
    assert_blocks(&cluster, &releases, &without_webhook, "WebhookRequired", &["webhook.enabled=true"]);
    let _webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    cluster.await_release(&releases, "1.0.14");

    let ahead = cluster
        .await_status(KARPENTER, "what is ahead", |it| it.is("Upgradeable", "False", "KubeletAnnotationPresent"));
    assert_mentions(ahead.message("Upgradeable"), &[r#"NodePool "tuned""#]);
    let vague =
        merged(node_pool("v1", "vague"), json!({"spec": {"template": {"spec": {"nodeClassRef": {"group": ""}}}}}));
    cluster.create(&vague);

    assert_blocks(&cluster, &releases, &goal, "KubeletAnnotationPresent", &[r#"NodePool "tuned""#, KUBELET_ANNOTATION]);
    let tuned = path_of(&node_pool("v1", "tuned"));
    assert_eq!(cluster.get(&tuned)["metadata"]["annotations"][KUBELET_ANNOTATION], r#"{"maxPods":42}"#);
    cluster.patch(&tuned, &json!({"metadata": {"annotations": {KUBELET_ANNOTATION: null}}}));

    assert_blocks(&cluster, &releases, &goal, "NodeClassRefIncomplete", &[r#"NodePool "vague""#, "group"]);
    cluster.patch(&path_of(&vague), &json!({"spec": node_pool("v1", "vague")["spec"]}));
    cluster.await_release(&releases, "1.7.0");
    assert_eq!(cluster.stored(NODEPOOLS)[0]["spec"]["template"]["spec"]["expireAfter"], "Never");
}

fn what_1_0_changes_is_named_beforehand(cluster: &Cluster, releases: &Releases) {
    let tagged =
        merged(ec2_node_class("v1beta1", "tagged"), json!({"spec": {"tags": {"eks:eks-cluster-name": "demo"}}}));
    let tagged = cluster.create(&tagged);
    let client = json!({"clientConfig": {"service": {"name": "karpenter", "namespace": "kube-system", "port": 8443}}});
    let leftover = cluster.create(&validating_webhook("validation.webhook.karpenter.sh", client));

    let warnings = cluster.plan_json(releases, &["--to", "1.0.14"])["warnings"].take();
    assert_mentions(
        &findings(&warnings, "InstanceTagChanged"),
        &[r#"EC2NodeClass "tagged""#, "eks:eks-cluster-name", "IAM"],
    );
    assert_mentions(&findings(&warnings, "LeftoverWebhook"), &[name_of(&leftover)]);
    cluster.plan(releases, &["--to", "1.14.1"]).exits(3).mentions(&["Route:", "0.37.0 → 1.0.14 → 1.14.1"]);

    cluster.delete(&path_of(&leftover));
    cluster.patch(&path_of(&tagged), &json!({"spec": {"tags": null}}));
}

#[test]
fn crds_that_went_ahead_lift_no_blocker() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let annotated = merged(node_pool("v1", "tuned"), json!({"metadata": {"annotations": {KUBELET_ANNOTATION: "{}"}}}));
    let provisioner =
        json!({"apiVersion": "karpenter.sh/v1alpha5", "kind": "Provisioner", "metadata": {"name": "old"}, "spec": {}});
    for (running, ahead, object, reason) in [
        ("1.0.14", "1.1.0", annotated, "KubeletAnnotationPresent"),
        ("0.32.10", "0.37.8", provisioner, "ProvisionersPresent"),
    ] {
        cluster.deploy(&releases.workload(running));
        cluster.install_crds(&releases, ahead);
        let missing = releases.crds(running).into_iter().filter(|crd| !cluster.exists(&crd_path(name_of(crd))));
        cluster.create_all(&missing.collect::<Vec<_>>());
        cluster.create(&object);
        cluster.plan(&releases, &["--to", ahead]).exits(3).mentions(&[reason]);
        cluster.remove_crds();
    }
}

#[test]
fn an_object_that_v1_rejects_is_named_even_if_the_webhook_comes_late() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "0.37.0");
    cluster.create(&merged(
        ec2_node_class("v1beta1", "tagged"),
        json!({"spec": {"tags": {"eks:eks-cluster-name": "demo"}}}),
    ));
    cluster.deploy(&releases.workload("1.0.14"));
    cluster.await_not_ready(KARPENTER, "VersionNotListable");
    let _webhook = Webhook::start(&cluster, &releases.workload("1.0.14"));
    assert_mentions(
        &cluster.await_warning(KARPENTER, "ObjectInvalid"),
        &[r#"EC2NodeClass "tagged""#, "eks:eks-cluster-name"],
    );

    // Older API servers refuse even an empty patch of an invalid object, and so hold up its migration.
    let rejected = |status: &Status| status.is("Ready", "False", "ObjectRejected");
    let status =
        cluster.await_status(KARPENTER, "the migration's end", |it| rejected(it) || it.is("Ready", "True", "InSync"));
    if !rejected(&status) {
        the_warning_stands_without_another_list(&cluster, &releases);
    }
    cluster.patch(&path_of(&ec2_node_class("v1", "tagged")), &json!({"spec": {"tags": null}}));
    cluster.await_release(&releases, "1.0.14");
    cluster.await_status(KARPENTER, "no warning", |it| it.warnings("ObjectInvalid").is_empty());
}

fn the_warning_stands_without_another_list(cluster: &Cluster, releases: &Releases) {
    cluster.await_status(KARPENTER, "what is ahead", |it| it.condition("Upgradeable")["status"] == "True");
    let audit = cluster.audit(OPERATOR_USER);
    cluster.finish_rollout(&releases.workload("1.0.14"));
    let lists =
        eventually("another pass has run", || Some(audit.lists_of("ec2nodeclasses")).filter(|lists| !lists.is_empty()));
    throughout(seconds(1), "the warning stands", || {
        !cluster.status(KARPENTER).unwrap().warnings("ObjectInvalid").is_empty()
    });
    // Only the list that goes through the webhook is repeated.
    assert!(audit.lists_of("ec2nodeclasses").iter().all(|list| list.uri.contains("/v1beta1/")), "{lists:?}");
}
