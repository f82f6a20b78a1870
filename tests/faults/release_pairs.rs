//! From any real release to any other: nothing unmigrated is trimmed, and a plan after its own execution is empty.

use support::*;

/// Returns whether the move was carried out.
fn try_pair(cluster: &Cluster, releases: &Releases, from: &str, to: &str) -> bool {
    let deploy = |version: &str| {
        let workload = releases.workload(version);
        cluster.deploy(&workload);
        cluster.finish_rollout(&workload);
        let converts = releases.crds(version).iter().any(|crd| crd["spec"]["conversion"].is_object());
        (converts && workload.webhook_port().is_some()).then(|| Webhook::start(cluster, &workload))
    };
    let webhook = deploy(from);
    cluster.sync(releases, &[]).succeeds();
    let has_pools = releases.crds(from).iter().any(|crd| name_of(crd) == NODEPOOLS);
    if has_pools {
        let storage = cluster.crd(NODEPOOLS)["status"]["storedVersions"][0].take();
        cluster.create(&node_pool(text(&storage), "pool"));
    }
    drop(webhook);

    let _webhook = deploy(to);
    let (before, args) = (cluster.crd_revisions(), ["--allow-downgrade"]);
    let planned = cluster.plan_json(releases, &args);
    let outcome = cluster.sync(releases, &args);
    if has_pools {
        let [stored] = cluster.stored(NODEPOOLS).try_into().unwrap();
        let version = json!(text(&stored["apiVersion"]).rsplit('/').next());
        assert!(items(&cluster.crd(NODEPOOLS)["status"]["storedVersions"]).contains(&version), "{version} was trimmed");
    }
    let done = planned["outcome"] != "blocked";
    outcome.exits(if done { 0 } else { 3 });
    if done {
        cluster.assert_crds(releases, to);
        let after = cluster.plan_json(releases, &args);
        assert_eq!(after["outcome"], "unchanged", "{after}");
    } else {
        assert_eq!(cluster.crd_revisions(), before);
    }
    cluster.remove_crds();
    done
}

#[test]
fn any_two_real_releases_are_crossed_whole_or_not_at_all() {
    let Some(releases) = Releases::aws() else { return };
    let (cluster, versions, mut random) = (Cluster::start(), releases.versions(), crate::seeded());
    let mut pick = || random.choice(&versions).unwrap().as_str();
    // Chance seldom picks a pair that migrates, or one that must be refused.
    let chosen = [("0.36.2", "1.0.5"), ("1.0.3", "1.2.0"), ("0.35.0", "1.3.0")];
    let pairs = chosen.into_iter().chain((0..crate::setting("RELEASE_PAIRS", 5)).map(|_| (pick(), pick())));
    let done: Vec<bool> =
        pairs.inspect(|pair| println!("{pair:?}")).map(|(from, to)| try_pair(&cluster, &releases, from, to)).collect();
    assert_eq!(done[..3], [true, true, false]);
}
