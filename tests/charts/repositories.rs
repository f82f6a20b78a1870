//! `spec.source.chart` in a chart repository and in an OCI namespace.

use std::io::Write as _;

use support::*;

use crate::widget_charts::*;

fn two_charts() -> [Chart; 2] {
    [widget_chart("1.0.0", &["a"]), widget_chart("2.0.0", &["a", "b"])]
}

fn running(version: &str) -> Cluster {
    let cluster = Cluster::start();
    cluster.ensure_namespace("widgets");
    cluster.apply(&labelled_controller(version), "tester");
    cluster
}

#[test]
fn a_large_index_is_streamed_and_not_fetched_again_while_it_is_unchanged() {
    let (cluster, repository) = (running("1.0.0"), ChartRepository::of(&two_charts()));
    repository.pad_index(30);
    cluster.install_chart(Helm::V3, &json!({"rbac": {"extraGroups": [GROUP]}}));
    let operator = start_operator(&cluster);
    let before = operator.memory_kib("VmHWM");
    cluster.set_crdsync("widgets", chart_spec(&repository.url));
    cluster.await_in_sync("widgets", "1.0.0");
    let growth = operator.memory_kib("VmHWM") - before;
    assert!(growth < 20 << 10, "memory grew by {growth} KiB");

    cluster.apply(&labelled_controller("2.0.0_0a1b2c3d4e5f"), "tester");
    cluster.await_in_sync("widgets", "2.0.0");
    cluster.apply(&labelled_controller("3.0.0"), "tester");
    assert_mentions(&cluster.await_blocked("widgets", "ReleaseNotFound"), &["3.0.0", "chart widgets"]);
    let answers = repository.answers_about("index.yaml");
    assert!(answers.len() > 1 && answers[1..].iter().all(|status| *status == 304), "{answers:?}");

    repository.publish(&[widget_chart("3.0.0", &["a", "b", "c"])]);
    cluster.await_in_sync("widgets", "3.0.0");
}

#[test]
fn what_cannot_be_followed_changes_nothing_and_names_its_cause() {
    let (cluster, repository) = (running("2.0.0"), ChartRepository::of(&two_charts()));
    cluster.create(&widget_crd_with(&["v1"], &["a"]));
    cluster.await_established(WIDGETS);
    let refused = |spec: Value, status: i32, phrases: &[&str]| {
        cluster.no_crd_changes(|| {
            with_spec(&cluster, "sync", merged(chart_spec(&repository.url), spec), &[]).exits(status).mentions(phrases)
        });
    };
    let whole = std::fs::read_to_string(repository.file("index.yaml")).unwrap();
    for (index, status, phrases) in [
        ("<html>Sign in</html>".to_owned(), 1, ["not a chart repository's index", "helm repo add"]),
        (whole.replace("  widgets:\n", "  widgets: [\n"), 1, ["not a chart repository's index", "line"]),
        (whole.replace("  widgets:\n", "  gadgets:\n"), 3, ["has no chart widgets", "helm search repo"]),
        (whole.replace("digest: ", "digest: ff"), 1, ["does not match its digest", "widgets-2.0.0.tgz"]),
        (whole.replace("- widgets-", "- http://charts.invalid/widgets-"), 1, ["plain HTTP", "Check the source"]),
        ("#".repeat(129 << 20), 1, ["index.yaml", "past the limit of 128 MiB"]),
    ] {
        repository.edit_index(|_| index);
        refused(json!({}), status, &phrases);
    }
    repository.edit_index(|_| whole);
    refused(json!({"source": {"url": format!("{}/charts", repository.url)}}), 1, &["index.yaml does not exist"]);
    refused(json!({"source": {"chart": "gadgets"}}), 3, &["helm.sh/chart=widgets-2.0.0", "chart gadgets"]);
    cluster.apply(&widget_controller("2.0.0").deployment, "tester");
    refused(json!({}), 3, &["has no label helm.sh/chart", "spec.source.helmRelease"]);
}

#[test]
fn a_login_does_not_follow_a_link_to_another_host() {
    let login = format!("Basic {}", to_base64("reader:s3cret"));
    let repository =
        ChartRepository::guarded_by(&two_charts(), move |request| request.header("authorization") == login);
    let (cluster, open) = (running("1.0.0"), ChartRepository::of(&[]));
    let asking = ChartRepository::guarded_by(&[], |_| false);
    std::fs::copy(repository.file("widgets-2.0.0.tgz"), open.file("widgets-2.0.0.tgz")).unwrap();
    let host = repository.url.split('/').nth(2).unwrap();
    let config =
        cluster.file("config.json", json!({"auths": {host: {"auth": to_base64("reader:s3cret")}}}).to_string());
    let sync = |version| {
        let spec = chart_spec(&format!("{}?token=s3cret", repository.url));
        with_spec(&cluster, "sync", spec, &["--registry-config", &config, "--to", version])
    };
    assert!(!sync("1.0.0").succeeds().text().contains("s3cret"));

    repository.edit_index(|index| index.replace("- widgets-2", &format!("- {}/widgets-2", asking.url)));
    sync("2.0.0").exits(1).mentions(&["SourceUnauthorized", asking.url.as_str()]);
    repository.edit_index(|index| index.replace(&asking.url, &open.url));
    sync("2.0.0").succeeds();
    assert_eq!(widget_fields(&cluster), ["a", "b"]);
    for exchange in [open.exchanges(), asking.exchanges()].concat() {
        assert!(exchange.request.header("authorization").is_empty() && !exchange.contains("s3cret"), "{exchange:?}");
    }
}

#[test]
fn a_chart_is_found_in_an_oci_namespace_and_through_a_compressed_index_that_links_there() {
    let Some(registry) = Registry::start(Access::Open) else { return };
    two_charts().iter().for_each(|chart| registry.push(chart));
    let cluster = running("1.0.0");
    with_spec(&cluster, "sync", chart_spec(&format!("oci://{}/charts", registry.host)), &[]).succeeds();
    assert_eq!(widget_fields(&cluster), ["a"]);

    let entry = json!({"version": "2.0.0", "urls": [format!("oci://{}/charts/widgets:2.0.0", registry.host)]});
    let server = Server::start(None, move |request: Request| {
        assert_eq!(request.header("accept-encoding"), "gzip");
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(json!({"entries": {"widgets": [entry]}}).to_string().as_bytes()).unwrap();
        Response::new(200, gzip.finish().unwrap()).header("content-encoding", "gzip")
    });
    with_spec(&cluster, "sync", chart_spec(&format!("http://{}", server.address)), &["--to", "2.0.0"]).succeeds();
    assert_eq!(widget_fields(&cluster), ["a", "b"]);
}

#[test]
fn stale_crds_that_have_more_are_not_called_ahead_while_the_source_fails() {
    let cluster = Cluster::start();
    let charts = [widget_chart("1.0.0", &["a", "retired"]), widget_chart("2.0.0", &["a"])];
    charts.iter().for_each(|chart| drop(cluster.helm_install(Helm::V3, "widgets", chart, "widgets").succeeds()));
    let repository = ChartRepository::of(&charts);
    let closed = format!("http://127.0.0.1:{}/widgets-1.0.0.tgz", free_port());
    repository.edit_index(|index| index.replace("widgets-1.0.0.tgz", &closed));
    let sync = || with_spec(&cluster, "sync", chart_spec(&repository.url), &[]);
    cluster.no_crd_changes(|| sync().exits(1).mentions(&["SourceUnavailable"]));

    repository.publish(&[]);
    sync().succeeds();
    assert_eq!(widget_fields(&cluster), ["a"]);
}
