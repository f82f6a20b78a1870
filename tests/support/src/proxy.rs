//! A proxy in front of the real API server, which does to each request what a test tells it to.

use std::io::{self, BufReader, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use rustls::{ServerConnection, StreamOwned};

use super::*;

pub enum Fate {
    Pass,
    /// Answers with this `Status`, and the API server sees nothing.
    Refuse(Value),
    /// The API server carries it out, and the connection breaks before the answer.
    LoseAnswer,
    /// Neither passes it on nor answers.
    Ignore,
}

pub fn refuse(code: u16) -> Fate {
    Fate::Refuse(
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "injected fault"}),
    )
}

type Rule = Arc<dyn Fn(&Request) -> Fate + Send + Sync>;

#[derive(Default)]
struct State {
    rule: RwLock<Option<Rule>>,
    /// Each entry says what becomes of the watches that were open when it was added: a last event, or silence.
    watch_faults: Mutex<Vec<Option<Value>>>,
    faults: AtomicUsize,
}

pub struct Proxy {
    pub url: String,
    state: Arc<State>,
    _server: Server,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        Self::in_front_of(cluster, vec![cluster.url.clone()])
    }

    /// Sends each request to the next of these API servers of the cluster.
    pub(super) fn in_front_of(cluster: &Cluster, upstreams: Vec<String>) -> Self {
        let state = Arc::<State>::default();
        let (shared, tls, turn) = (state.clone(), cluster.identity.server_config(), AtomicUsize::new(0));
        let client = http_client(Some(&cluster.identity.ca));
        let server = Server::accept_at(([127, 0, 0, 1], free_port()).into(), move |stream| {
            let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream));
            loop {
                let request = read_request(&mut stream)?;
                let rule = shared.rule.read().unwrap().clone();
                let fate = rule.map_or(Fate::Pass, |rule| rule(&request));
                shared.faults.fetch_add(usize::from(!matches!(fate, Fate::Pass)), Ordering::SeqCst);
                let upstream = &upstreams[turn.fetch_add(1, Ordering::SeqCst) % upstreams.len()];
                match fate {
                    Fate::Pass => relay(&shared, &request, forward(&client, upstream, &request)?, stream.get_mut())?,
                    Fate::Refuse(status) => {
                        let (code, body) = (&status["code"], status.to_string());
                        let head = format!(
                            "HTTP/1.1 {code} -\r\ncontent-type: application/json\r\ncontent-length: {}",
                            body.len()
                        );
                        stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
                    }
                    Fate::LoseAnswer => return forward(&client, upstream, &request).map(drop),
                    Fate::Ignore => return io::copy(&mut stream, &mut io::sink()).map(drop),
                }
            }
        });
        Self { url: format!("https://{}", server.address), state, _server: server }
    }

    pub fn set(&self, rule: impl Fn(&Request) -> Fate + Send + Sync + 'static) {
        *self.state.rule.write().unwrap() = Some(Arc::new(rule));
    }

    /// Applies `fate` to the next request that matches, and to no other.
    pub fn once(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        fate: impl FnOnce() -> Fate + Send + 'static,
    ) {
        let fate = Mutex::new(Some(fate));
        self.set(move |request| {
            // The lock is held meanwhile, so that other requests which match wait for the fate.
            let mut pending = matches(request).then(|| fate.lock().unwrap());
            pending.as_mut().and_then(|fate| fate.take()).map_or(Fate::Pass, |fate| fate())
        });
    }

    /// How many requests have met a fault.
    pub fn faults(&self) -> usize {
        self.state.faults.load(Ordering::SeqCst)
    }

    /// The open watches stay open, and pass nothing on any more.
    pub fn silence_watches(&self) {
        self.state.watch_faults.lock().unwrap().push(None);
    }

    /// The open watches lose their next event, and say that their resource version is too old.
    pub fn expire_watches(&self) {
        let status =
            json!({"kind": "Status", "status": "Failure", "code": 410, "reason": "Expired", "message": "too old"});
        self.state.watch_faults.lock().unwrap().push(Some(json!({"type": "ERROR", "object": status})));
    }
}

pub fn is_watch(request: &Request) -> bool {
    request.target.contains("watch=true")
}

/// Any real write of an existing CRD.
pub fn is_crd_write(request: &Request) -> bool {
    request.method != "GET"
        && request.target.contains("/customresourcedefinitions/")
        && !request.target.contains("dryRun")
}

pub fn is_crd_apply(request: &Request) -> bool {
    request.target.contains("/customresourcedefinitions/") && request.target.contains("fieldManager=helm")
}

fn forward(
    client: &reqwest::blocking::Client,
    upstream: &str,
    request: &Request,
) -> io::Result<reqwest::blocking::Response> {
    let mut outgoing = client.request(request.method.parse().unwrap(), format!("{upstream}{}", request.target));
    for name in ["accept", "authorization", "content-type", "user-agent"] {
        if let Some(value) = request.headers.get(name) {
            outgoing = outgoing.header(name, value);
        }
    }
    outgoing.body(request.body.clone()).send().map_err(io::Error::other)
}

fn relay(
    state: &State,
    request: &Request,
    mut answer: reqwest::blocking::Response,
    client: &mut (impl Read + Write),
) -> io::Result<()> {
    let header = |name: &str| Some(format!("{name}: {}\r\n", answer.headers().get(name)?.to_str().ok()?));
    let headers: String = ["content-type", "date", "retry-after"].into_iter().filter_map(header).collect();
    client.write_all(
        format!("HTTP/1.1 {} -\r\n{headers}transfer-encoding: chunked\r\n\r\n", answer.status().as_u16()).as_bytes(),
    )?;
    let send = |client: &mut dyn Write, bytes: &[u8]| {
        client.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    };
    let (opened, mut buffer) = (state.watch_faults.lock().unwrap().len(), vec![0; 1 << 16]);
    loop {
        let count = answer.read(&mut buffer)?;
        let fault = state.watch_faults.lock().unwrap().get(opened).cloned().filter(|_| is_watch(request));
        match fault {
            Some(None) => return io::copy(client, &mut io::sink()).map(drop),
            Some(Some(event)) => return send(client, format!("{event}\n").as_bytes()).and_then(|()| send(client, b"")),
            None => send(client, &buffer[..count])?,
        }
        if count == 0 {
            return Ok(());
        }
    }
}
