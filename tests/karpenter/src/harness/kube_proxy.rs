//! Passes connections from the webhook's port at the Service's ClusterIP to the Pods that are ready.

use std::{
    io,
    net::{Shutdown, SocketAddr, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use support::*;

use super::{NAME, NAMESPACE};

#[derive(Default)]
pub struct KubeProxy {
    server: Option<Server>,
    /// Loopback ports.
    endpoints: Arc<Mutex<Vec<u16>>>,
}

impl KubeProxy {
    /// Listens for as long as the Service has a webhook port.
    pub fn sync(&mut self, api: &Api, endpoints: Vec<u16>) -> Result<(), Refusal> {
        *self.endpoints.lock().unwrap() = endpoints;
        let wanted = webhook_address(api)?;
        if self.server.as_ref().map(|server| server.address) != wanted {
            let endpoints = self.endpoints.clone();
            self.server = wanted.map(|address| Server::accept_at(address, move |client| forward(client, &endpoints)));
        }
        Ok(())
    }
}

/// Where the API server dials the webhook, if the Service exists and has that port.
pub fn webhook_address(api: &Api) -> Result<Option<SocketAddr>, Refusal> {
    let service = match api.try_get(&format!("/api/v1/namespaces/{NAMESPACE}/services/{NAME}")) {
        Err(Refusal { code: 404, .. }) => return Ok(None),
        answer => answer?,
    };
    let port = items(&service["spec"]["ports"]).iter().find(|port| port["name"] == "https-webhook");
    Ok(port.map(|port| format!("{}:{}", text(&service["spec"]["clusterIP"]), port["port"]).parse().unwrap()))
}

fn forward(client: TcpStream, endpoints: &Mutex<Vec<u16>>) -> io::Result<()> {
    let port = *endpoints.lock().unwrap().first().ok_or(io::ErrorKind::ConnectionRefused)?;
    let pod = TcpStream::connect(("127.0.0.1", port))?;
    pod.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| copy_until_closed(&client, &pod));
        copy_until_closed(&pod, &client);
    });
    Ok(())
}

fn copy_until_closed(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Both);
}
