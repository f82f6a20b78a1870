//! A real registry behind a front that has tokens, pages and redirects, and that fails in one way after another.

use std::io::{self, BufReader, Write};
use std::sync::{Arc, Mutex};

use support::*;

const TOKEN: &str = "t0ken-of-the-front";
const SIGNATURE: &str = "s1gnature-of-the-storage";

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Down,
    Stalls,
    Refuses(u16),
    AltersBlob,
    AltersManifest,
}

#[derive(Default)]
struct Shared {
    fault: Fault,
    /// The `Authorization` of each request to blob storage.
    sent_to_storage: Vec<Option<String>>,
    tag_pages: usize,
}

struct Front {
    host: String,
    shared: Arc<Mutex<Shared>>,
    _servers: [Server; 2],
}

fn fetch(registry: &str, target: &str) -> (u16, String, Vec<u8>) {
    let request = http_client(None).get(format!("http://{registry}{target}"));
    let answer = request.header("accept", "application/vnd.oci.image.manifest.v1+json").send().unwrap();
    let digest = answer.headers().get("docker-content-digest").map(|digest| digest.to_str().unwrap().to_owned());
    (answer.status().as_u16(), digest.unwrap_or_default(), answer.bytes().unwrap().into())
}

impl Front {
    fn start(registry: &Registry) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let (state, origin) = (shared.clone(), registry.host.clone());
        let storage = Server::accept_at(([127, 0, 0, 2], free_port()).into(), move |mut stream| {
            let request = read_request(&mut BufReader::new(&stream))?;
            state.lock().unwrap().sent_to_storage.push(request.headers.get("authorization").cloned());
            let (fault, mut blob) = (state.lock().unwrap().fault, fetch(&origin, &request.target).2);
            write!(stream, "HTTP/1.1 200 -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", blob.len())?;
            blob[9] ^= u8::from(fault == Fault::AltersBlob);
            if fault == Fault::Stalls {
                stream.write_all(&blob[..blob.len() / 2])?;
                return io::copy(&mut stream, &mut io::sink()).map(drop);
            }
            stream.write_all(&blob)
        });
        let (state, origin, storage_address) = (shared.clone(), registry.host.clone(), storage.address);
        let front = Server::start(None, move |request| {
            let (fault, authorization) = (state.lock().unwrap().fault, request.headers.get("authorization"));
            let password = format!("Basic {}", to_base64(format!("{REGISTRY_USER}:{REGISTRY_PASSWORD}")));
            let challenge = format!("Bearer realm=\"http://{}/token\",service=\"front\"", request.headers["host"]);
            match (fault, request.target.as_str()) {
                (Fault::Down, _) => Response::new(503, "down"),
                (Fault::Refuses(code), _) => {
                    // Too long a wait to begin.
                    Response::new(code, "no").header("www-authenticate", &challenge).header("retry-after", "3600")
                }
                (_, "/token?service=front&scope=repository%3Acharts%2Fkarpenter%3Apull") => match authorization {
                    Some(given) if *given != password => Response::new(401, "wrong password"),
                    _ => Response::new(200, json!({"token": TOKEN}).to_string()),
                },
                _ if authorization != Some(&format!("Bearer {TOKEN}")) => {
                    Response::new(401, "").header("www-authenticate", &challenge)
                }
                (_, blob) if blob.contains("/blobs/") => Response::new(307, "")
                    .header("location", &format!("http://{storage_address}{blob}?signature={SIGNATURE}")),
                (_, tags) if tags.contains("/tags/list") => {
                    state.lock().unwrap().tag_pages += 1;
                    one_tag(&origin, tags)
                }
                (_, manifest) => {
                    let (code, digest, mut body) = fetch(&origin, manifest);
                    body.extend((fault == Fault::AltersManifest).then_some(b' '));
                    Response::new(code, body).header("docker-content-digest", &digest)
                }
            }
        });
        Self { host: front.address.to_string(), shared, _servers: [front, storage] }
    }

    fn source(&self) -> String {
        format!("oci://{}/charts/karpenter", self.host)
    }

    fn set(&self, fault: Fault) {
        self.shared.lock().unwrap().fault = fault;
    }
}

/// A page of the tag list that holds a single tag.
fn one_tag(registry: &str, target: &str) -> Response {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let last = query.strip_prefix("last=").unwrap_or_default();
    let all: Value = serde_json::from_slice(&fetch(registry, path).2).unwrap();
    match items(&all["tags"]).iter().map(text).filter(|tag| *tag > last).min() {
        Some(tag) => Response::new(200, json!({"tags": [tag]}).to_string())
            .header("link", &format!("<{path}?last={tag}>; rel=\"next\"")),
        None => Response::new(200, r#"{"tags": null}"#),
    }
}

#[test]
fn registry_faults_change_nothing_pass_by_themselves_and_leak_no_secret() {
    let Some(registry) = Registry::start(Access::Open) else { return };
    let (cluster, releases, front) = (Cluster::without_guards(), Releases::samples(), Front::start(&registry));
    releases.versions().iter().for_each(|version| registry.push(&Chart::karpenter(&releases, version)));
    let encoded = to_base64(format!("{REGISTRY_USER}:{REGISTRY_PASSWORD}"));
    let config = json!({"auths": {&front.host: {"auth": encoded}}}).to_string();
    let config_file = cluster.file("config.json", &config);

    // With an anonymous token. That the newest CRD stays shows that the last page of tags was read.
    cluster.deploy(&releases.workload("1.7.0"));
    cluster.create(&releases.crd("1.9.0", NODECLAIMS));
    let mut said = cluster.sync(front.source(), &[]).succeeds().mentions(&["1.9.0", "ahead"]).text();
    assert!(front.shared.lock().unwrap().tag_pages > 4);

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mirror", "namespace": OPERATOR},
        "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config}});
    cluster.create(&secret);
    for (fault, reason, cause) in [
        (Fault::Down, "SourceUnavailable", "503"),
        (Fault::Stalls, "SourceUnavailable", "timed out"),
        (Fault::Refuses(401), "SourceUnauthorized", "401"),
        (Fault::Refuses(429), "SourceUnavailable", "429"),
        (Fault::AltersBlob, "ReleaseInvalid", "does not match its digest"),
        (Fault::AltersManifest, "ReleaseInvalid", "does not match its digest"),
    ] {
        front.set(fault);
        // A new process each time, which has no release in memory and cannot do without one.
        cluster.remove_crds();
        let mut operator = cluster.operator(front.source()).args(&["--log-level", "debug"]).start();
        cluster.set_crdsync(KARPENTER, json!({"source": {"pullSecret": "mirror"}}));
        cluster.no_crd_changes(|| {
            let sync = || {
                cluster.sync(front.source(), &["--registry-config", &config_file]).exits(1).mentions(&[reason, cause])
            };
            said += &if fault == Fault::Stalls { String::new() } else { sync().text() };
            let status = cluster.await_status(KARPENTER, cause, |status| {
                status.is("Ready", "False", reason) && status.message("Ready").contains(cause)
            });
            said += &status.0.to_string();
        });
        front.set(Fault::None);
        cluster.await_release(&releases, "1.7.0");
        assert_eq!(operator.terminate(), Some(0));
        said += &operator.log();
    }

    said += &cluster.get("/api/v1/namespaces/default/events").to_string();
    for secret in [REGISTRY_PASSWORD, &encoded, TOKEN, SIGNATURE] {
        assert!(!said.contains(secret), "{secret} was shown");
    }
    let sent = &front.shared.lock().unwrap().sent_to_storage;
    assert!(sent.len() > 6 && sent.iter().all(Option::is_none), "{sent:?}");
}
