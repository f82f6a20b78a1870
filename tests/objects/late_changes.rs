//! An object gains a doomed value after the scan has passed it.

use support::*;

use crate::steps::*;

#[test]
fn a_value_that_is_set_after_the_scan_is_seen_up_to_the_write_and_after_it() {
    let cluster = Cluster::start();
    let crds = [widget_crd_with(&["v1"], &["image", "doomed"]), widget_crd_with(&["v1"], &["image"])];
    let releases = begin_with(&cluster, &crds, &widgets("v1", 5));
    let (proxy, late) = (Proxy::start(&cluster), widget("v1", "w002", json!({})));
    let set_just_before = |matches: fn(&Request) -> bool| {
        let (api, path) = (Api::clone(&cluster), path_of(&late));
        proxy.once(matches, move || {
            api.patch(&path, &json!({"spec": {"doomed": "precious"}}));
            Fate::Pass
        });
        let audit = cluster.audit(PIPELINE);
        let sync = cluster.for_widgets("sync", &releases, "2.0.0").via(&proxy.url).output();
        sync.exits(3).mentions(&["ValueWouldBeLost", "w002", "spec.doomed"]);
        cluster.assert_crds(&releases, "1.0.0");
        // Without a pause, as the add-on's controller would write.
        touch(&cluster, &late);
        assert_eq!(stored(&cluster, WIDGETS, "w002")["spec"]["doomed"], "precious");
        cluster.patch(&path_of(&late), &json!({"spec": {"doomed": null}}));
        audit.matching(|request| request.is_crd_write(WIDGETS)).len()
    };

    // The watch that follows the scan has yet to open.
    assert_eq!(set_just_before(|request| is_watch(request) && request.path().ends_with("/widgets")), 0);
    // The write of the CRD is on its way, so it has to be taken back.
    assert!(set_just_before(is_crd_write) >= 2);

    sync_widgets(&cluster, &releases, "2.0.0", &[]).succeeds();
    cluster.assert_crds(&releases, "2.0.0");
}

#[test]
fn a_write_whose_answer_is_lost_is_checked_like_any_other() {
    let cluster = Cluster::start();
    let crds = [widget_crd_with(&["v1"], &["image", "doomed"]), widget_crd_with(&["v1"], &["image"])];
    let releases = begin_with(&cluster, &crds, &widgets("v1", 5));
    let (proxy, late) = (Proxy::start(&cluster), widget("v1", "w002", json!({})));
    let (api, path) = (Api::clone(&cluster), path_of(&late));
    proxy.once(is_crd_write, move || {
        api.patch(&path, &json!({"spec": {"doomed": "precious"}}));
        Fate::LoseAnswer
    });

    let sync = cluster.for_widgets("sync", &releases, "2.0.0").via(&proxy.url).output();

    sync.exits(3).mentions(&["ValueWouldBeLost", "w002"]);
    touch(&cluster, &late);
    assert_eq!(stored(&cluster, WIDGETS, "w002")["spec"]["doomed"], "precious");
}
