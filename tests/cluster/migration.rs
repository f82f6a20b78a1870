//! From 0.37 through 1.0 to 1.14, with etcd as the witness.

use std::collections::{BTreeSet, HashMap};

use support::*;

use crate::admission::Admission;

/// Applies server-side, as Flux does.
const GITOPS: &str = "kustomize-controller";

/// The objects of a 0.37 cluster, as etcd held them before the journey.
pub struct Fleet(Vec<Value>);

impl Fleet {
    /// Upstream's examples, a NodePool that would suffer from a missed conversion, and NodeClaims.
    pub fn create(cluster: &Cluster, releases: &Releases, claims: usize) -> Self {
        cluster.create_all(&releases.examples("0.37.0"));
        cluster.apply(&lasting_node_pool(), GITOPS);
        cluster.create_node_claims("v1beta1", claims);
        let status = json!({"status": {"providerID": "aws:///zone-a/i-0123", "nodeName": "node-0"}});
        cluster.patch(&format!("{}/{}/status", objects_path(NODECLAIMS, "v1beta1"), claim_name(0)), &status);
        Self(CORE_CRDS.iter().flat_map(|crd| cluster.stored(crd)).collect())
    }

    /// Whoever owned a field of an object before still owns some.
    #[track_caller]
    pub fn assert_owners_kept(&self, cluster: &Cluster) {
        let managers = |object: &Value| -> BTreeSet<String> {
            items(&object["metadata"]["managedFields"]).iter().map(|entry| text(&entry["manager"]).into()).collect()
        };
        for (before, now) in self.then_and_now(cluster) {
            assert_eq!(managers(&now), managers(before), "{}", path_of(before));
        }
    }

    fn then_and_now(&self, cluster: &Cluster) -> Vec<(&Value, Value)> {
        let uid = |object: &Value| object["metadata"]["uid"].to_string();
        let stored = CORE_CRDS.iter().flat_map(|crd| cluster.stored(crd));
        let mut by_uid: HashMap<_, _> = stored.map(|object| (uid(&object), object)).collect();
        let now = |before| (before, by_uid.remove(&uid(before)).unwrap_or_else(|| panic!("{before} is gone")));
        self.0.iter().map(now).collect()
    }

    /// Every object is still there, stored in that version, with all that conversion gives it.
    #[track_caller]
    pub fn assert_stored_as(&self, cluster: &Cluster, version: &str) {
        for (before, now) in self.then_and_now(cluster) {
            let group = text(&before["apiVersion"]).split('/').next().unwrap();
            // An object that is back in v1beta1 has been through v1, which respells its quantities.
            let as_v1 = convert(before.clone(), &format!("{group}/v1"));
            let mut expected = convert(as_v1, &format!("{group}/{version}"));
            take(&mut expected, "/metadata/managedFields");
            take(&mut expected, "/metadata/generation");
            // The newer schema's defaults may add to an object, so merging in what is expected must change nothing.
            assert_eq!(merged(now.clone(), expected.clone()), now, "{} lost a value", path_of(before));
            assert_eq!(now["metadata"]["annotations"], expected["metadata"]["annotations"]);
        }
        for crd in CORE_CRDS {
            assert_eq!(cluster.stored_versions(crd), [version], "{crd}");
            assert_eq!(cluster.count_stored_as(crd, version), cluster.stored(crd).len(), "{crd}");
        }
    }
}

/// The old field manager still owns its fields, and can apply in the new version.
#[track_caller]
pub fn assert_gitops_still_works(cluster: &Cluster) {
    let pool = cluster.get(&format!("{}/lasting", objects_path(NODEPOOLS, "v1")));
    assert_eq!(pool["spec"]["template"]["spec"]["expireAfter"], "Never");
    let entries = items(&pool["metadata"]["managedFields"]);
    assert!(entries.iter().any(|entry| entry["manager"] == GITOPS && entry["operation"] == "Apply"), "{entries:?}");
    assert_eq!(cluster.try_apply(&applied_as_v1(), GITOPS).unwrap()["spec"]["weight"], 10);
}

fn applied_as_v1() -> Value {
    merged(convert(lasting_node_pool(), "karpenter.sh/v1"), json!({"spec": {"weight": 10}}))
}

#[test]
fn a_thousand_node_claims_cross_from_0_37_to_1_14_unattended() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    cluster.install_crds(&releases, "0.37.0");
    cluster.deploy(&releases.workload("0.37.0"));
    let fleet = Fleet::create(&cluster, &releases, 1_000);
    let audit = cluster.audit(OPERATOR_USER);
    let _operator = cluster.operator(&releases).settle_seconds(None).start();
    cluster.await_release(&releases, "0.37.0");

    let webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    let migrating = cluster.await_status(KARPENTER, "progress", |it| it.0["migration"]["total"] == 1_000);
    assert!(migrating.is("Ready", "False", "Migrating"), "{migrating:?}");
    assert_eq!(migrating.0["migration"]["crd"], NODECLAIMS);
    assert_eq!(cluster.await_release(&releases, "1.0.14").0["migration"], Value::Null);
    fleet.assert_stored_as(&cluster, "v1");
    cluster.await_event(KARPENTER, "ObjectsMigrated");

    drop(webhook);
    cluster.upgrade_to(&releases, "1.14.1");
    fleet.assert_stored_as(&cluster, "v1");
    fleet.assert_owners_kept(&cluster);
    assert_gitops_still_works(&cluster);

    let unpaged = |it: &Audited| it.verb == "list" && it.resource == "nodeclaims" && !it.uri.contains("limit=");
    assert_eq!(audit.matching(unpaged), []);
    assert_eq!(audit.matching(|request| request.code == 403), [], "the shipped RBAC lacks a rule");
}

#[test]
fn sync_ahead_of_the_controller_leaves_no_window() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    cluster.install_crds(&releases, "0.37.0");
    let fleet = Fleet::create(&cluster, &releases, 10);
    let mut webhook = cluster.deploy_with_webhook(&releases.workload_with_webhook("0.37.8", true));
    cluster.sync(&releases, &[]).succeeds();

    let plan = cluster.plan_json(&releases, &["--to", "1.0.14"]);
    assert_eq!(planned(&plan, NODECLAIMS)["objectsToMigrate"], 10, "{plan}");
    sync_stops_short_of_trimming(&cluster, &releases, &mut webhook);
    for version in ["1.0.14", "1.14.1"] {
        cluster.sync(&releases, &["--to", version]).succeeds();
        cluster.assert_crds(&releases, version);
        fleet.assert_stored_as(&cluster, "v1");
        cluster.deploy(&releases.workload(version));
        assert_eq!(cluster.plan_json(&releases, &[])["outcome"], "unchanged");
    }
    assert_gitops_still_works(&cluster);
    assert!(!cluster.exists(CRDSYNCS), "sync installed something of its own");
}

fn sync_stops_short_of_trimming(cluster: &Cluster, releases: &Releases, webhook: &mut Webhook) {
    let denial = Admission::denying(cluster, &[3], "frozen by policy");
    cluster.sync(releases, &["--to", "1.0.14"]).exits(3).mentions(&[r#"NodeClaim "claim-00003""#, "frozen by policy"]);
    assert_eq!(cluster.count_stored_as(NODECLAIMS, "v1beta1"), 1);
    assert_eq!(cluster.stored_versions(NODECLAIMS), ["v1beta1", "v1"]);

    webhook.stop();
    cluster.restart_api_server();
    drop(denial);
    cluster.sync(releases, &["--to", "1.0.14", "--wait-seconds", "1"]).exits(1).mentions(&["webhook"]);
    assert_eq!(cluster.stored_versions(NODECLAIMS), ["v1beta1", "v1"]);
    webhook.resume();
}

#[test]
fn field_owners_are_mended_on_a_cluster_that_crossed_long_ago() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let replace_crd = |version| {
        let spec = releases.crd(version, NODEPOOLS)["spec"].take();
        cluster.patch(&crd_path(NODEPOOLS), &json!([{"op": "replace", "path": "/spec", "value": spec}]));
    };

    // What following upstream's guide by hand leaves behind.
    cluster.create(&releases.crd("0.37.0", NODEPOOLS));
    cluster.apply(&lasting_node_pool(), GITOPS);
    let webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    replace_crd("1.0.14");
    eventually("the NodePool is stored as v1", || {
        let _ = cluster.try_patch(&path_of(&applied_as_v1()), &json!({}));
        cluster.count_stored_as(NODEPOOLS, "v1") == 1
    });
    cluster.patch(&format!("{}/status", crd_path(NODEPOOLS)), &json!({"status": {"storedVersions": ["v1"]}}));
    drop(webhook);
    replace_crd("1.6.0");
    eventually("v1beta1 is gone", || !cluster.exists(&objects_path(NODEPOOLS, "v1beta1")));
    // Until the server has switched over, the apply fails on the webhook instead.
    eventually("the apply fails on the old entry", || {
        cluster.try_apply(&applied_as_v1(), GITOPS).unwrap_err().message.contains("invalid group/version")
    });

    let plan = cluster.plan_json(&releases, &["--to", "1.6.0"]);
    assert_eq!(planned(&plan, NODEPOOLS)["objectsToMend"], 1, "{plan}");
    let _operator = cluster.settled_at(&releases, "1.6.0");
    cluster.await_event(KARPENTER, "OwnersMended");
    assert_gitops_still_works(&cluster);
}
