//! Reads the `crds/` folders of a packaged chart and its subcharts. Nothing is written to disk.

use std::io::{self, Read};
use std::path::PathBuf;

use super::file::{File, MAX_RELEASE_BYTES, Role, role, room_after};
use super::{Result, SourceError};
use crate::model::finding::causes;

/// The most that an archive may unpack to, and all the subcharts of a release together. Files outside `crds/` are skipped as they stream by.
const MAX_UNPACKED_BYTES: usize = 32 << 20;

/// How deep subcharts that are archives themselves may be nested.
const MAX_NESTING: usize = 4;

/// The CRD files of one release, from however many archives.
#[derive(Default)]
pub struct Unpacked {
    pub files: Vec<File>,
    /// What the archives that have been read to their end unpacked to.
    bytes: usize,
}

impl Unpacked {
    pub fn add(&mut self, name: &str, mut gzipped: impl Read) -> Result<()> {
        read_archive(name, &mut gzipped, MAX_NESTING, self)
    }
}

pub fn crd_files(name: &str, gzipped: impl Read) -> Result<Vec<File>> {
    let mut release = Unpacked::default();
    release.add(name, gzipped)?;
    Ok(release.files)
}

fn read_archive(name: &str, gzipped: &mut dyn Read, nesting_left: usize, release: &mut Unpacked) -> Result<()> {
    let room = MAX_UNPACKED_BYTES.saturating_sub(release.bytes) as u64 + 1;
    let mut unpacked = flate2::read::MultiGzDecoder::new(gzipped).take(room);
    let read = read_tar(name, &mut unpacked, nesting_left, release);
    if unpacked.limit() == 0 {
        return Err(SourceError::too_large(format!("{name}, unpacked,"), MAX_UNPACKED_BYTES));
    }
    release.bytes += (room - unpacked.limit()) as usize;
    read
}

fn read_tar(name: &str, mut tar: impl Read, nesting_left: usize, release: &mut Unpacked) -> Result<()> {
    let remedy = "Fetch it again with `helm pull`";
    let damaged = |error: io::Error| {
        SourceError::invalid(name, format!("is not a whole chart archive: {}", causes(&error)), remedy)
    };
    for entry in tar::Archive::new(&mut tar).entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path = entry.path().map_err(damaged)?.into_owned();
        let within_chart: PathBuf = path.iter().filter(|part| *part != ".").skip(1).collect();
        let inner_name = format!("{} in {name}", path.display());
        match role(&within_chart) {
            _ if !entry.header().entry_type().is_file() => {}
            Role::Other => {}
            Role::Subchart if nesting_left == 0 => {
                return Err(SourceError::invalid(name, "is nested too deeply", remedy));
            }
            Role::Subchart => read_archive(&inner_name, &mut entry, nesting_left - 1, release)?,
            Role::Crds if entry.size() > room_after(&release.files) as u64 => {
                return Err(SourceError::too_large(format!("The crds/ folder of {name}"), MAX_RELEASE_BYTES));
            }
            Role::Crds => {
                let mut bytes = Vec::with_capacity(entry.size() as usize);
                entry.read_to_end(&mut bytes).map_err(damaged)?;
                release.files.push(File { name: inner_name, bytes });
            }
        }
    }
    // The checksum comes last, and only it tells a cut or damaged archive from a whole one.
    io::copy(&mut tar, &mut io::sink()).map(drop).map_err(damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, bytes) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, path, bytes.as_slice()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    fn chart(files: &[(&str, usize)]) -> Vec<u8> {
        archive(&Vec::from_iter(files.iter().map(|(path, size)| (*path, vec![b'#'; *size]))))
    }

    #[test]
    fn a_subchart_may_be_an_archive_itself() {
        let nest = |inner| archive(&[("c/charts/d-1.0.0.tgz", inner)]);
        let once = nest(chart(&[("d/crds/a.yaml", 1)]));
        assert_eq!(read(&once).unwrap(), ["d/crds/a.yaml in c/charts/d-1.0.0.tgz in c.tgz"]);
        assert!(read(&nest(nest(nest(nest(once))))).unwrap_err().contains("too deeply"));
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
            "c/charts/_off/crds/f.yml",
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
        let subcharts = ["c/charts/a.tgz", "c/charts/b.tgz"].map(|path| (path, chart(&[("d/big.txt", 17 << 20)])));
        assert!(read(&archive(&subcharts)).unwrap_err().contains("32 MiB"));
    }
}
