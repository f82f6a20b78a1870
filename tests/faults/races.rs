//! The cluster changes while the operator is deciding.

use support::*;

fn is_dry_run(request: &Request) -> bool {
    request.target.contains("dryRun=")
}

#[test]
fn what_changes_between_plan_and_write_is_planned_again() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let proxy = Proxy::start(&cluster);
    let sync = |args: &[&str]| cluster.cli("sync", &releases).args(args).via(&proxy.url).output();
    let meanwhile = |matches: fn(&Request) -> bool, change: Box<dyn FnOnce(&Api) + Send>| {
        let api = Api::clone(&cluster);
        proxy.once(matches, move || {
            change(&api);
            Fate::Pass
        });
    };

    // Someone else creates a newer CRD just before we would create ours.
    cluster.deploy(&releases.workload("1.7.0"));
    let newer = releases.crd("1.8.0", NODEPOOLS);
    let created = newer.clone();
    meanwhile(is_crd_apply, Box::new(move |api| drop(api.create(&created))));
    sync(&[]).succeeds().mentions(&["1.8.0", "ahead"]);
    assert_eq!(cluster.has_crd(&newer), Ok(()));

    // The Deployment goes back while 1.9.0 is being dry-run.
    cluster.deploy(&releases.workload("1.9.0"));
    let back = releases.workload("1.8.0");
    meanwhile(is_dry_run, Box::new(move |api| api.deploy(&back)));
    sync(&[]).succeeds();
    cluster.assert_crds(&releases, "1.8.0");

    // A downgrade was found lossless, and then an object gains the field and the CRD is touched.
    meanwhile(
        is_dry_run,
        Box::new(|api| {
            api.create(&static_node_pool("static"));
            api.patch(&crd_path(NODEPOOLS), &json!({"metadata": {"labels": {"touched": "yes"}}}));
        }),
    );
    sync(&["--to", "1.7.0", "--allow-downgrade"]).exits(3).mentions(&["NodePool \"static\"", "spec.replicas"]);
    cluster.assert_crds(&releases, "1.8.0");

    // The same without a touch of the CRD, so that only a look at the objects can tell.
    cluster.delete(&path_of(&static_node_pool("static")));
    meanwhile(is_dry_run, Box::new(|api| drop(api.create(&static_node_pool("late")))));
    sync(&["--to", "1.7.0", "--allow-downgrade"]).exits(3).mentions(&["NodePool \"late\""]);
    cluster.assert_crds(&releases, "1.8.0");
}

#[test]
fn the_last_of_many_quick_flips_wins_and_no_check_is_skipped() {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    let _operator = cluster.settled_at(&releases, "1.8.0");
    cluster.set_crdsync(KARPENTER, json!({"downgrade": "WhenLossless"}));
    cluster.create(&static_node_pool("static"));
    let mut random = crate::seeded();
    let mut flip_then = |last: &str| {
        let versions: Vec<_> = (0..25).map(|_| random.choice(["1.6.0", "1.7.0", "1.8.0", "1.9.0"]).unwrap()).collect();
        for version in versions.into_iter().chain([last]) {
            cluster.deploy(&releases.workload(version));
            cluster.finish_rollout(&releases.workload(version));
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..60)));
        }
    };
    let settled = |version: &str| {
        cluster.await_status(KARPENTER, version, |status| status.0["controllerVersion"] == version);
        cluster.await_crds(&releases, version);
        cluster.await_in_sync(KARPENTER, version);
    };
    for last in ["1.9.0", "1.8.0"] {
        flip_then(last);
        settled(last);
    }
    flip_then("1.7.0");
    assert_mentions(&cluster.await_blocked(KARPENTER, "ValueWouldBeLost"), &["spec.replicas"]);
    let touched = cluster.patch(&path_of(&static_node_pool("static")), &json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(touched["spec"]["replicas"], 5);
}

#[test]
fn no_object_is_rewritten_before_every_api_server_can_have_switched() {
    const SETTLE: u32 = 4;
    let cluster = Cluster::start();
    let releases =
        widget_releases(&[widget_crd_with(&["v1alpha1"], &["a"]), widget_crd_with(&["v1alpha1", "v1"], &["a"])]);
    cluster.for_widgets("sync", &releases, "1.0.0").output().succeeds();
    cluster.create(&widget("v1alpha1", "first", json!({"a": "x"})));
    let (proxy, (note, requests)) = (Proxy::start(&cluster), std::sync::mpsc::channel());
    proxy.set(move |request| {
        if request.method == "PATCH" || is_crd_write(request) {
            note.send((request.target.contains("/widgets/first"), std::time::Instant::now())).unwrap();
        }
        Fate::Pass
    });
    let sync = || cluster.for_widgets("sync", &releases, "2.0.0").settle_seconds(Some(SETTLE)).via(&proxy.url);

    // The process that switched the storage dies, so the next has only the cluster to tell it when that was.
    let mut first = sync().spawn();
    eventually("the storage version is switched", || cluster.stored_versions(WIDGETS).len() == 2);
    first.kill();
    sync().output().succeeds();

    let requests: Vec<_> = requests.try_iter().collect();
    let rewrite = requests.iter().position(|(is_object, _)| *is_object).unwrap();
    assert!(requests[rewrite].1 - requests[rewrite - 1].1 >= seconds(SETTLE.into()));
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 1);
}
