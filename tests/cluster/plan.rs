//! `plan`: what it says, and that it only reads.

use support::*;

#[test]
fn plan_describes_an_upgrade_with_read_only_rights() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    cluster.install_crds(&releases, "1.6.0");
    cluster.deploy(&releases.workload("1.9.0"));
    cluster.grant(
        "default",
        "viewer",
        "viewer",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]),
    );
    let viewer = cluster.kubeconfig_for(&cluster.token_of("default", "viewer"), "default", None);
    let as_viewer = |command, args: &[&str]| cluster.cli(command, &releases).kubeconfig(&viewer).args(args).output();
    let audit = cluster.audit("system:serviceaccount:default:viewer");

    let (prose, plan) = cluster.no_crd_changes(|| {
        cluster.plan(&releases, &[]).succeeds();
        (as_viewer("plan", &[]).succeeds().stdout, as_viewer("plan", &["-o", "json"]).succeeds().json())
    });
    assert_eq!(audit.writes(), []);
    assert_mentions(&prose, &["kube-system/karpenter", "1.6.0", "1.9.0", NODEOVERLAYS, "spec.replicas", "Gte"]);
    assert!(!prose.contains('\x1b'), "colour without a terminal: {prose:?}");
    assert_json_is_as_documented(&plan, &releases);

    cluster.no_crd_changes(|| as_viewer("sync", &[]).exits(1).mentions(&["customresourcedefinitions"]));
    an_upgrade_that_removes_nothing_waits_for_no_scan(&cluster, &releases);
    let after = as_viewer("plan", &["-o", "json"]).succeeds().json();
    assert_eq!(after["outcome"], "unchanged");
    assert!(items(&after["crds"]).iter().all(|crd| crd["action"] == "none"), "{after}");

    cluster.create(&static_node_pool("static"));
    let kept = as_viewer("plan", &["-o", "json", "--to", "1.7.0"]).succeeds().json();
    assert_eq!(planned(&kept, NODEPOOLS)["action"], "ahead");
    let blocked = as_viewer("plan", &["-o", "json", "--to", "1.7.0", "--allow-downgrade"]).exits(3).json();
    assert_eq!(blocked["outcome"], "blocked");
    assert_eq!(
        [&blocked["blockers"][0]["reason"], &blocked["blockers"][0]["object"]],
        ["ValueWouldBeLost", r#"NodePool "static""#]
    );

    as_viewer("plan", &["--to", "soon"]).exits(2).mentions(&["soon"]);
    cluster.stop_api_server();
    assert_eq!(as_viewer("plan", &["-o", "json"]).exits(1).json()["outcome"], "failed");
}

fn an_upgrade_that_removes_nothing_waits_for_no_scan(cluster: &Cluster, releases: &Releases) {
    let audit = cluster.audit(PIPELINE);
    cluster.sync(releases, &[]).succeeds();
    let requests = audit.requests();
    let last_write = requests.iter().rposition(Audited::is_write).expect("sync writes CRDs");
    // The sample EC2NodeClass keeps unknown fields, so its new field does narrow what an object may hold.
    let of_objects = requests[..last_write].iter().filter(|request| request.uri.starts_with("/apis/karpenter.sh/"));
    assert_eq!(of_objects.collect::<Vec<_>>(), [] as [&Audited; 0]);
}

fn assert_json_is_as_documented(plan: &Value, releases: &Releases) {
    let expected = json!({
        "schemaVersion": 1, "outcome": "changes", "source": releases.to_string(), "blockers": [], "warnings": [],
        "deployment": {"namespace": "kube-system", "name": "karpenter", "container": "controller"},
        "controllerVersion": "1.9.0", "versionFrom": "imageTag", "targetVersion": "1.9.0",
    });
    assert_eq!(&merged(plan.clone(), expected), plan);
    assert_eq!(planned(plan, NODEOVERLAYS)["action"], "create");
    let pools = planned(plan, NODEPOOLS);
    assert_eq!([&pools["action"], &pools["objectsToMigrate"]], [&json!("update"), &json!(0)]);
    let changes: Vec<_> = items(&pools["changes"]).iter().map(|it| [&it["apiVersion"], &it["path"]]).collect();
    assert_eq!(changes, [["v1", "spec.replicas"]]);
}
