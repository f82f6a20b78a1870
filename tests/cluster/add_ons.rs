//! Add-ons other than Karpenter, beside it.

use std::sync::{Mutex, mpsc};

use support::*;

#[test]
fn the_load_balancer_controller_is_followed_beside_karpenter() {
    const BINDINGS: &str = "targetgroupbindings.elbv2.k8s.aws";
    let Some(releases) = Releases::real("aws-load-balancer-controller") else { return };
    let (cluster, samples) = (Cluster::start(), Releases::samples());
    let _operator = cluster.settled_at(&samples, "1.6.0");

    // By its image's tag, with a folder of those releases.
    let (name, groups) = ("aws-load-balancer-controller", ["elbv2.k8s.aws", "aga.k8s.aws", "gateway.k8s.aws"]);
    let deployment = json!({"namespace": "kube-system", "name": name});
    cluster.let_operator_manage(&groups);
    cluster.deploy(&releases.workload("2.4.7"));
    cluster.set_crdsync(
        name,
        json!({"deployment": deployment, "source": {"url": releases.to_string()}, "groups": groups}),
    );
    cluster.await_in_sync(name, "2.4.7");

    for namespace in ["shop", "blog", "api"] {
        cluster.ensure_namespace(namespace);
        cluster.create(&json!({
            "apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding",
            "metadata": {"name": "web", "namespace": namespace, "finalizers": ["elbv2.k8s.aws/resources"]},
            "spec": {"serviceRef": {"name": "web", "port": 80}, "targetGroupARN": format!("arn:{namespace}")},
        }));
    }
    let bindings = cluster.stored(BINDINGS);

    cluster.deploy(&samples.workload("1.9.0"));
    for version in &releases.versions()[1..] {
        cluster.deploy(&releases.workload(version));
        cluster.await_in_sync(name, version);
        cluster.assert_crds(&releases, version);
    }
    assert_eq!((bindings.len(), cluster.stored(BINDINGS)), (3, bindings));
    assert_eq!(cluster.helm_owner(BINDINGS), None);
    cluster.await_release(&samples, "1.9.0");
}

#[test]
fn any_add_on_is_migrated_through_its_own_webhook() {
    let (cluster, samples) = (Cluster::start(), Releases::samples());
    let releases = widget_releases(&[
        widget_crd_with(&["v1alpha1"], &["colour"]),
        widget_crd_with(&["v1alpha1", "v1"], &["colour"]),
        widget_crd_with(&["v1alpha1", "v1"], &["colour", "shape"]),
    ]);
    let _operator = cluster.settled_at(&samples, "1.6.0");
    a_slow_sync_delays_no_other(&cluster, &samples);

    // The add-on's own installer configured this webhook. Its releases' files say nothing of one.
    let mut webhook = cluster.deploy_with_webhook(&widget_controller("1.0.0"));
    webhook.stop_injecting();
    let service = json!({"name": "widgets", "namespace": "widgets", "port": 9443, "path": "/conversion/widgets"});
    let config = json!({"service": service, "caBundle": webhook.ca_bundle()});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}});
    cluster.create(&merged(releases.crd("1.0.0", WIDGETS), json!({"spec": {"conversion": conversion}})));
    cluster.create(&widget("v1alpha1", "first", json!({"colour": "red"})));

    cluster.deploy(&widget_controller("2.0.0"));
    cluster.set_crdsync("widgets", widget_spec(&releases));
    assert_mentions(&cluster.await_not_ready("widgets", "Forbidden"), &["apiGroups", GROUP, "widgets", "list"]);
    cluster.let_operator_manage(&[GROUP]);
    cluster.await_in_sync("widgets", "2.0.0");
    assert_eq!(cluster.stored_versions(WIDGETS), ["v1"]);
    let stored = &cluster.stored(WIDGETS)[0];
    assert_eq!([&stored["apiVersion"], &stored["spec"]["colour"]], ["example.com/v1", "red"]);
    assert_eq!(cluster.helm_owner(WIDGETS), None);

    cluster.deploy(&widget_controller("3.0.0"));
    let helm = json!({"helm": {"releaseName": "widget-crds"}});
    cluster.set_crdsync("widgets", merged(widget_spec(&releases), helm));
    cluster.await_in_sync("widgets", "3.0.0");
    assert_eq!(cluster.crd(WIDGETS)["spec"]["conversion"], conversion);
    assert_eq!(cluster.helm_owner(WIDGETS).as_deref(), Some("widgets/widget-crds"));

    cluster.patch(&crd_path(WIDGETS), &json!([{"op": "add", "path": "/spec/names/shortNames", "value": ["wd"]}]));
    cluster.await_crds(&releases, "3.0.0");

    cluster.set_crdsync("widgets", merged(widget_spec(&releases), json!({"groups": ["example.org"]})));
    assert_mentions(&cluster.await_blocked("widgets", "NoOwnedCRDs"), &["spec.groups", GROUP]);
}

#[test]
fn a_webhook_that_the_release_declares_keeps_its_injected_ca_and_goes_with_the_release() {
    let cluster = Cluster::start();
    let service = json!({"name": "widgets", "namespace": "default", "port": 9443});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    let converting = |fields| {
        merged(
            widget_crd_with(&["v1alpha1", "v1"], fields),
            json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
        )
    };
    let releases =
        widget_releases(&[converting(&["a"]), converting(&["a", "b"]), widget_crd_with(&["v1"], &["a", "b"])]);
    let sync = |version| cluster.for_widgets("sync", &releases, version).output().succeeds();
    let client = || cluster.crd(WIDGETS)["spec"]["conversion"]["webhook"]["clientConfig"].take();

    let mut webhook = cluster.deploy_with_webhook(&widget_controller("1.0.0"));
    sync("1.0.0");
    eventually("the CA is injected", || client()["caBundle"] == webhook.ca_bundle());
    webhook.stop_injecting();
    let injected = client();
    assert_eq!(injected["service"]["namespace"], "widgets");
    sync("2.0.0");
    assert_eq!(client(), injected);
    sync("3.0.0");
    assert_eq!(cluster.crd(WIDGETS)["spec"]["conversion"], json!({"strategy": "None"}));
}

fn a_slow_sync_delays_no_other(cluster: &Cluster, samples: &Releases) {
    let (arrived, arrivals) = mpsc::channel();
    let (_answer_when_dropped, answer) = mpsc::channel::<()>();
    let answer = Mutex::new(answer);
    let server = Server::start(None, move |_| {
        let _ = arrived.send(());
        let _ = answer.lock().unwrap().recv();
        Response::new(503, "")
    });
    cluster.deploy(&widget_controller("1.0.0"));
    cluster.set_crdsync("slow", widget_spec(format!("http://{}/{{version}}.yaml", server.address)));
    arrivals.recv_timeout(PATIENCE).expect("the slow source is asked");

    cluster.upgrade_to(samples, "1.9.0");
    let gave_up = cluster.status("slow").is_ok_and(|status| status.is("Ready", "False", "SourceUnavailable"));
    assert!(!gave_up, "Karpenter's turn came only after the slow source had timed out");
    cluster.delete(&format!("{CRDSYNCS}/slow"));
}
