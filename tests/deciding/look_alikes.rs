//! Anyone can give a Deployment Karpenter's label. It counts only if an administrator has vouched for it.

use support::*;

use crate::vocabulary::*;

#[test]
fn a_tenants_deployment_changes_nothing_and_blocks_nothing() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let mut look_alike = releases.workload("1.0.6").in_namespace("team-a");
    look_alike.deployment["spec"]["replicas"] = 0.into();
    let real = releases.workload("1.0.14").in_namespace("karpenter");
    let await_only_the_look_alike = || {
        let status = cluster.await_status(KARPENTER, "no Deployment", |it| {
            it.is("Reconciling", "True", "DeploymentNotFound") && it.0["deployment"].is_null()
        });
        assert_mentions(&status.warnings("DeploymentIgnored"), &["team-a/karpenter"]);
        assert_brief(&status);
        cluster.sync(&releases, &[]).exits(3).mentions(&["DeploymentNotFound", "team-a/karpenter"]);
    };

    // It is there before Karpenter is.
    cluster.deploy_as_tenant(&look_alike);
    let _operator = cluster.operator(&releases).start();
    await_only_the_look_alike();
    assert!(cluster.crd_revisions().is_empty());

    cluster.deploy(&real);
    let status = cluster.await_release(&releases, "1.0.14");
    assert_eq!(status.0["deployment"]["namespace"], "karpenter");
    let service = cluster.crd(NODEPOOLS)["spec"]["conversion"]["webhook"]["clientConfig"]["service"].take();
    assert_eq!(service["namespace"], "karpenter");

    cluster.no_crd_changes(|| {
        cluster.plan(&releases, &[]).succeeds().mentions(&["No changes", "DeploymentIgnored", "team-a/karpenter"]);
        cluster.sync(&releases, &[]).succeeds().mentions(&["DeploymentIgnored"]);

        // It is alone for a moment while Karpenter is installed anew.
        cluster.delete(&path_of(&real.deployment));
        await_only_the_look_alike();
        cluster.deploy(&real);
        assert_eq!(cluster.await_release(&releases, "1.0.14").0["deployment"]["namespace"], "karpenter");

        // Two that both count are for a person to settle.
        cluster.vouch_for(&look_alike);
        let listed = ["karpenter/karpenter", "team-a/karpenter", "spec.deployment"];
        cluster.sync(&releases, &[]).exits(3).mentions(&listed);
    });
}

#[test]
fn without_the_right_to_ask_plan_warns_and_sync_is_blocked() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    cluster.install_crds(&releases, "1.6.0");
    cluster.deploy(&releases.workload("1.8.0").in_namespace("karpenter"));
    let groups = ["", "apps", "apiextensions.k8s.io", "karpenter.sh", "karpenter.k8s.aws"];
    cluster.grant("default", "ci", "ci", json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]));
    let kubeconfig = cluster.kubeconfig_for(&cluster.token_of("default", "ci"), "default", None);
    let run = |command, args: &[&str]| cluster.cli(command, &releases).kubeconfig(&kubeconfig).args(args).output();

    cluster.no_crd_changes(|| {
        let plan = run("plan", &["-o", "json"]).succeeds().json();
        assert_eq!([&plan["outcome"], &planned(&plan, NODEPOOLS)["action"]], ["changes", "update"]);
        assert_mentions(&findings(&plan["warnings"], "DeploymentUnverified"), &["subjectaccessreviews"]);
        run("sync", &[]).exits(3).mentions(&["DeploymentUnverified", "subjectaccessreviews", "spec.deployment"]);
    });

    let named = cluster.spec_file(json!({"deployment": {"namespace": "karpenter", "name": "karpenter"}}));
    run("sync", &["-f", &named]).succeeds();
    cluster.assert_crds(&releases, "1.8.0");
}
