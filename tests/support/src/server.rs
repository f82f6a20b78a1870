//! A small blocking HTTP/1.1 server, for the stand-in webhook and for sources.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use rustls::{ServerConnection, StreamOwned};

use super::{Identity, free_port};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and query, or the whole URL if the client takes this server for a proxy.
    pub target: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// A field of the form of a POST, or else of the query. Empty if it is absent.
    pub fn field(&self, name: &str) -> String {
        let query = self.target.split_once('?').unwrap_or_default().1;
        let encoded = if self.method == "POST" { &self.body } else { query.as_bytes() };
        url::form_urlencoded::parse(encoded).find(|(key, _)| key == name).unwrap_or_default().1.into()
    }
}

pub struct Response {
    pub status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    pub fn json(status: u16, body: serde_json::Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

/// Serves until it is dropped, which also cuts its open connections.
pub struct Server {
    pub address: SocketAddr,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

pub trait Handler: Fn(Request) -> Response + Send + Sync + 'static {}
impl<F: Fn(Request) -> Response + Send + Sync + 'static> Handler for F {}

impl Server {
    /// Serves on a free loopback port, with TLS if there is an identity.
    pub fn start(identity: Option<&Identity>, handler: impl Handler) -> Self {
        Self::start_at(([127, 0, 0, 1], free_port()).into(), identity, handler)
    }

    pub fn start_at(address: SocketAddr, identity: Option<&Identity>, handler: impl Handler) -> Self {
        let (tls, handler) = (identity.map(Identity::server_config), Arc::new(handler));
        Self::accept_at(address, move |stream| match &tls {
            Some(tls) => converse(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), &*handler),
            None => converse(stream, &*handler),
        })
    }

    /// Hands each TCP connection to `serve`, on a thread of its own.
    pub fn accept_at(address: SocketAddr, serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        assert!(address.ip().is_loopback(), "{address} is not on loopback");
        let listener = TcpListener::bind(address).unwrap_or_else(|error| panic!("{address}: {error}"));
        let stopping = Arc::new(AtomicBool::new(false));
        let (serve, stop) = (Arc::new(serve), stopping.clone());
        let acceptor = thread::spawn(move || {
            let mut open: Vec<(JoinHandle<()>, TcpStream)> = Vec::new();
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(Ordering::SeqCst)) {
                let _ = stream.set_nodelay(true);
                let (serve, handle) = (serve.clone(), stream.try_clone().unwrap());
                let worker = thread::spawn(move || {
                    // A client that hangs up or speaks another protocol is no failure of the server's.
                    let _ = stream.try_clone().and_then(|stream| serve(stream));
                    let _ = stream.shutdown(Shutdown::Both);
                });
                open.retain(|(worker, _)| !worker.is_finished());
                open.push((worker, handle));
            }
            open.iter().for_each(|(_, stream)| drop(stream.shutdown(Shutdown::Both)));
        });
        Self { address, stopping, acceptor: Some(acceptor) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // Wakes the acceptor.
        let _ = TcpStream::connect(self.address);
        let _ = self.acceptor.take().map(JoinHandle::join);
    }
}

fn converse(stream: impl Read + Write, handler: &impl Handler) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream)?;
        let wants_body = request.method != "HEAD";
        let Response { status, headers, body } = handler(request);
        let mut message =
            format!("HTTP/1.1 {status} -\r\n{headers}content-length: {}\r\n\r\n", body.len()).into_bytes();
        if wants_body {
            message.extend(body);
        }
        stream.get_mut().write_all(&message)?;
        stream.get_mut().flush()?;
    }
}

pub fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    // A client that tries TLS first must be turned away at once, and its greeting need not hold a line end.
    if !stream.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let head: Vec<String> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut start = head.first().ok_or(io::ErrorKind::InvalidData)?.split(' ').map(String::from);
    let fields = head[1..].iter().filter_map(|line| line.split_once(':'));
    let headers: HashMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.trim().to_string())).collect();
    let mut body = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    stream.read_exact(&mut body)?;
    Ok(Request { method: start.next().unwrap_or_default(), target: start.next().unwrap_or_default(), headers, body })
}
