//! From 0.37 through 1.0 to the newest release, with nodes running and only the workload changed.

use support::*;

use crate::harness::*;

const MIGRATED_BY_KARPENTER: &str = "karpenter.sh/stored-version-migrated";

#[test]
fn nodes_launch_at_every_version_and_none_is_replaced() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::installed_long_ago(&cluster, &releases);
    karpenter.create_node_class("v1beta1");
    cluster.create_all(&node_pools());
    cluster.create_all(&releases.examples("0.37.0"));
    karpenter.assert_launches_a_node("lasting-at-0-37", "lasting");
    karpenter.assert_launches_a_node("weekly-at-0-37", "weekly");
    let _operator = cluster.operator(&releases).start();
    cluster.await_release(&releases, "0.37.0");
    let before = stored_objects(&cluster);

    // Both migrators start once the webhook answers, and either may be the first to finish a CRD.
    karpenter.roll_out("1.0.8");
    cluster.await_release(&releases, "1.0.8");
    karpenter.assert_launches_a_node("at-1-0", "lasting");
    eventually("Karpenter's migrator has been at every object", || {
        stored_objects(&cluster).iter().all(|object| object["metadata"]["annotations"][MIGRATED_BY_KARPENTER] == "true")
    });
    assert_stored_as_v1(&cluster, &before);

    for (version, pod) in [("1.8.2", "at-1-8"), ("1.14.1", "at-1-14")] {
        karpenter.roll_out(version);
        cluster.await_release(&releases, version);
        karpenter.assert_launches_a_node(pod, "weekly");
        assert_stored_as_v1(&cluster, &before);
    }
    karpenter.assert_no_node_was_disrupted();

    // A real change does show as drift, so the check above could have failed.
    let change = json!({"spec": {"template": {"metadata": {"labels": {"example.com/team": "another"}}}}});
    cluster.patch(&format!("{}/lasting", objects_path(NODEPOOLS, "v1")), &change);
    karpenter.await_log(MARKED_AS_DRIFTED);
}

#[test]
fn objects_that_are_stranded_under_a_later_release_come_back_whole() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::installed_long_ago(&cluster, &releases);
    karpenter.create_node_class("v1beta1");
    cluster.create_all(&node_pools());
    karpenter.assert_launches_a_node("at-0-37", "lasting");
    cluster.undeploy(&karpenter.workload("0.37.0"));
    eventually("Karpenter has stopped", || karpenter.running_versions().is_empty());
    let before = stored_objects(&cluster);

    // Someone jumps by hand, and trims status.storedVersions when the API server refuses the new CRDs.
    for version in ["1.0.8", "1.8.2"] {
        for crd in releases.crds(version) {
            cluster.apply(&crd, "tester");
            if CORE_CRDS.contains(&name_of(&crd)) {
                let trimmed = json!({"status": {"storedVersions": ["v1"]}});
                cluster.patch(&format!("{}/status", crd_path(name_of(&crd))), &trimmed);
            }
        }
    }
    karpenter.deploy("1.8.2");
    let _operator = cluster.operator(&releases).start();
    assert_mentions(&cluster.await_blocked(KARPENTER, "ObjectsStranded"), &["v1beta1", "1.0.14"]);

    karpenter.roll_out("1.0.8");
    cluster.await_status(KARPENTER, "the rescue is over", |status| status.condition("Ready")["status"] == "True");
    assert_stored_as_v1(&cluster, &before);

    karpenter.roll_out("1.8.2");
    cluster.await_release(&releases, "1.8.2");
    assert_stored_as_v1(&cluster, &before);
    karpenter.assert_launches_a_node("rescued", "lasting");
    karpenter.assert_no_node_was_disrupted();
}

/// Each has values that v1 keeps in another place.
fn node_pools() -> [Value; 2] {
    let lasting = json!({
        "disruption": {"expireAfter": "Never"}, "template": {"metadata": {"labels": {"example.com/team": "data"}}},
    });
    let weekly = json!({
        "disruption": {"expireAfter": "168h", "consolidationPolicy": "WhenEmpty", "consolidateAfter": "30m"},
        "limits": {"cpu": 1000}, "weight": 10,
    });
    [("lasting", lasting), ("weekly", weekly)]
        .map(|(name, spec)| merged(launching_node_pool("v1beta1", name), json!({"spec": spec})))
}

fn stored_objects(cluster: &Cluster) -> Vec<Value> {
    CORE_CRDS.iter().flat_map(|crd| cluster.stored(crd)).collect()
}

/// etcd holds nothing but v1, and each object of `before` has every value that conversion gives it.
#[track_caller]
fn assert_stored_as_v1(cluster: &Cluster, before: &[Value]) {
    for crd in CORE_CRDS {
        assert_eq!(cluster.stored_versions(crd), ["v1"], "{crd}");
        assert_eq!(cluster.count_stored_as(crd, "v1"), cluster.stored(crd).len(), "{crd}");
    }
    let stored = stored_objects(cluster);
    for old in before {
        let now = stored.iter().find(|object| object["metadata"]["uid"] == old["metadata"]["uid"]);
        let now = now.unwrap_or_else(|| panic!("{} is gone", path_of(old)));
        let pool = stored.iter().find(|object| object["kind"] == "NodePool" && name_of(object) == node_pool_of(old));
        let expected = convert_in_pool(old.clone(), text(&now["apiVersion"]), pool);
        let metadata = &expected["metadata"];
        let expected = json!({
            "metadata": {"labels": metadata["labels"], "finalizers": metadata["finalizers"]},
            "spec": expected["spec"], "status": {"providerID": old["status"]["providerID"]},
        });
        assert_contains(now, &expected, &path_of(old));
    }
}

/// Defaults and Karpenter itself may add to an object, so further fields are no difference.
#[track_caller]
fn assert_contains(actual: &Value, expected: &Value, path: &str) {
    match expected {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_contains(&actual[name], value, &format!("{path}.{name}"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}
