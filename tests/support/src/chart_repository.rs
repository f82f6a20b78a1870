//! A classic chart repository on loopback, which real Helm packages and indexes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::*;

pub struct ChartRepository {
    pub url: String,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
    _server: Server,
    folder: TempDir,
}

impl ChartRepository {
    pub fn of(charts: &[Chart]) -> Self {
        Self::guarded_by(charts, |_| true)
    }

    /// It answers 401 to the requests that `admits` turns down.
    pub fn guarded_by(charts: &[Chart], admits: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        let (folder, exchanges) = (scratch(), Arc::<Mutex<Vec<Exchange>>>::default());
        let (root, log) = (folder.path().to_owned(), exchanges.clone());
        let server = Server::start(None, move |request: Request| {
            let response = if admits(&request) { serve(&root, &request) } else { Response::new(401, "") };
            log.lock().unwrap().push(Exchange { request, status: response.status });
            response
        });
        let repository = Self { url: format!("http://{}/stable", server.address), exchanges, _server: server, folder };
        repository.publish(charts);
        repository
    }

    pub fn publish(&self, charts: &[Chart]) {
        charts.iter().for_each(|chart| drop(chart.package(self.folder.path())));
        let home = scratch();
        Outcome::of(isolated(Helm::V3.program(), home.path()).args(["repo", "index"]).arg(self.folder.path()))
            .succeeds();
    }

    /// One of its files, or with `""` its folder of archives.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn edit_index(&self, edit: impl FnOnce(String) -> String) {
        write_file(self.file("index.yaml"), edit(std::fs::read_to_string(self.file("index.yaml")).unwrap()));
    }

    /// Puts entries of made-up charts before the real ones, until the index has that many MiB.
    pub fn pad_index(&self, mebibytes: usize) {
        let entry = |at: usize| {
            format!(
                "  - apiVersion: v2\n    created: \"2025-01-01T00:00:00Z\"\n    description: {}\n    digest: {at:064x}\n    \
                 keywords:\n    - one\n    - two\n    maintainers:\n    - name: team\n    name: filler\n    urls:\n    \
                 - filler-1.0.{at}.tgz\n    version: 1.0.{at}\n",
                "A chart that nobody installs. ".repeat(12).trim()
            )
        };
        let chart = |at: usize| format!("  a-filler-{at}:\n{}", (0..200).map(entry).collect::<String>());
        let filler: String = (0..=(mebibytes << 20) / chart(0).len()).map(chart).collect();
        self.edit_index(|index| index.replacen("entries:\n", &format!("entries:\n{filler}"), 1));
    }

    /// The requests of clients other than Helm.
    pub fn exchanges(&self) -> Vec<Exchange> {
        let all = self.exchanges.lock().unwrap();
        all.iter().filter(|exchange| !exchange.request.header("user-agent").starts_with("Helm")).cloned().collect()
    }

    /// The status of each answer about a file.
    pub fn answers_about(&self, name: &str) -> Vec<u16> {
        self.exchanges().iter().filter(|it| it.request.path().ends_with(name)).map(|it| it.status).collect()
    }
}

fn serve(root: &Path, request: &Request) -> Response {
    let file = request.path().strip_prefix("/stable/").and_then(|name| std::fs::read(root.join(name)).ok());
    let Some(bytes) = file else { return Response::new(404, "") };
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    let tag = format!("\"{:x}\"", hasher.finish());
    if request.header("if-none-match") == tag {
        Response::new(304, "")
    } else {
        Response::new(200, bytes).header("etag", &tag)
    }
}
