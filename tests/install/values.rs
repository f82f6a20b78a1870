//! What the chart's values render to.

use support::*;

use crate::operator_chart::*;

const DATADOG_CHECK: &str = r#"{
  "openmetrics": {
    "instances": [{"openmetrics_endpoint": "http://%%host%%:8080/metrics", "metrics": ["{{ not a template }}.*"]}]
  }
}
"#;

/// Every optional object, and a value for every setting that reaches the Pod.
pub fn everything() -> Value {
    let on = json!({"enabled": true});
    json!({
        "image": {"repository": "mirror.test:5000/operator", "tag": "edge", "digest": format!("sha256:{}", "a".repeat(64))},
        "imagePullSecrets": [{"name": "images"}],
        "source": {"url": "oci://mirror.test/karpenter", "pullSecret": "charts", "ca": {"secret": "roots", "key": "all.pem"}},
        "proxy": {"httpsProxy": "http://proxy.test:3128", "noProxy": ".svc,10.0.0.0/8"},
        "defaultCRDSync": false, "replicas": 2, "port": 9090, "log": {"format": "json"},
        "rbac": {"extraGroups": ["elbv2.k8s.aws"]},
        "priorityClassName": "system-cluster-critical", "nodeSelector": {"pool": "system"},
        "resources": {"limits": {"memory": "256Mi"}},
        "extraArgs": ["--settle-seconds=9"], "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "extraVolumes": [{"name": "more", "emptyDir": {}}], "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
        "additionalLabels": {"team": "platform", "app.kubernetes.io/name": "karpenter"},
        "additionalAnnotations": {"example.com/all": "true"},
        "podAnnotations": {"ad.datadoghq.com/operator.checks": DATADOG_CHECK},
        "service": {"annotations": {"ad.datadoghq.com/endpoints.checks": DATADOG_CHECK}},
        "networkPolicy": {"enabled": true, "from": [{"namespaceSelector": {"matchLabels": {"team": "metrics"}}}]},
        "podDisruptionBudget": on, "serviceMonitor": on, "prometheusRule": on, "dashboard": on,
    })
}

fn pod_spec(objects: &[Value]) -> &Value {
    &first_of(objects, "Deployment")["spec"]["template"]["spec"]
}

#[test]
fn scrape_annotations_land_on_one_object_and_unchanged() {
    let objects = render(&everything());
    let pod = &first_of(&objects, "Deployment")["spec"]["template"];
    let carriers = |key: &str| -> Vec<&Value> {
        objects.iter().chain([pod]).filter(|object| !object["metadata"]["annotations"][key].is_null()).collect()
    };
    for (key, carrier) in [
        ("ad.datadoghq.com/operator.checks", pod),
        ("ad.datadoghq.com/endpoints.checks", first_of(&objects, "Service")),
    ] {
        assert_eq!(carriers(key), [carrier]);
        assert_eq!(carrier["metadata"]["annotations"][key], DATADOG_CHECK);
    }
    assert_eq!(carriers("example.com/all"), objects.iter().collect::<Vec<_>>());
    for object in objects.iter().chain([pod]) {
        assert_eq!(object["metadata"]["labels"]["team"], "platform");
        assert_eq!(object["metadata"]["labels"]["app.kubernetes.io/name"], OPERATOR, "it would pass for Karpenter");
    }
}

#[test]
fn settings_reach_the_pod() {
    let objects = render(&everything());
    let pod = pod_spec(&objects);
    let container = &pod["containers"][0];
    assert_eq!(container["image"], format!("mirror.test:5000/operator:edge@sha256:{}", "a".repeat(64)));
    let args = json!([
        "run",
        "--listen=:9090",
        "--lease-seconds=15",
        "--log-format=json",
        "--log-level=info",
        "--source=oci://mirror.test/karpenter",
        "--ca-file=/source-ca/all.pem",
        "--registry-config=/source-auth/.dockerconfigjson",
        "--no-default-crdsync",
        "--settle-seconds=9",
    ]);
    assert_eq!(container["args"], args);
    let each = |list: &Value, field: &str| items(list).iter().map(|entry| entry[field].clone()).collect::<Value>();
    assert_eq!(each(&container["env"], "name"), json!(["POD_NAME", "HTTPS_PROXY", "NO_PROXY", "TZ"]));
    assert_eq!(each(&container["volumeMounts"], "mountPath"), json!(["/source-auth", "/source-ca", "/more"]));
    assert_eq!(each(&pod["volumes"], "name"), each(&container["volumeMounts"], "name"));
    assert_eq!(container["resources"]["limits"]["memory"], "256Mi");
    assert_eq!(pod["imagePullSecrets"][0]["name"], "images");
    assert_eq!(pod["priorityClassName"], "system-cluster-critical");
    assert_eq!(pod["nodeSelector"]["pool"], "system");
    assert_eq!(first_of(&objects, "NetworkPolicy")["spec"]["ingress"][0]["ports"][0]["port"], 9090);
    assert_eq!(first_of(&objects, "PrometheusRule")["spec"], read_yaml(repo("deploy/chart/files/alerts.yaml"))[0]);

    let claim = json!({"persistentVolumeClaim": {"claimName": "charts"}});
    let objects = render(&json!({"source": {"volume": claim}}));
    assert_eq!(pod_spec(&objects)["volumes"], json!([merged(claim, json!({"name": "releases"}))]));
    assert!(items(&pod_spec(&objects)["containers"][0]["args"]).contains(&json!("--source=/releases")));
}

#[test]
fn every_render_is_the_same_and_has_no_hook() {
    let [three, four] = [Helm::V3, Helm::V4].map(|helm| template(helm, &everything(), &[]).succeeds().stdout);
    assert_eq!(parse_yaml(&three), parse_yaml(&four));
    assert!(!three.contains("helm.sh/hook"));
}

#[test]
fn guards_follow_the_cluster_and_the_values() {
    let guards = |values: Value, flags: &[&str]| -> Vec<String> {
        let objects = parse_yaml(&template(Helm::V3, &values, flags).succeeds().stdout);
        let policies = objects.iter().filter(|object| object["kind"] == "ValidatingAdmissionPolicy");
        policies.map(|policy| name_of(policy).replace("karpenter-crd-operator-", "")).collect()
    };
    let all = ["crd-deletion-v1", "crd-deletion-v1beta1", "upgrade"];
    assert_eq!(guards(json!({}), &["--kube-version=1.30.4-eks-a737599"]), all);
    assert_eq!(guards(json!({}), &["-a", "karpenter.sh/v1,karpenter.sh/v1beta1"]), all);
    assert_eq!(guards(json!({}), &["-a", "karpenter.sh/v1"]), ["crd-deletion-v1", "upgrade"]);
    assert_eq!(guards(json!({"guards": {"crdDeletion": false}}), &[]), ["upgrade"]);
    assert_eq!(guards(json!({"guards": {"upgrade": false}}), &[]), all[..2]);
    assert_eq!(guards(json!({}), &["--kube-version=1.29.9"]), all[..0]);
}

#[test]
fn wrong_values_are_refused_by_name() {
    for (values, named) in [
        (json!({"podAnotations": {}}), "podAnotations"),
        (json!({"service": {"annotations": {"prometheus.io/scrape": true}}}), "scrape"),
        (json!({"image": {"digest": "latest"}}), "digest"),
        (json!({"rbac": {"extraGroups": ["*"]}}), "extraGroups"),
        (json!({"source": {"url": "/charts", "configMap": "charts"}}), "at most one of source.url"),
        (json!({"source": {"ca": {"secret": "a", "configMap": "b"}}}), "at most one of source.ca"),
        (json!({"serviceMonitor": {"enabled": true}, "service": {"enabled": false}}), "needs service.enabled"),
    ] {
        template(Helm::V3, &values, &[]).exits(1).mentions(&[named]);
    }
}

#[test]
fn the_values_for_cloud_logins_reach_the_service_account_and_the_pod() {
    let page = std::fs::read_to_string(repo("docs/install.md")).unwrap();
    let page = page.split_once("\n## Cloud logins").unwrap().1;
    let examples: Vec<_> = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert_eq!(examples.len(), 2);
    for values in examples.into_iter().flat_map(parse_yaml) {
        let objects = render(&values);
        let account = first_of(&objects, "ServiceAccount");
        assert_eq!(account["metadata"]["annotations"], values["serviceAccount"]["annotations"]);
        let labels = &first_of(&objects, "Deployment")["spec"]["template"]["metadata"]["labels"];
        assert_eq!(labels["azure.workload.identity/use"], values["podLabels"]["azure.workload.identity/use"]);
    }
}
