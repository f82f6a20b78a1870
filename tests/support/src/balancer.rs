//! One address in front of two API servers, as a managed control plane has.

use std::{
    any::Any,
    io,
    net::{Shutdown, TcpStream},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use super::{Cluster, Proxy, SecondServer, Server, free_port};

/// Round robin, with no health check. Give its `url` to [`super::Invocation::via`].
pub struct Balancer {
    pub url: String,
    _server: Box<dyn Any + Send + Sync>,
}

impl Balancer {
    /// A network load balancer: all requests of a connection reach one server.
    pub fn by_connection(cluster: &Cluster, second: &SecondServer) -> Self {
        let addresses = [&cluster.url, &second.url].map(|url| url.trim_start_matches("https://").to_owned());
        let turn = AtomicUsize::new(0);
        let server = Server::accept_at(([127, 0, 0, 1], free_port()).into(), move |client| {
            let upstream = TcpStream::connect(&addresses[turn.fetch_add(1, Ordering::SeqCst) % addresses.len()])?;
            upstream.set_nodelay(true)?;
            thread::scope(|scope| {
                scope.spawn(|| pass_on(&client, &upstream));
                pass_on(&upstream, &client)
            })
        });
        Self { url: format!("https://{}", server.address), _server: Box::new(server) }
    }

    /// A proxy that ends TLS, and chooses a server for each request.
    pub fn by_request(cluster: &Cluster, second: &SecondServer) -> Self {
        let proxy = Proxy::in_front_of(cluster, vec![cluster.url.clone(), second.url.clone()]);
        Self { url: proxy.url.clone(), _server: Box::new(proxy) }
    }
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let _ = io::copy(&mut from, &mut to);
    to.shutdown(Shutdown::Both)
}
