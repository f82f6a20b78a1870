//! A folder as the source: the air-gap route.

use std::{fs, os::unix::fs::symlink, path::Path};

use support::*;

/// Mounts `helm pull` archives as the kubelet mounts a ConfigMap, and swaps them in as it does.
fn mount_config_map(folder: &Path, generation: &str, archives: &[(&str, &[u8])]) {
    let data = format!("..{generation}");
    for (version, bytes) in archives {
        write_file(folder.join(&data).join(format!("karpenter-{version}.tgz")), bytes);
    }
    symlink(&data, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    for key in files_in(folder.join(&data)).iter().map(|file| file.file_name().unwrap()) {
        if !folder.join(key).exists() {
            symlink(Path::new("..data").join(key), folder.join(key)).unwrap();
        }
    }
}

#[test]
fn trouble_with_a_mounted_config_map_changes_nothing_and_passes_by_itself() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    let [v7, v8, v9] = ["1.7.0", "1.8.0", "1.9.0"]
        .map(|version| fs::read(Chart::karpenter(&releases, version).package(cluster.folder())).unwrap());
    let mount = cluster.fresh_path("releases");
    let source = mount.display().to_string();
    let fails = |version: &str, reason: &str, code: i32, phrases: &[&str]| {
        cluster.no_crd_changes(|| {
            cluster.deploy(&releases.workload(version));
            assert_mentions(&cluster.await_not_ready(KARPENTER, reason), phrases);
            cluster.sync(&source, &[]).exits(code).mentions(phrases);
        });
    };
    let _operator = cluster.operator(&source).start();

    fails("1.7.0", "SourceUnavailable", 1, &[&source]);
    mount_config_map(&mount, "first", &[("1.7.0", &v7)]);
    cluster.await_release(&releases, "1.7.0");

    fails("1.8.0", "ReleaseNotFound", 3, &["1.8.0", &source]);
    mount_config_map(&mount, "second", &[("1.7.0", &v7), ("1.8.0", &v8), ("1.9.0", &v9[..v9.len() / 2])]);
    cluster.await_release(&releases, "1.8.0");

    fails("1.9.0", "ReleaseInvalid", 1, &["karpenter-1.9.0.tgz"]);
    mount_config_map(&mount, "third", &[("1.7.0", &v7), ("1.8.0", &v8), ("1.9.0", &v9)]);
    cluster.await_release(&releases, "1.9.0");
}
