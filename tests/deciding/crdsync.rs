//! The CRDSync: who honours its spec, and what its status and the log tell.

use support::*;

use crate::vocabulary::*;

#[test]
fn sync_and_plan_honour_the_clusters_crdsync_unless_told_otherwise() {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    cluster.settled_at(&releases, "1.6.0").terminate();
    cluster.deploy(&releases.workload("1.9.0"));

    cluster.set_crdsync(KARPENTER, json!({"suspend": true}));
    for command in ["plan", "sync"] {
        cluster.no_crd_changes(|| cluster.cli(command, &releases).output().exits(3).mentions(&["Suspended"]));
    }

    cluster.set_crdsync(KARPENTER, json!({"version": "1.7.0"}));
    cluster.sync(&releases, &[]).succeeds();
    cluster.assert_crds(&releases, "1.7.0");
    cluster.sync(&releases, &["--to", "1.8.0"]).succeeds();
    cluster.assert_crds(&releases, "1.8.0");

    // Should the spec's source be ignored, the built-in one is asked of a proxy that lets nothing out.
    let (mirror, nowhere) = (releases.only(&["1.8.0"]), Internet::start(&["example.test"], |_| Response::new(404, "")));
    cluster.set_crdsync(KARPENTER, json!({"source": {"url": mirror.to_string()}}));
    let mut without_flags = cluster.command(binary());
    without_flags.arg("sync").envs(nowhere.variables());
    Outcome::of(&mut without_flags).exits(3).mentions(&["ReleaseNotFound", &mirror.to_string()]);
    assert_eq!(cluster.plan_json(&releases, &[])["source"], releases.to_string());

    cluster.set_crdsync(KARPENTER, json!({"suspend": true, "version": "1.7.0"}));
    let file = cluster.file("crdsync.json", crdsync(KARPENTER, json!({})).to_string());
    cluster.sync(&releases, &["-f", &file]).succeeds();
    cluster.assert_crds(&releases, "1.9.0");
}

#[test]
fn a_crdsync_that_does_not_parse_holds_up_no_other() {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    // As a later release of the operator might define it.
    let mut definition = read_yaml(repo("crds/crdsync.yaml")).remove(0);
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    take(&mut definition, &format!("{spec}/properties/downgrade/enum")).unwrap();
    cluster.create(&definition);
    cluster.set_crdsync("later", merged(widget_spec(&releases), json!({"downgrade": "Always"})));
    cluster.set_crdsync(KARPENTER, json!({}));

    let operator = cluster.settled_at(&releases, "1.6.0");
    assert_mentions(&cluster.await_not_ready("later", "InvalidSpec"), &["spec.downgrade", "Always"]);
    cluster.upgrade_to(&releases, "1.7.0");
    cluster.plan(&releases, &[]).succeeds().mentions(&["No changes"]);
    drop(operator);

    the_debug_log_tells_why_each_crd_got_its_state(&cluster, &releases);
}

fn the_debug_log_tells_why_each_crd_got_its_state(cluster: &Cluster, releases: &Releases) {
    cluster.delete(&crd_path(NODEOVERLAYS));
    eventually("the CRD is gone", || !cluster.exists(&crd_path(NODEOVERLAYS)));
    cluster.apply(&releases.crd("1.9.0", NODECLAIMS), "helm");
    cluster.deploy(&releases.workload("1.8.0"));

    let log = cluster.plan(releases, &["--log-level", "debug"]).succeeds().stderr;
    for (crd, state, cause) in [
        (NODEOVERLAYS, "Absent", "it is not installed"),
        (NODEPOOLS, "Behind", "our records have it as of release 1.7.0"),
        (NODECLAIMS, "Ahead", "have something that the release lacks"),
    ] {
        let line = log.lines().find(|line| line.contains(crd) && line.contains("state=")).unwrap_or(&log);
        assert_mentions(line, &[&format!("state={state}"), cause, "sync=\"karpenter\""]);
    }
    assert_eq!(cluster.plan(releases, &[]).succeeds().stderr, "");
}

#[test]
fn a_healthy_status_is_brief_and_the_resync_finds_what_no_watch_shows() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let workload = |version| releases.workload(version).in_namespace("karpenter");
    let _webhook = cluster.deploy_with_webhook(&workload("1.0.14"));
    let operator = cluster.operator(&releases).args(&["--resync-seconds=2"]).start();
    cluster.await_release(&releases, "1.0.14");
    cluster.create_all(&[node_pool("v1", "default"), node_claim("v1", "node"), ec2_node_class("v1", "default")]);

    for (version, downgrade) in [("1.0.14", "Never"), ("1.13.1", "Never"), ("1.13.1", "WhenLossless")] {
        cluster.set_crdsync(KARPENTER, json!({"downgrade": downgrade}));
        cluster.deploy(&workload(version));
        let status = cluster.await_status(KARPENTER, "good health", |status| {
            status.0["crdVersion"] == version
                && status.is("Upgradeable", "True", "UpgradeSafe")
                && !items(&status.0["refusedVersions"]).is_empty()
        });
        assert_brief(&status);
        let advice = ["conditions", "warnings", "refusedVersions"].into_iter().flat_map(|list| items(&status.0[list]));
        for entry in advice {
            assert!(!format!("{}{}", entry["message"], entry["remedy"]).contains("0.33"), "on {version}: {entry}");
        }
    }

    let audit = cluster.audit(OPERATOR_USER);
    await_passes(&operator, 2);
    assert_eq!(audit.matching(|it| it.is_write() && it.resource != "events"), []);

    cluster.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/delete-nodes-karpenter");
    assert_mentions(&cluster.await_warning(KARPENTER, "DeploymentIgnored"), &["karpenter/karpenter"]);
}
