//! Which Deployment is followed, and which version it runs.

use support::*;

const IMAGE: &str = "public.ecr.aws/karpenter/controller";
const DIGEST: &str = "sha256:5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592";

#[test]
fn every_form_of_image_gives_the_right_release() {
    let (cluster, samples) = (Cluster::start(), Releases::samples());
    let releases = samples.only(&["1.6.0", "1.7.0"]);
    for version in ["0.34.13", "1.8.1", "1.14.1"] {
        releases.write(&format!("{version}/crds/all.yaml"), manifest_of(&samples, "1.9.0"));
    }
    let labelled = |image: String| samples.workload("1.7.0").with_image(&image);
    let detect = |workload: &Workload, args: &[&str]| {
        cluster.deploy(workload);
        let plan = cluster.plan_json(&releases, args);
        assert_eq!(plan["outcome"], "changes", "{plan}");
        assert_eq!(plan["targetVersion"], plan["controllerVersion"], "{plan}");
        plan
    };

    for (image, version, from) in [
        (format!("{IMAGE}:v0.34.13"), "0.34.13", "imageTag"),
        (format!("{IMAGE}:1.14.1@{DIGEST}"), "1.14.1", "imageTag"),
        (format!("{IMAGE}:1.8.1-fips"), "1.8.1", "imageTag"),
        ("mirror.example:5000/karpenter/controller:1.6.0".into(), "1.6.0", "imageTag"),
        (format!("mirror.example:5000/karpenter/controller@{DIGEST}"), "1.7.0", "label"),
        (format!("{IMAGE}@{DIGEST}"), "1.7.0", "label"),
        (format!("{IMAGE}:latest"), "1.7.0", "label"),
    ] {
        let plan = detect(&labelled(image.clone()), &[]);
        assert_eq!([&plan["controllerVersion"], &plan["versionFrom"]], [version, from], "for {image}");
        let disagreement = findings(&plan["warnings"], "VersionDisagreement");
        assert_eq!(disagreement.contains(version) && disagreement.contains("1.7.0"), version != "1.7.0", "{plan}");
    }

    let with_sidecar_first = |name: &str, image: &str| {
        let mut workload = samples.workload("1.6.0").with_version_label(None);
        let containers =
            [json!({"name": "proxy", "image": "example.com/proxy:1.14.1"}), json!({"name": name, "image": image})];
        workload.deployment["spec"]["template"]["spec"]["containers"] = json!(containers);
        workload
    };
    for name in ["controller", "renamed"] {
        let plan = detect(&with_sidecar_first(name, &format!("{IMAGE}:1.6.0")), &[]);
        assert_eq!([&plan["controllerVersion"], &plan["deployment"]["container"]], ["1.6.0", name]);
    }

    let unclear = with_sidecar_first("main", "example.com/autoscaler:1.6.0");
    cluster.deploy(&unclear);
    cluster.plan(&releases, &[]).exits(3).mentions(&["spec.deployment.container"]);
    let spec = json!({"deployment": {"namespace": "kube-system", "name": "karpenter", "container": "main"}});
    assert_eq!(detect(&unclear, &["-f", &cluster.spec_file(spec)])["controllerVersion"], "1.6.0");
}

#[test]
fn doubt_about_the_deployment_changes_nothing_and_passes_by_itself() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    cluster.install_crds(&releases, "1.6.0");
    let blocked = |reason: &str, phrases: &[&str]| {
        assert_mentions(&cluster.await_blocked(KARPENTER, reason), phrases);
        cluster.sync(&releases, &[]).exits(3).mentions(phrases);
    };
    let ours = |version: &str| releases.workload(version).in_namespace("karpenter");
    let look_alike = releases.workload("1.9.0").in_namespace("tenant");

    let mut operator = cluster.no_crd_changes(|| {
        let mut operator = cluster.operator(&releases).start();
        let waiting =
            cluster.await_status(KARPENTER, "waiting", |it| it.is("Reconciling", "True", "DeploymentNotFound"));
        assert_mentions(waiting.message("Ready"), &["app.kubernetes.io/name=karpenter", "spec.deployment"]);
        cluster.sync(&releases, &[]).exits(3).mentions(&["DeploymentNotFound"]);
        assert_eq!(cluster.await_event(KARPENTER, "DeploymentNotFound")["type"], "Warning");

        // An administrator has vouched for both, and both are there when the operator first looks.
        operator.terminate();
        cluster.deploy(&ours("1.7.0"));
        cluster.deploy(&look_alike);
        let operator = cluster.operator(&releases).start();
        blocked("DeploymentAmbiguous", &["karpenter/karpenter", "tenant/karpenter", "spec.deployment"]);
        operator
    });
    cluster.undeploy(&look_alike);
    cluster.await_release(&releases, "1.7.0");

    cluster.no_crd_changes(|| {
        cluster.deploy(&ours("1.8.0").with_image(&format!("{IMAGE}:latest")).with_version_label(None));
        blocked("VersionUnknown", &["latest", "spec.version"]);
    });

    // One that nobody has vouched for does not sway it, not even across a restart.
    cluster.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/delete-nodes-tenant");
    cluster.deploy_as_tenant(&look_alike);
    operator.kill();
    let _operator = cluster.operator(&releases).start();
    cluster.deploy(&ours("1.8.0"));
    assert_eq!(cluster.await_release(&releases, "1.8.0").0["deployment"]["namespace"], "karpenter");

    cluster.set_crdsync(KARPENTER, json!({"deployment": {"namespace": "tenant", "name": "karpenter"}}));
    cluster.await_release(&releases, "1.9.0");
}
