//! Karpenter on other clouds.

use support::*;

const AKSNODECLASSES: &str = "aksnodeclasses.karpenter.azure.com";

#[test]
fn one_operator_follows_azure_and_migrates_its_node_classes() {
    let Some(releases) = Releases::azure() else { return };
    let cluster = Cluster::without_guards();
    let webhook = cluster.deploy_with_webhook(&releases.workload("0.7.5"));
    let _operator = cluster.settled_at(&releases, "0.7.5");
    let spec = json!({"imageFamily": "AzureLinux", "osDiskSizeGB": 200, "tags": {"team": "core"}});
    cluster.create(&json!({"apiVersion": "karpenter.azure.com/v1alpha2", "kind": "AKSNodeClass", "metadata": {"name": "default"}, "spec": spec}));
    assert_eq!(cluster.count_stored_as(AKSNODECLASSES, "v1alpha2"), 1);

    drop(webhook);
    for version in ["1.4.0", "1.5.5", "1.6.8", "1.7.2", "1.10.2", "1.12.2", "1.13.1", "1.14.2"] {
        cluster.upgrade_to(&releases, version);
        assert_eq!(cluster.stored_versions(AKSNODECLASSES), ["v1beta1"]);
    }
    let [class] = &cluster.stored(AKSNODECLASSES)[..] else { panic!("the AKSNodeClass is gone") };
    assert_eq!(class["apiVersion"], "karpenter.azure.com/v1beta1");
    assert_eq!(merged(class["spec"].clone(), spec), class["spec"]);
}

#[test]
fn one_providers_crds_never_reach_anothers_cluster() {
    let (Some(aws), Some(azure)) = (Releases::aws(), Releases::azure()) else { return };
    let cluster = Cluster::start();
    for (own, foreign) in [(&aws, &azure), (&azure, &aws)] {
        let refused = || {
            cluster.no_crd_changes(|| {
                cluster.sync(foreign, &[]).exits(3).mentions(&["karpenter.k8s.aws", "karpenter.azure.com"])
            })
        };
        // First only the image tells the provider, and then only the NodeClass CRD.
        cluster.deploy(&own.workload("1.4.0"));
        refused();
        cluster.sync(own, &[]).succeeds();
        cluster.deploy(&own.workload("1.5.0").with_image("mirror.example/autoscaler:1.5.0"));
        refused();
        cluster.undeploy(&own.workload("1.5.0"));
        cluster.remove_crds();
    }
    any_other_provider_works_given_its_source(&cluster);
}

fn any_other_provider_works_given_its_source(cluster: &Cluster) {
    let (samples, releases) = (Releases::samples(), Releases::empty());
    let crds = manifest_of(&samples, "1.9.0").replace("karpenter.k8s.aws", "karpenter.example.com");
    releases
        .write("0.2.0/crds/all.yaml", crds.replace("EC2NodeClass", "MetalNodeClass").replace("ec2node", "metalnode"));
    cluster.deploy(&samples.workload("1.9.0").with_image("example.com/karpenter-metal:0.2.0").with_version_label(None));

    let sync = |args: &[&str]| cluster.cli_without_source("sync").args(args).output();
    sync(&[]).exits(3).mentions(&["ProviderUnknown", "spec.source.url"]);
    sync(&["-f", &cluster.spec_file(json!({"source": {"url": releases.to_string()}}))]).succeeds();
    cluster.assert_crds(&releases, "0.2.0");
    assert!(cluster.exists(&crd_path("metalnodeclasses.karpenter.example.com")));
}
