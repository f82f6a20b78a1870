//! Reads the files that the command line names.

use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::crd::{KIND, items};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::manifest::{Manifest, Manifests};
use crate::model::yaml::{self, MAX_MANIFEST_BYTES};

/// How a message names it, and at most one byte more than `limit` of it. `-` is standard input.
pub fn read(path: &Path, limit: usize, flag: &str) -> Result<(String, Vec<u8>)> {
    let (mut bytes, limit) = (Vec::new(), limit as u64 + 1);
    let (name, read) = match path == Path::new("-") {
        true => ("Standard input".into(), io::stdin().take(limit).read_to_end(&mut bytes)),
        false => (
            path.display().to_string(),
            std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
        ),
    };
    read.map_err(|error| unreadable(&name, &error, flag))?;
    Ok((name, bytes))
}

fn unreadable(name: &str, error: &dyn std::error::Error, flag: &str) -> Finding {
    Finding::about(
        Reason::InvalidSpec,
        name,
        format!("cannot be read: {error}"),
        format!("Check the path after {flag}"),
    )
}

/// The objects in these files, and in the YAML and JSON files anywhere below these folders.
pub fn manifests(paths: &[PathBuf]) -> Result<Manifests> {
    let mut manifests = Manifests::default();
    for path in paths {
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        if !path.is_dir() {
            let (name, bytes) = read(path, MAX_MANIFEST_BYTES, "--objects")?;
            manifests.objects.extend(parse(&name, &bytes)?);
            continue;
        }
        for entry in
            walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible)
        {
            let entry = match entry {
                // A link that leads in a circle, or a dead one that is no manifest, hides none.
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) if error.path().is_some_and(|path| !path.exists() && !yaml::is_manifest(path)) => continue,
                entry => entry.map_err(|error| unreadable(&path.display().to_string(), &error, "--objects"))?,
            };
            if entry.file_type().is_file() && yaml::is_manifest(entry.path()) {
                let (name, bytes) = read(entry.path(), MAX_MANIFEST_BYTES, "--objects")?;
                match parse(&name, &bytes) {
                    Ok(objects) => manifests.objects.extend(objects),
                    Err(cause) if bytes.len() > MAX_MANIFEST_BYTES => return Err(cause),
                    Err(cause) => manifests.unreadable.push((cause, uncommented(&bytes))),
                }
            }
        }
    }
    let patch_files: Vec<_> = manifests.objects.iter().flat_map(patch_files).collect();
    let is_patch = |manifest: &mut Manifest| {
        !patch_files.is_empty() && Path::new(&manifest.file).canonicalize().is_ok_and(|it| patch_files.contains(&it))
    };
    manifests.patches = manifests.objects.extract_if(.., is_patch).collect();
    Ok(manifests)
}

/// Those that a kustomization names.
fn patch_files(Manifest { file, object }: &Manifest) -> Vec<PathBuf> {
    let Some(folder) =
        Path::new(file).parent().filter(|_| Path::new(file).file_stem() == Some("kustomization".as_ref()))
    else {
        return Vec::new();
    };
    let patches = items(&object["patches"]).iter().chain(items(&object["patchesStrategicMerge"]));
    patches.filter_map(|patch| folder.join(patch["path"].as_str().or(patch.as_str())?).canonicalize().ok()).collect()
}

fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    // These are the largest objects, or secret, and never a custom resource.
    let may_be_custom = |object: &Value| {
        let is_data = object["apiVersion"] == "v1" && (object["kind"] == "Secret" || object["kind"] == "ConfigMap");
        object["kind"] != KIND && !is_data
    };
    let objects = yaml::manifests(bytes, may_be_custom)
        .map_err(|error| Finding::about(Reason::InvalidSpec, name, error.cause, error.remedy))?;
    let file = if name == "Standard input" { name.to_lowercase() } else { name.to_owned() };
    Ok(objects.into_iter().map(|object| Manifest { file: file.clone(), object }).collect())
}

/// The ASCII of a file in any encoding, without the lines that are comments.
fn uncommented(bytes: &[u8]) -> String {
    let text: String = bytes.iter().filter(|byte| (1..128).contains(*byte)).map(|byte| char::from(*byte)).collect();
    text.lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| ["\n", line.trim_end()])
        .collect::<String>()
        + "\n"
}
