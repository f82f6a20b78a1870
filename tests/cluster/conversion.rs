//! The conversion webhook of 1.0.x and of the 0.3x backports.

use support::*;

/// Nothing about this installation matches the address that upstream's files hard-code.
fn relocated(workload: Workload) -> Workload {
    workload.named("autoscaler").in_namespace("infra").with_webhook_port(9443)
}

fn client_config(cluster: &Cluster, crd: &str) -> Value {
    cluster.crd(crd)["spec"]["conversion"]["webhook"]["clientConfig"].take()
}

#[track_caller]
fn assert_converts_through(cluster: &Cluster, service: &str, webhook: &Webhook) {
    for crd in CORE_CRDS {
        let path = format!("/conversion/{}", crd.split_once('.').unwrap().1);
        let service = json!({"name": service, "namespace": "infra", "port": 9443, "path": path});
        let wanted = json!({"service": service, "caBundle": webhook.ca_bundle()});
        eventually("the CRD names the webhook", || match client_config(cluster, crd) {
            config if config == wanted => Ok(()),
            config => Err(config),
        });
    }
    let [old, new] =
        ["v1beta1", "v1"].map(|version| cluster.get(&format!("{}/lasting", objects_path(NODEPOOLS, version))));
    assert_eq!(old["spec"]["disruption"]["expireAfter"], "Never");
    assert_eq!(new["spec"]["template"]["spec"]["expireAfter"], "Never");
}

#[test]
fn conversion_works_under_any_name_and_keeps_its_ca() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let workload = |version| relocated(releases.workload(version));
    let mut webhook = cluster.deploy_with_webhook(&workload("0.34.13"));
    let _operator = cluster.operator(&releases).start();
    cluster.await_release(&releases, "0.34.13");
    cluster.create(&lasting_node_pool());
    assert_converts_through(&cluster, "autoscaler", &webhook);

    // From here on, only the operator can keep the CA in place.
    webhook.stop_injecting();
    for version in ["0.37.8", "1.0.0", "1.0.14"] {
        let schema = cluster.crd(EC2NODECLASSES)["spec"]["versions"].take();
        cluster.deploy(&workload(version));
        cluster.await_release(&releases, version);
        assert_ne!(cluster.crd(EC2NODECLASSES)["spec"]["versions"], schema, "{version} had nothing to write");
        assert_converts_through(&cluster, "autoscaler", &webhook);
    }

    let mut moved = workload("1.0.14");
    cluster.no_crd_changes(|| {
        cluster.delete(&path_of(&moved.service));
        assert_mentions(&cluster.await_blocked(KARPENTER, "WebhookServiceMissing"), &["Service", "infra"]);
    });
    drop(webhook);
    moved.service["metadata"]["name"] = "renamed".into();
    let webhook = cluster.deploy_with_webhook(&moved);
    assert_converts_through(&cluster, "renamed", &webhook);
    cluster.await_in_sync(KARPENTER, "1.0.14");

    // 1.1 has no webhook server, and the API server refuses a strategy of None beside an injected CA.
    drop(webhook);
    cluster.deploy(&releases.workload("1.1.0").named("autoscaler").in_namespace("infra"));
    cluster.await_release(&releases, "1.1.0");
    assert_no_webhook(&cluster);
}

#[test]
fn with_the_webhook_off_the_crds_name_none() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "0.37.1");
    assert_no_webhook(&cluster);
    assert_mentions(&cluster.await_warning(KARPENTER, "ConversionDisabled"), &["v1beta1"]);

    let webhook = cluster.deploy_with_webhook(&releases.workload_with_webhook("0.37.8", true));
    assert_eq!(cluster.await_release(&releases, "0.37.8").warnings("ConversionDisabled"), "");
    eventually("the CA is injected", || client_config(&cluster, NODEPOOLS)["caBundle"] == webhook.ca_bundle());

    // With no objects there is nothing to convert, so even the storage version may change.
    drop(webhook);
    cluster.deploy(&releases.workload_with_webhook("1.0.14", false));
    cluster.await_release(&releases, "1.0.14");
    assert_no_webhook(&cluster);
    assert_eq!(cluster.stored_versions(NODEPOOLS), ["v1"]);
}

#[track_caller]
fn assert_no_webhook(cluster: &Cluster) {
    for crd in CORE_CRDS {
        assert_eq!(cluster.crd(crd)["spec"]["conversion"], json!({"strategy": "None"}), "{crd}");
    }
}
