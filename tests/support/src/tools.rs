//! Where the programs and data that tests need are, and what happens when optional ones are absent.

use std::{
    env,
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

/// A path inside the checkout.
pub fn repo(path: &str) -> PathBuf {
    let support = Path::new(env!("CARGO_MANIFEST_DIR"));
    support.ancestors().nth(2).unwrap().join(path)
}

/// A program of one of the tool sets that `scripts/tools` pins.
pub fn tool(set: &str, program: &str) -> PathBuf {
    let output = Command::new(repo("scripts/tools")).arg(set).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "scripts/tools could not provide {set}");
    Path::new(String::from_utf8(output.stdout).unwrap().trim()).join(program)
}

/// `etcd`, `kube-apiserver` or `kubectl`.
pub fn kubernetes_tool(program: &str) -> PathBuf {
    match env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty()) {
        Some(assets) if program != "kubectl" || Path::new(&assets).join(program).exists() => {
            Path::new(&assets).join(program)
        }
        _ => tool("kubernetes", program),
    }
}

/// A program on the PATH. Without it the calling test counts as skipped, and should return.
pub fn optional_program(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file());
    if found.is_none() {
        skip(&format!("{program} is not installed"));
    }
    found
}

/// Reports that the calling test cannot run, or fails it under `REQUIRE_ALL_TESTS=1`.
pub fn skip(why: &str) {
    assert!(env::var("REQUIRE_ALL_TESTS").as_deref() != Ok("1"), "REQUIRE_ALL_TESTS is set, and {why}");
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or("a test"));
    // The test runner swallows `eprintln!` of a passing test, but not a direct write.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(summary) = env::var_os("SKIPPED_TESTS_FILE") {
        OpenOptions::new().append(true).create(true).open(summary).unwrap().write_all(line.as_bytes()).unwrap();
    }
}

/// A temporary folder, in memory where possible: etcd syncs every write to disk.
pub fn scratch() -> TempDir {
    const PREFIX: &str = "karpenter-crd-test-";
    // A container's default /dev/shm of 64 MB is too small for etcd's preallocated log.
    let roomy = fs::read_to_string("/proc/mounts")
        .is_ok_and(|mounts| mounts.lines().any(|mount| mount.contains(" /dev/shm ") && !mount.contains("size=65536k")));
    let in_memory = roomy.then(|| TempDir::with_prefix_in(PREFIX, "/dev/shm").ok()).flatten();
    in_memory.unwrap_or_else(|| TempDir::with_prefix(PREFIX).unwrap())
}

/// Writes a file, with the folders that lead to it, and returns its path as a command-line argument.
pub fn write_file(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> String {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    path.display().to_string()
}

/// The entries of a folder, sorted by name.
pub fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let folder = folder.as_ref();
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}
