//! Reads the `crds/` folder of a packaged chart. Nothing is written to disk.

use std::io::{self, Read};
use std::path::Path;

use super::file::{File, MAX_RELEASE_BYTES, is_manifest};
use super::{Result, SourceError};
use crate::model::finding::causes;

/// The most that an archive may unpack to. Files outside `crds/` are skipped as they stream by.
const MAX_UNPACKED_BYTES: usize = 32 << 20;

pub fn crd_files(name: &str, gzipped: impl Read) -> Result<Vec<File>> {
    let mut unpacked = flate2::read::MultiGzDecoder::new(gzipped).take(MAX_UNPACKED_BYTES as u64 + 1);
    let files = read_tar(name, &mut unpacked);
    if unpacked.limit() == 0 {
        return Err(SourceError::too_large(format!("{name}, unpacked,"), MAX_UNPACKED_BYTES));
    }
    files
}

fn read_tar(name: &str, mut tar: impl Read) -> Result<Vec<File>> {
    let damaged = |error: io::Error| {
        let cause = format!("is not a whole chart archive: {}", causes(&error));
        SourceError::invalid(name, cause, "Fetch it again with `helm pull`")
    };
    let (mut files, mut room) = (Vec::new(), MAX_RELEASE_BYTES as u64);
    for entry in tar::Archive::new(&mut tar).entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path = entry.path().map_err(damaged)?.into_owned();
        if !entry.header().entry_type().is_file() || !in_crds_folder(&path) {
            continue;
        }
        if entry.size() > room {
            return Err(SourceError::too_large(format!("The crds/ folder of {name}"), MAX_RELEASE_BYTES));
        }
        room -= entry.size();
        let mut bytes = Vec::with_capacity(entry.size() as usize);
        entry.read_to_end(&mut bytes).map_err(damaged)?;
        files.push(File { name: format!("{} in {name}", path.display()), bytes });
    }
    // The checksum comes last, and only it tells a cut or damaged archive from a whole one.
    io::copy(&mut tar, &mut io::sink()).map_err(damaged)?;
    Ok(files)
}

/// `CHART/crds/…`, or the same in a subchart, as Helm installs both.
fn in_crds_folder(path: &Path) -> bool {
    let parts: Vec<_> = path.iter().filter(|part| *part != ".").collect();
    let folder = parts.iter().skip(1).step_by(2).find(|part| **part != "charts");
    folder.is_some_and(|folder| *folder == "crds") && is_manifest(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(files: &[(&str, usize)]) -> Vec<u8> {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, size) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(*size as u64);
            tar.append_data(&mut header, path, vec![b'#'; *size].as_slice()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    fn read(bytes: &[u8]) -> Result<Vec<String>, String> {
        let files = crd_files("c.tgz", bytes).map_err(|error| error.to_string())?;
        Ok(files.into_iter().map(|file| file.name).collect())
    }

    #[test]
    fn only_crds_folders_are_read() {
        let paths = [
            "c/crds/a.yaml",
            "c/crds/._a.yaml",
            "c/crds/README.md",
            "c/templates/crds/b.yaml",
            "c/charts/d/crds/e.yml",
        ];
        let names = read(&chart(&paths.map(|path| (path, 1)))).unwrap();
        assert_eq!(names, ["c/crds/a.yaml in c.tgz", "c/charts/d/crds/e.yml in c.tgz"]);
    }

    #[test]
    fn an_archive_that_is_cut_anywhere_is_refused() {
        let whole = chart(&[("c/crds/a.yaml", 600), ("c/crds/b.yaml", 600)]);
        for length in 0..whole.len() {
            assert!(read(&whole[..length]).unwrap_err().contains("not a whole chart archive"), "{length}");
        }
    }

    #[test]
    fn an_archive_past_a_limit_is_refused() {
        assert!(read(&chart(&[("c/big.txt", 33 << 20)])).unwrap_err().contains("32 MiB"));
        assert!(read(&chart(&[("c/crds/a.yaml", 17 << 20)])).unwrap_err().contains("16 MiB"));
    }
}
