//! A relay in front of etcd that can hold back an API server's watch of CRDs, and passes everything else.
//!
//! etcd speaks gRPC, which is HTTP/2, so the watch is one stream among others on a connection.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use super::{Server, free_port};

const CRD_KEYS: &[u8] = b"/registry/apiextensions.k8s.io/customresourcedefinitions/";
const PREFACE_BYTES: usize = 24;
const HEADER_BYTES: usize = 9;
const DATA: u8 = 0;
const WINDOW_UPDATE: u8 = 8;

pub(super) struct EtcdRelay {
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: Server,
}

#[derive(Default)]
struct State {
    is_holding: bool,
    held: Vec<(Writer, Frame)>,
}

/// Two threads write whole frames to each socket.
type Writer = Arc<Mutex<TcpStream>>;

impl EtcdRelay {
    pub fn start(etcd_url: &str) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let (shared, etcd) = (state.clone(), etcd_url.trim_start_matches("http://").to_owned());
        let server = Server::accept_at(([127, 0, 0, 1], free_port()).into(), move |client| {
            relay(client, TcpStream::connect(&etcd)?, &shared)
        });
        Self { url: format!("http://{}", server.address), state, _server: server }
    }

    pub fn hold(&self) {
        self.state.lock().unwrap().is_holding = true;
    }

    pub fn release(&self) {
        let mut state = self.state.lock().unwrap();
        state.is_holding = false;
        for (client, frame) in state.held.drain(..) {
            // An API server that has hung up lists the CRDs anew.
            let _ = frame.send(&client);
        }
    }
}

fn relay(mut client: TcpStream, mut etcd: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    etcd.set_nodelay(true)?;
    let mut preface = [0; PREFACE_BYTES];
    client.read_exact(&mut preface)?;
    etcd.write_all(&preface)?;
    let (to_client, to_etcd) = (Arc::new(Mutex::new(client.try_clone()?)), Arc::new(Mutex::new(etcd.try_clone()?)));
    let watches = Mutex::new(Vec::new());

    let mut pass_requests = || -> io::Result<()> {
        loop {
            let frame = Frame::read(&mut client)?;
            if frame.opens_watch_of_crds() {
                watches.lock().unwrap().push(frame.stream());
            }
            frame.send(&to_etcd)?;
        }
    };
    let mut pass_answers = || -> io::Result<()> {
        loop {
            let frame = Frame::read(&mut etcd)?;
            if frame.kind() != DATA || !watches.lock().unwrap().contains(&frame.stream()) {
                frame.send(&to_client)?;
                continue;
            }
            let mut state = state.lock().unwrap();
            if state.is_holding {
                // Otherwise flow control would soon stop the connection's other streams too.
                Frame::window_update(frame.payload().len().max(1)).send(&to_etcd)?;
                state.held.push((to_client.clone(), frame));
            } else {
                frame.send(&to_client)?;
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| pass_requests().or_else(|_| to_etcd.lock().unwrap().shutdown(Shutdown::Both)));
        pass_answers().or_else(|_| to_client.lock().unwrap().shutdown(Shutdown::Both))
    })
}

/// An HTTP/2 frame: three bytes of length, its kind, its flags, four bytes of stream, and the payload.
struct Frame(Vec<u8>);

impl Frame {
    fn read(from: &mut TcpStream) -> io::Result<Self> {
        let mut bytes = vec![0; HEADER_BYTES];
        from.read_exact(&mut bytes)?;
        let length = u32::from_be_bytes([0, bytes[0], bytes[1], bytes[2]]) as usize;
        bytes.resize(HEADER_BYTES + length, 0);
        from.read_exact(&mut bytes[HEADER_BYTES..])?;
        Ok(Self(bytes))
    }

    /// Lets the other side send that many more bytes on the connection.
    fn window_update(bytes: usize) -> Self {
        let header = [0, 0, 4, WINDOW_UPDATE, 0, 0, 0, 0, 0];
        Self([&header[..], &u32::try_from(bytes).unwrap().to_be_bytes()].concat())
    }

    fn send(&self, to: &Writer) -> io::Result<()> {
        to.lock().unwrap().write_all(&self.0)
    }

    fn kind(&self) -> u8 {
        self.0[3]
    }

    fn stream(&self) -> u32 {
        u32::from_be_bytes(self.0[5..HEADER_BYTES].try_into().unwrap())
    }

    fn payload(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    /// Of etcd's requests, only a watch has the key as the first field of a message within the message.
    fn opens_watch_of_crds(&self) -> bool {
        const FIRST_FIELD: u8 = 0x0a;
        /// After gRPC's five bytes, and the field's tag and length.
        const OUTERMOST_KEY: usize = 7;
        let key = self.payload().windows(CRD_KEYS.len()).take(2 * OUTERMOST_KEY).position(|bytes| bytes == CRD_KEYS);
        self.kind() == DATA && key.is_some_and(|at| at > OUTERMOST_KEY && self.payload()[at - 2] == FIRST_FIELD)
    }
}
