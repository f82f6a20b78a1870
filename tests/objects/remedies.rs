//! The remedy that a message gives is one that the API server accepts, and it clears the reason.

use support::*;

use crate::{admission::Admission, proof::crossed_by_hand, steps::*};

/// The blockers and warnings of a plan that have this reason.
fn reported(cluster: &Cluster, releases: &Releases, args: &[&str], reason: &str) -> String {
    let plan = cluster.plan_json(releases, args);
    assert_ne!(plan["outcome"], "failed", "{plan}");
    findings(&plan["blockers"], reason) + &findings(&plan["warnings"], reason)
}

#[test]
fn a_field_that_cannot_be_edited_has_a_remedy_that_needs_no_edit() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    an_incomplete_node_claim_is_deleted(&cluster, &releases);

    cluster.deploy(&releases.workload("1.8.0"));
    cluster.sync(&releases, &[]).succeeds();
    let pool = path_of(&cluster.create(&static_node_pool("static")));
    cluster.deploy(&releases.workload("1.7.0"));
    cluster.finish_rollout(&releases.workload("1.7.0"));
    assert_mentions(&reported(&cluster, &releases, &[], "UnknownToController"), &["static", "spec.replicas"]);
    let blocked = cluster.sync(&releases, &["--allow-downgrade"]).exits(3);
    blocked.mentions(&["cannot be removed, so delete the object", "nodes", "[NodePool.spec.replicas]"]);
    assert!(cluster.try_patch(&pool, &json!({"spec": {"replicas": null}})).is_err());

    cluster.delete(&pool);
    assert_eq!(reported(&cluster, &releases, &[], "UnknownToController"), "");
    cluster.sync(&releases, &["--allow-downgrade"]).succeeds();
    cluster.assert_crds(&releases, "1.7.0");
}

fn an_incomplete_node_claim_is_deleted(cluster: &Cluster, releases: &Releases) {
    let _webhook = crossed_by_hand(cluster, releases, "1.0.14");
    let vague = merged(node_claim("v1", "vague"), json!({"spec": {"nodeClassRef": {"group": ""}}}));
    let claim = path_of(&cluster.create(&vague));
    let blocked = cluster.sync(releases, &["--to", "1.1.0"]).exits(3);
    blocked.mentions(&["NodeClassRefIncomplete", "vague", "delete the NodeClaim, which replaces its node"]);
    assert!(cluster.try_patch(&claim, &json!({"spec": node_claim("v1", "vague")["spec"]})).is_err());
    cluster.release_and_delete(&claim);
    cluster.sync(releases, &["--to", "1.1.0"]).succeeds();
}

#[test]
fn each_warning_on_the_way_to_1_0_goes_with_its_remedy() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let now = |reason| reported(&cluster, &releases, &[], reason);
    let ahead = |reason| reported(&cluster, &releases, &["--to", "1.0.14"], reason);
    for version in ["0.32.10", "0.37.0"] {
        cluster.deploy(&releases.workload(version));
        cluster.sync(&releases, &[]).succeeds();
    }

    assert_mentions(&now("CRDRetired"), &["provisioners.karpenter.sh"]);
    for crd in ["provisioners.karpenter.sh", "machines.karpenter.sh", "awsnodetemplates.karpenter.k8s.aws"] {
        cluster.run_kubectl(&format!("delete crd {crd}")).succeeds();
    }
    assert_eq!(now("CRDRetired"), "");

    let tags = json!({"spec": {"tags": {"eks:eks-cluster-name": "demo"}}});
    let class = cluster.create(&merged(ec2_node_class("v1beta1", "tagged"), tags));
    assert_mentions(&ahead("InstanceTagChanged"), &["tagged"]);
    cluster.patch(&path_of(&class), &json!({"spec": {"tags": null}}));
    assert!(!ahead("InstanceTagChanged").contains("tagged"));

    cluster.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "validation.webhook.karpenter.sh"},
    }));
    run_in_shell(&cluster, quoted(&ahead("LeftoverWebhook"), "kubectl delete", "`"));
    assert_eq!(ahead("LeftoverWebhook"), "");

    assert_mentions(&ahead("NoWayBack"), &["Run 0.37.8 first"]);
    let _webhook = cluster.deploy_with_webhook(&releases.workload_with_webhook("0.37.8", true));
    cluster.sync(&releases, &[]).succeeds();
    assert_eq!(ahead("NoWayBack"), "");
}

#[test]
fn what_is_amiss_around_the_crds_goes_with_its_remedy() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let now = |args: &[&str], reason| reported(&cluster, &releases, args, reason);
    let workload = releases.workload("1.6.0");

    cluster.deploy(&workload.clone().with_version_label(Some("1.7.0")));
    assert_mentions(&now(&[], "VersionDisagreement"), &["1.6.0", "1.7.0"]);
    cluster.deploy(&workload);
    assert_eq!(now(&[], "VersionDisagreement"), "");

    cluster.deploy(&workload.clone().with_image("example.com/karpenter/controller:latest").with_version_label(None));
    assert_mentions(&now(&[], "VersionUnknown"), &["spec.version"]);
    cluster.sync(&releases, &["-f", &cluster.spec_file(json!({"version": "1.6.0"}))]).succeeds();

    let twin = releases.workload("1.6.0").in_namespace("other");
    cluster.deploy(&releases.workload("1.8.0"));
    cluster.deploy(&twin);
    assert_mentions(&now(&[], "DeploymentAmbiguous"), &["spec.deployment"]);
    let named = json!({"deployment": {"namespace": "kube-system", "name": "karpenter"}});
    cluster.plan(&releases, &["-f", &cluster.spec_file(named.clone())]).succeeds();
    cluster.undeploy(&twin);

    let foreign = cluster.spec_file(merged(named, json!({"groups": ["example.org"]})));
    assert_mentions(&now(&["-f", &foreign], "NoOwnedCRDs"), &["spec.groups"]);
    assert_eq!(now(&[], "NoOwnedCRDs"), "");

    a_policy_that_refuses_a_crd_is_lifted(&cluster, &releases);
    the_rules_in_the_messages_are_enough_to_migrate(&cluster);
    for subresources in [json!({"status": {}}), json!({})] {
        a_status_value_is_removed_as_the_message_says(&cluster, subresources);
    }
}

/// With the code that the API server itself uses for a CRD that has changed meanwhile.
fn a_policy_that_refuses_a_crd_is_lifted(cluster: &Cluster, releases: &Releases) {
    let denial = json!({"allowed": false, "status": {"code": 409, "reason": "Conflict", "message": "change freeze"}});
    let policy = Admission::of(cluster, &crd_path(NODEPOOLS), "Validating", move |_| denial.clone());
    cluster.no_crd_changes(|| cluster.sync(releases, &[]).exits(3).mentions(&["CRDRejected", "change freeze"]));
    drop(policy);
    eventually("the policy is lifted", || cluster.try_patch(&crd_path(NODEPOOLS), &json!({})));
    cluster.sync(releases, &[]).succeeds();
    cluster.assert_crds(releases, "1.8.0");
}

/// A pipeline starts with no right to the add-on's objects, and is given exactly the rules that the messages name.
fn the_rules_in_the_messages_are_enough_to_migrate(cluster: &Cluster) {
    let releases = begin_with(cluster, &moving_to_v1(), &widgets("v1alpha1", 3));
    let groups = ["", "apps", "apiextensions.k8s.io", "karpenter-crd-operator.dev"];
    let mut rules = vec![json!({"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]})];
    let account = |round: usize| format!("pipeline-{round}");
    for round in 0..8 {
        // An account of its own, so that its first answer shows when the rules are in force.
        cluster.grant("default", &account(round), &account(round), json!(rules));
        let token = cluster.token_of("default", &account(round));
        let as_pipeline = Api::new(&cluster.url, &cluster.identity.ca, &token);
        eventually("the rules are in force", || as_pipeline.try_list_metadata(CRDS));
        let kubeconfig = cluster.kubeconfig_for(&token, "default", None);
        let sync = cluster.for_widgets("sync", &releases, "3.0.0").kubeconfig(&kubeconfig).output();
        if sync.code == Some(0) {
            break;
        }
        let message = sync.exits(1).mentions(&["Forbidden", "to the ClusterRole"]).text();
        let rule = parse_yaml(&format!("{}}}", quoted(&message, "{apiGroups", "}"))).remove(0);
        assert!(!rules.contains(&rule), "the rule did not help: {message}");
        rules.push(rule);
    }
    assert!(rules.len() > 1);
    cluster.assert_crds(&releases, "3.0.0");
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 3);
}

fn a_status_value_is_removed_as_the_message_says(cluster: &Cluster, subresources: Value) {
    let with_status = |fields: Value| {
        let mut crd = widget_crd(&["v1"], json!({"spec": object_of(json!({})), "status": object_of(fields)}));
        crd["spec"]["versions"][0]["subresources"] = subresources.clone();
        crd
    };
    let crds = [with_status(json!({"phase": {"type": "string"}})), with_status(json!({"note": {"type": "string"}}))];
    let releases = begin_with(cluster, &crds, &[]);
    sync_widgets(cluster, &releases, "2.0.0", &[]).succeeds();
    let noted = path_of(&cluster.create(&widget("v1", "noted", json!({}))));
    let status = if subresources["status"].is_null() { noted } else { format!("{noted}/status") };
    eventually("the value is stored", || {
        cluster.patch(&status, &json!({"status": {"note": "x"}}))["status"]["note"] == "x"
    });
    cluster.deploy(&widget_controller("1.0.0"));
    cluster.finish_rollout(&widget_controller("1.0.0"));
    let back = || sync_widgets(cluster, &releases, "1.0.0", &["--allow-downgrade"]);

    let message = back().exits(3).mentions(&["noted", "status.note", "Remove the field"]).text();
    let edit = if message.contains("kubectl") { quoted(&message, "kubectl edit", ",") } else { "kubectl edit" };
    run_in_shell(cluster, &format!("KUBE_EDITOR='sed -i /^..note:/d' {edit} widget noted"));
    back().succeeds();
    cluster.assert_crds(&releases, "1.0.0");
}
