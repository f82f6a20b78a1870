//! The API server tries every write of a set before the first is made, and in the same pass.

use support::*;

#[test]
fn a_policy_that_came_after_the_look_ahead_holds_back_the_whole_set() {
    const API: &str = "admissionregistration.k8s.io/v1";
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    if cluster.minor_version() < 30 {
        return;
    }
    let _operator = cluster.settled_at(&releases, "1.7.0");
    cluster.await_status(KARPENTER, "Upgradeable", |status| status.is("Upgradeable", "True", "UpgradeSafe"));

    let rule = json!({
        "apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["v1"], "resources": ["customresourcedefinitions"],
        "operations": ["UPDATE"], "resourceNames": [NODEPOOLS],
    });
    let object = |kind, spec| json!({"apiVersion": API, "kind": kind, "metadata": {"name": "freeze"}, "spec": spec});
    let validations = json!([{"expression": "false", "message": "NodePools are frozen"}]);
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations});
    cluster.create(&object("ValidatingAdmissionPolicy", policy));
    let binding = json!({"policyName": "freeze", "validationActions": ["Deny"]});
    let binding = cluster.create(&object("ValidatingAdmissionPolicyBinding", binding));
    let touch = json!({"metadata": {"labels": {"touched": "yes"}}});
    eventually("the policy holds", || cluster.try_patch(&format!("{}?dryRun=All", crd_path(NODEPOOLS)), &touch).err());

    cluster.no_crd_changes(|| {
        cluster.deploy(&releases.workload("1.8.0"));
        assert_mentions(&cluster.await_blocked(KARPENTER, "CRDRejected"), &[NODEPOOLS, "NodePools are frozen"]);
    });
    cluster.delete(&path_of(&binding));
    cluster.await_release(&releases, "1.8.0");

    plan_knows_what_the_api_server_would_refuse(&cluster);
}

fn plan_knows_what_the_api_server_would_refuse(cluster: &Cluster) {
    let costly = json!({
        "type": "array", "items": {"type": "string"},
        "x-kubernetes-validations": [{"rule": "self.all(a, self.all(b, self.all(c, a + b != c)))"}],
    });
    let releases = widget_releases(&[
        widget_crd_with(&["v1"], &[]),
        widget_crd(&["v1"], json!({"spec": object_of(json!({"names": costly}))})),
    ]);
    cluster.for_widgets("sync", &releases, "1.0.0").output().succeeds();

    cluster.no_crd_changes(|| {
        for command in ["plan", "sync"] {
            cluster.for_widgets(command, &releases, "2.0.0").output().exits(3).mentions(&["CRDRejected", "cost"]);
        }
        let reading = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
        cluster.grant("default", "reader", "reader", reading);
        let reader = cluster.kubeconfig_for(&cluster.token_of("default", "reader"), "default", None);
        let plan = cluster.for_widgets("plan", &releases, "2.0.0").kubeconfig(&reader);
        plan.output().succeeds().mentions(&["No dry run was made"]);
    });
}
