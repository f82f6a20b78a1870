//! Each way to install works on an empty cluster at the first try, and uninstalls without harm.

use support::*;

use crate::{operator_chart::*, values::everything};

/// How many objects of the install are in these collections. One that is not served has none.
fn installed(cluster: &Cluster, group: &str, plurals: &[&str]) -> usize {
    let path = |plural| format!("/apis/{group}/v1/{plural}?labelSelector=app.kubernetes.io/name={OPERATOR}");
    plurals.iter().map(path).filter(|path| cluster.exists(path)).map(|path| cluster.list(&path).len()).sum()
}

/// The story after an install: the operator works with the rights it got, and leaves Karpenter whole.
fn works_and_leaves(cluster: &Cluster, uninstall: impl FnOnce() -> Outcome) {
    let deployments_roles_and_guards = || {
        let guards = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"];
        [
            installed(cluster, "apps", &["deployments"]),
            installed(cluster, "rbac.authorization.k8s.io", &["clusterroles", "clusterrolebindings"]),
            installed(cluster, "admissionregistration.k8s.io", &guards),
        ]
    };
    assert_eq!(deployments_roles_and_guards(), [1, 3, if cluster.minor_version() >= 30 { 6 } else { 0 }]);
    cluster.get(&format!("/api/v1/namespaces/{OPERATOR}/serviceaccounts/{OPERATOR}"));

    let releases = Releases::samples();
    cluster.deploy(&releases.workload("1.8.0"));
    let mut operator = cluster.operator(&releases).start();
    cluster.await_in_sync("karpenter", "1.8.0");
    let objects = [static_node_pool("static"), node_claim("v1", "node")].map(|object| cluster.create(&object));
    let revisions = cluster.crd_revisions();

    uninstall().succeeds();
    assert_eq!(operator.terminate(), Some(0));
    assert_eq!(deployments_roles_and_guards(), [0, 0, 0]);
    cluster.run_kubectl("delete crd crdsyncs.karpenter-crd-operator.dev").succeeds();
    assert_eq!(cluster.crd_revisions(), revisions);
    for object in objects {
        assert_eq!(cluster.get(&path_of(&object)), object);
    }
}

/// Without waiting for the Namespace to go, since no controller is there to finish it.
fn kubectl_delete(cluster: &Cluster, flag: &str, path: &str) -> Outcome {
    cluster.kubectl(&["delete", "--wait=false", flag, path])
}

#[test]
fn kubectl_apply() {
    let cluster = Cluster::start();
    let manifest =
        in_repo(if cluster.minor_version() >= 30 { "deploy/install.yaml" } else { "deploy/install-no-guards.yaml" });
    assert_eq!(cluster.kubectl(&["apply", "-f", &manifest]).succeeds().stderr, "");
    // The Namespace enforces the restricted Pod Security Standard.
    cluster.create_operator_pod();
    cluster
        .run_kubectl(&format!(
            "run plain --image=none -n {OPERATOR} --overrides={{\"spec\":{{\"serviceAccountName\":\"{OPERATOR}\"}}}}"
        ))
        .exits(1)
        .mentions(&["restricted"]);
    works_and_leaves(&cluster, || kubectl_delete(&cluster, "-f", &manifest));
}

#[test]
fn kustomize() {
    let Some(cluster) = crate::guards::cluster_with_policies() else { return };
    let base = in_repo("deploy/kustomize");
    cluster.kubectl(&["apply", "-k", &base]).succeeds();
    works_and_leaves(&cluster, || kubectl_delete(&cluster, "-k", &base));
}

#[test]
fn helm_3() {
    let cluster = Cluster::start();
    cluster.install_chart(Helm::V3, &json!({}));
    works_and_leaves(&cluster, || cluster.helm(Helm::V3, &["uninstall", OPERATOR, "-n", OPERATOR]));
}

/// Helm 4 applies server-side, so the API server also checks every field that the values add.
#[test]
fn helm_4() {
    let cluster = Cluster::start();
    cluster.install_chart(Helm::V4, &json!({}));
    let without_prometheus_operator = json!({"serviceMonitor": null, "prometheusRule": null});
    cluster.install_chart(Helm::V4, &merged(everything(), without_prometheus_operator));
    let annotations = &cluster.get(DEPLOYMENT)["spec"]["template"]["metadata"]["annotations"];
    assert_eq!(annotations, &everything()["podAnnotations"]);
    assert!(may(&cluster, "patch", "elbv2.k8s.aws", "targetgroupbindings", "default"));
    works_and_leaves(&cluster, || cluster.helm(Helm::V4, &["uninstall", OPERATOR, "-n", OPERATOR]));
}

fn may(cluster: &Cluster, verb: &str, group: &str, resource: &str, namespace: &str) -> bool {
    let request = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {"user": OPERATOR_USER, "resourceAttributes": request},
    });
    cluster.create(&review)["status"]["allowed"] == true
}

#[test]
fn the_roles_are_narrow_and_the_plan_role_is_enough() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    cluster.install_operator();
    eventually("the Role is in force", || may(&cluster, "get", "", "secrets", OPERATOR));
    for (verb, group, resource, namespace) in [
        ("delete", "apiextensions.k8s.io", "customresourcedefinitions", ""),
        ("delete", "karpenter.sh", "nodeclaims", ""),
        ("create", "karpenter.sh", "nodepools", ""),
        ("patch", "apps", "deployments", "kube-system"),
        ("get", "", "secrets", "kube-system"),
        ("list", "", "secrets", OPERATOR),
        ("update", "coordination.k8s.io", "leases", "kube-system"),
        ("patch", "admissionregistration.k8s.io", "validatingadmissionpolicies", ""),
    ] {
        assert!(!may(&cluster, verb, group, resource, namespace), "the operator may {verb} {resource}");
    }

    cluster.run_kubectl("create serviceaccount pipeline").succeeds();
    let binding =
        format!("create clusterrolebinding pipeline --clusterrole={OPERATOR}-plan --serviceaccount=default:pipeline");
    cluster.run_kubectl(&binding).succeeds();
    let kubeconfig = cluster.kubeconfig_for(&cluster.token_of("default", "pipeline"), "default", None);
    cluster.install_crds(&releases, "1.8.0");
    cluster.deploy(&releases.workload("1.8.0"));
    cluster.create(&static_node_pool("static"));
    let plan = |args: &[&str]| cluster.cli("plan", &releases).kubeconfig(&kubeconfig).args(args).output();
    plan(&["--to", "1.9.0"]).succeeds().mentions(&[NODECLAIMS]);
    plan(&["--to", "1.7.0", "--allow-downgrade"]).exits(3).mentions(&["spec.replicas"]);
}
