//! `cargo install` gives a binary that needs nothing from the checkout.

use std::path::Path;
use std::process::Command;

use support::*;

fn cargo(args: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // A folder of its own, so that the binary which other tests are running is not replaced.
    cargo.args(args).arg("--locked").current_dir(repo("")).env("CARGO_TARGET_DIR", build_folder());
    cargo
}

fn build_folder() -> std::path::PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cargo-install")
}

#[test]
fn from_git_and_from_the_package() {
    if !repo(".git").exists() {
        return skip("this is not a git checkout");
    }
    let (cluster, unpacked) = (Cluster::start(), scratch());
    let name = format!("{OPERATOR}-{}", env!("CARGO_PKG_VERSION"));
    Outcome::of(&mut cargo(&["package", "--no-verify", "--allow-dirty"])).succeeds();
    let package = std::fs::File::open(build_folder().join(format!("package/{name}.crate"))).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(package)).unpack(unpacked.path()).unwrap();

    let (url, folder) = (format!("file://{}", repo("").display()), unpacked.path().join(name).display().to_string());
    for (origin, version) in [(["--git", &url], "1.6.0"), (["--path", &folder], "1.9.0")] {
        let (root, releases) = (scratch(), Releases::samples().only(&[version]));
        Outcome::of(cargo(&["install", "--debug"]).args(origin).arg("--root").arg(root.path())).succeeds();
        cluster.deploy(&releases.workload(version));
        let mut installed = cluster.command(root.path().join("bin").join(OPERATOR));
        Outcome::of(installed.args(["sync", "--source", &releases.to_string()]).current_dir(root.path())).succeeds();
        cluster.assert_crds(&releases, version);
    }
}
