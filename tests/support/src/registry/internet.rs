//! A stand-in for the internet: an HTTPS proxy on loopback that answers for a fixed list of hosts, and refuses others.
//! A client behind it looks up no name and opens no other connection.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use crate::{Handler, Identity, Request, Server, free_port, read_request, scratch, write_file};

/// A request that got through, and the status of its answer.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub status: u16,
}

impl Exchange {
    pub fn host(&self) -> &str {
        self.request.header("host")
    }

    pub fn contains(&self, text: &str) -> bool {
        let Request { target, headers, body, .. } = &self.request;
        target.contains(text)
            || headers.values().any(|value| value.contains(text))
            || String::from_utf8_lossy(body).contains(text)
    }
}

pub struct Internet {
    allowed: Arc<Mutex<Vec<String>>>,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
    proxy: Server,
    _hosts: Server,
    folder: TempDir,
}

impl Internet {
    /// One handler serves all the hosts, and tells them apart by the `host` header.
    pub fn start(hosts: &[&str], handler: impl Handler) -> Self {
        let (identity, folder) = (Identity::for_hosts(hosts), scratch());
        write_file(folder.path().join("ca.pem"), &identity.ca);
        let exchanges = Arc::<Mutex<Vec<Exchange>>>::default();
        let log = exchanges.clone();
        let server = Server::start(Some(&identity), move |request| {
            let response = handler(request.clone());
            log.lock().unwrap().push(Exchange { request, status: response.status });
            response
        });
        let allowed = Arc::new(Mutex::new(hosts.iter().map(|host| format!("{host}:443")).collect::<Vec<_>>()));
        let (targets, address) = (allowed.clone(), server.address);
        let proxy = connect_proxy(move |target| targets.lock().unwrap().contains(&target.into()).then_some(address));
        Self { allowed, exchanges, proxy, _hosts: server, folder }
    }

    /// The environment that puts a program behind it.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            // glibc then sends no DNS query, so a request that misses the proxy fails.
            ("RES_OPTIONS", "attempts:0".into()),
            ("HTTPS_PROXY", format!("http://{}", self.proxy.address)),
            ("NO_PROXY", "127.0.0.1".into()),
            ("SSL_CERT_FILE", self.folder.path().join("ca.pem").display().to_string()),
        ]
    }

    /// Takes a host off the allow-list, for new connections.
    pub fn block(&self, host: &str) {
        self.allowed.lock().unwrap().retain(|target| *target != format!("{host}:443"));
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.exchanges.lock().unwrap().clone()
    }
}

/// A proxy that tunnels each `HOST:PORT` to the loopback address that `route` gives, or refuses it.
pub fn connect_proxy(route: impl Fn(&str) -> Option<SocketAddr> + Send + Sync + 'static) -> Server {
    Server::accept_at(([127, 0, 0, 1], free_port()).into(), move |client| {
        let mut from_client = BufReader::new(&client);
        let target = read_request(&mut from_client)?.target;
        let Some(address) = route(&target).filter(|address| address.ip().is_loopback()) else {
            return (&client).write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
        };
        let upstream = TcpStream::connect(address)?;
        upstream.set_nodelay(true)?;
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &upstream, &mut &client).and_then(|_| client.shutdown(Shutdown::Both)));
            let _ = io::copy(&mut from_client, &mut &upstream);
            upstream.shutdown(Shutdown::Both)
        })
    })
}
