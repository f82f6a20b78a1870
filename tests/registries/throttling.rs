//! Rate limits, short outages and blocked hosts.

use std::time::Instant;

use support::*;

use crate::{HOUR, registry_with, stale_cluster};

/// 200 releases, half of them older than 1.8.0 and half newer.
fn crowded_registry() -> Option<Registry> {
    let registry = registry_with(&["1.6.0", "1.7.0", "1.8.0", "1.9.0"])?;
    registry.tag("1.6.0", (0..98).map(|index| format!("1.{}.{}", index / 20 + 1, index % 20)));
    registry.tag("1.9.0", (0..98).map(|index| format!("1.{}.{}", index / 20 + 10, index % 20)));
    Some(registry)
}

fn is_for(request: &Request, part: &str) -> bool {
    request.path().contains(part) && !request.header("authorization").is_empty()
}

#[test]
fn stale_crds_are_repaired_in_three_pulls_with_or_without_a_tag_list() {
    let Some(registry) = crowded_registry() else { return };
    let (cluster, releases) = (stale_cluster(), Releases::samples());
    let make_stale = || {
        cluster.remove_crds();
        cluster.install_crds(&releases, "1.6.0");
    };
    for refusal in [None, Some(403), Some(405)] {
        let ecr_public = || {
            let hosted = Hosted::start(Profile::EcrPublic, &registry, HOUR);
            hosted
                .inject(move |request| Some(registry_error(refusal?, "DENIED")).filter(|_| is_for(request, "/tags/")));
            hosted
        };
        let hosted = ecr_public();
        hosted.cli(&cluster, "plan").output().succeeds();
        assert!(hosted.pulls().len() <= 3, "plan: {:?}", hosted.pulls());

        let hosted = ecr_public();
        hosted.cli(&cluster, "sync").output().succeeds();
        cluster.assert_crds(&releases, "1.8.0");
        assert!(hosted.pulls().len() <= 3, "sync: {:?}", hosted.pulls());
        make_stale();

        // Fetching ahead would blur the count, so from the fourth pull on the registry is closed.
        let (hosted, mut tags) = (ecr_public(), std::collections::BTreeSet::new());
        hosted.inject(move |request| {
            if is_for(request, "/manifests/") {
                tags.insert(request.path().to_owned());
            }
            let status = if tags.len() > 3 { 429 } else { refusal.filter(|_| is_for(request, "/tags/"))? };
            Some(registry_error(status, "DENIED"))
        });
        let mut operator = hosted.cli(&cluster, "run").start();
        cluster.await_crds(&releases, "1.8.0");
        cluster.await_release(&releases, "1.8.0");
        assert_eq!(operator.terminate(), Some(0));
        make_stale();
    }
}

#[test]
fn a_busy_registry_is_waited_for_and_a_failing_host_is_named() {
    let Some(registry) = registry_with(&["1.6.0", "1.8.0"]) else { return };
    let cluster = stale_cluster();
    let hosted = Hosted::start(Profile::Acr, &registry, HOUR);
    let plan = || hosted.cli(&cluster, "plan").output();
    let fail = |times: usize, part: &'static str, response: fn() -> Response| {
        let mut failures = 0;
        hosted.inject(move |request| {
            failures += usize::from(request.target.contains(part));
            (request.target.contains(part) && failures <= times).then(response)
        });
    };

    // At the token service, at the registry and at its storage.
    fail(2, "/oauth2/token", || registry_error(429, "TOOMANYREQUESTS"));
    plan().succeeds();
    fail(2, "/manifests/", || Response::new(502, "Bad Gateway"));
    plan().succeeds();
    fail(1, "?signature=", || Response::new(503, "").header("retry-after", "3"));
    let started = Instant::now();
    plan().succeeds();
    assert!(started.elapsed() >= seconds(3), "Retry-After was not waited for");

    // A wait of hours is not begun.
    fail(usize::MAX, "/manifests/", || registry_error(429, "TOOMANYREQUESTS").header("retry-after", "21600"));
    let sent_so_far = hosted.internet.exchanges().len();
    plan().exits(1).mentions(&["SourceUnavailable", "429", "rate limit"]);
    assert_eq!(hosted.internet.exchanges().len(), sent_so_far + 1);

    let storage = hosted.profile.storage_host();
    fail(usize::MAX, "?signature=", || Response::new(403, ""));
    let mut shown =
        plan().exits(1).mentions(&[&format!("{storage} (a redirect from"), &format!("Allow {storage}")]).text();
    hosted.internet.block(storage);
    shown += &plan().exits(1).mentions(&["SourceUnavailable", &format!("Could not fetch {storage}")]).text();
    hosted.assert_no_leak(&shown);
}

#[test]
fn an_upgrade_does_not_wait_for_work_ahead() {
    let Some(registry) = registry_with(&["1.6.0", "1.8.0"]) else { return };
    let (cluster, releases) = (stale_cluster(), Releases::samples());
    let hosted = Hosted::start(Profile::DockerHub, &registry, HOUR);
    hosted.inject(|request| {
        is_for(request, "/tags/").then(|| registry_error(429, "TOOMANYREQUESTS").header("retry-after", "25"))
    });
    let listings = || hosted.internet.exchanges().iter().filter(|it| it.status == 429).count();
    let _operator = hosted.cli(&cluster, "run").start();
    cluster.await_release(&releases, "1.8.0");
    eventually("the operator waits for the tag list", || listings() > 0);

    registry.push(&Chart::karpenter(&releases, "1.9.0"));
    cluster.deploy(&releases.workload("1.9.0"));
    within(seconds(20), "the CRDs follow", || cluster.has_crds(&releases, "1.9.0"));
}
