//! What an earlier release of the operator wrote opens whole.

use std::path::PathBuf;

use support::*;

use crate::vocabulary::*;

fn fixture(name: &str) -> PathBuf {
    repo("tests/deciding/written_by_0.1.0").join(name)
}

#[test]
fn its_crdsync_and_its_annotations_are_taken_over() {
    let (cluster, samples) = (Cluster::without_guards(), Releases::samples());
    let applied = read_yaml(fixture("annotations.yaml")).remove(0);
    for crd in samples.crds("1.8.0") {
        let record =
            json!({"metadata": {"annotations": {"karpenter-crd-operator.dev/applied": applied[name_of(&crd)]}}});
        cluster.apply(&owned_by_helm(merged(crd, record), "infra", "crds"), "helm");
    }
    cluster.create(&static_node_pool("static"));
    roll_out(&cluster, &samples.workload("1.7.0"));

    // Only the annotations can tell that the CRDs are those of 1.8.0, which this source lacks.
    let mirror = samples.only(&["1.7.0"]);
    assert_eq!(cluster.plan_json(&mirror, &[])["installedVersion"], "1.8.0");

    let mut earlier = read_yaml(fixture("crdsync.yaml")).remove(0);
    earlier["spec"]["source"]["url"] = mirror.to_string().into();
    cluster.create(&read_yaml(repo("crds/crdsync.yaml"))[0]);
    cluster.set_crdsync(KARPENTER, json!({}));
    cluster.set_crdsync(KARPENTER, earlier["spec"].clone());
    let status = format!("{}/status?fieldManager={OPERATOR}", path_of(&earlier));
    let apply = ("content-type", "application/apply-patch+yaml");
    let stored =
        cluster.request(reqwest::Method::PATCH, &format!("{status}&force=true"), apply, Some(&earlier)).unwrap();
    assert_eq!([&stored["spec"], &stored["status"]], [&earlier["spec"], &earlier["status"]]);

    // Its claim on the CRDs stands.
    cluster.sync(&mirror, &["-f", &cluster.spec_file(json!({}))]).exits(3).mentions(&["ClaimedByAnotherSync"]);

    let (_operator, status) = cluster.no_crd_changes(|| {
        let operator = cluster.operator(&mirror).start();
        (operator, await_state(&cluster, KARPENTER, NODEPOOLS, "RollingBack"))
    });
    assert_mentions(&status.blockers("ValueWouldBeLost"), &[r#"NodePool "static""#]);
    assert_brief(&status);
    let before = Status(earlier["status"].take());
    for field in ["crds", "crdVersion", "controllerVersion", "deployment"] {
        assert_eq!(status.0[field], before.0[field], "{field}");
    }
    assert_eq!(status.condition("Stalled")["lastTransitionTime"], before.condition("Stalled")["lastTransitionTime"]);

    cluster.delete(&path_of(&static_node_pool("static")));
    cluster.await_release(&samples, "1.7.0");
    assert_eq!(cluster.helm_owner(NODEPOOLS).as_deref(), Some("infra/crds"));
}

/// `helm upgrade --reuse-values` gives the new templates the old values and none of the new defaults.
#[test]
fn its_chart_values_render_what_the_defaults_do() {
    let folder = scratch();
    let chart = folder.path().join("chart");
    Outcome::of(isolated("cp", folder.path()).arg("-r").arg(repo("deploy/chart")).arg(&chart)).succeeds();
    std::fs::copy(fixture("values.yaml"), chart.join("values.yaml")).unwrap();

    for helm in [Helm::V3, Helm::V4] {
        let [earlier, current] = [chart.clone(), repo("deploy/chart")].map(|chart| {
            let mut command = isolated(helm.program(), folder.path());
            command.args(["template", OPERATOR, "-n", OPERATOR, "--kube-version=1.34.0"]).arg(chart);
            parse_yaml(&Outcome::of(&mut command).succeeds().stdout)
        });
        assert!(current.iter().any(|object| object["kind"] == "Deployment"));
        assert_eq!(earlier, current);
    }
}
