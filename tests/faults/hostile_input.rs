//! Releases that are built to exhaust memory, and cluster text that is built to steer a terminal.

use std::io::{self, Read};

use support::*;

/// The limit of the shipped Pod.
const MEMORY_LIMIT_KIB: u64 = 128 << 10;

fn archive(path: &str, size: u64) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    tar.append_data(&mut header, path, io::repeat(b'#').take(size)).unwrap();
    tar.into_inner().unwrap().finish().unwrap()
}

#[test]
fn input_past_a_limit_is_refused_within_the_pods_memory() {
    let (cluster, samples) = (Cluster::without_guards(), Releases::samples());
    let source = samples.only(&["1.6.0"]);
    let operator = cluster.settled_at(&source, "1.6.0");
    let aliases: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let nested_maps = format!("{}1{},", "{a: ".repeat(40), "}".repeat(40));
    let yaml = |text: String| ("{v}/crds/a.yaml", text.into_bytes());
    let cases = [
        (("k-{v}.tgz", archive("k/README.md", 256 << 20)), "limit of 32 MiB"),
        (("k-{v}.tgz", archive("k/crds/a.yaml", 256 << 20)), "limit of 16 MiB"),
        (("k-{v}.tgz", archive("k/crds/a.yaml", 15 << 20)), "limit of 8 MiB"),
        (yaml(format!("a0: &a0 x\n{aliases}")), "limit"),
        (yaml(format!("a: &a {}\nb: [{}]", "x".repeat(4 << 20), "*a,".repeat(90))), "limit"),
        (yaml(format!("a: {}", "[".repeat(1 << 20))), "limit"),
        (yaml(format!("{}x", "- ".repeat(1 << 20))), "limit"),
        (yaml(format!("a: [{}]", nested_maps.repeat(30_000))), "limit"),
    ];
    cluster.no_crd_changes(|| {
        for (index, ((path, bytes), cause)) in cases.into_iter().enumerate() {
            // Older than the installed release, so that no look ahead meets a file before its turn.
            let version = format!("1.5.{index}");
            source.write(&path.replace("{v}", &version), bytes);
            let files = || {
                walkdir::WalkDir::new(source.path())
                    .into_iter()
                    .chain(walkdir::WalkDir::new(cluster.folder()).max_depth(1))
                    .count()
            };
            let before = files();
            cluster.set_crdsync(KARPENTER, json!({"version": version}));
            assert_mentions(&cluster.await_not_ready(KARPENTER, "ReleaseInvalid"), &[&version, cause]);
            assert_eq!(files(), before, "something was unpacked");
        }
    });
    if cfg!(target_os = "linux") {
        // Without the program's own file, which in a test build is many times its shipped size.
        let peak = operator.memory_kib("VmHWM") - operator.memory_kib("RssFile");
        assert!(peak < MEMORY_LIMIT_KIB, "{peak} KiB");
    }
    cluster.set_crdsync(KARPENTER, json!({}));
    cluster.await_release(&source, "1.6.0");
}

#[test]
fn text_from_the_cluster_reaches_the_terminal_as_text() {
    const ESCAPE: &str = "\u{1b}]0;owned\u{7}\u{9b}2J\r\u{85}\u{2028}";
    let cluster = Cluster::start();
    let open = json!({"spec": {"type": "object", "additionalProperties": {"type": "string", "default": ESCAPE}}});
    let closed = json!({"spec": object_of(json!({"mode": {"type": "string", "enum": [ESCAPE]}}))});
    let releases = widget_releases(&[widget_crd(&["v1"], open), widget_crd(&["v1"], closed)]);
    cluster.for_widgets("sync", &releases, "1.0.0").output().succeeds();
    cluster.assert_crds(&releases, "1.0.0");
    cluster.create(&widget("v1", "a", json!({ESCAPE: "x"})));
    for command in ["plan", "sync"] {
        let said = cluster
            .for_widgets(command, &releases, "2.0.0")
            .output()
            .exits(3)
            .mentions(&[r"spec.\u{1b}]0;owned"])
            .text();
        assert!(!said.contains(|c: char| c.is_control() && c != '\n'), "{said:?}");
    }
}
