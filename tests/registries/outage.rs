//! A registry that fails while the CRDs are intact.

use support::*;

use crate::{HOUR, registry_with, stale_cluster};

#[test]
fn a_failing_registry_shows_before_it_is_needed_and_leaves_the_crds_ready() {
    let Some(registry) = registry_with(&["1.8.0"]) else { return };
    let (cluster, releases) = (stale_cluster(), Releases::samples());
    let hosted = Hosted::start(Profile::EcrPublic, &registry, HOUR);
    let start = || hosted.cli(&cluster, "run").args(&["--resync-seconds", "2"]).start();
    let await_failing = |operator: &Operator, cause: &str| {
        let status = cluster.await_status(KARPENTER, cause, |it| it.warnings("SourceFailing").contains(cause));
        assert!(status.is("Ready", "True", "InSync"), "{status:?}");
        assert_mentions(&operator.metrics(), &[r#"source_failing{sync="karpenter"} 1"#]);
    };
    let mut operator = start();
    cluster.await_release(&releases, "1.8.0");

    // The check renews a refused token, and is no pull.
    hosted.revoke();
    let sent_so_far = hosted.internet.exchanges().len();
    eventually("a check has succeeded", || {
        hosted.internet.exchanges()[sent_so_far..].iter().any(|it| it.request.method == "HEAD" && it.status == 200)
    });
    assert_eq!(cluster.status(KARPENTER).unwrap().warnings("SourceFailing"), "");
    assert_eq!(hosted.pulls().iter().filter(|tag| *tag == "1.8.0").count(), 1);

    hosted.inject(|request| request.path().contains("/blobs/").then(|| Response::new(451, "")));
    await_failing(&operator, "451");

    hosted.inject(|_| Some(registry_error(403, "DENIED")));
    await_failing(&operator, "403");
    assert_eq!(operator.terminate(), Some(0));

    hosted.inject(|_| Some(Response::new(503, "")));
    let operator = cluster.no_crd_changes(|| {
        let operator = start();
        await_failing(&operator, "503");
        operator
    });

    hosted.inject(|_| None);
    cluster.await_status(KARPENTER, "no warning", |it| it.warnings("SourceFailing").is_empty());
    assert_mentions(&operator.metrics(), &[r#"source_failing{sync="karpenter"} 0"#]);
}
