//! Loopback ports and HTTP clients.

use std::{
    net::{TcpListener, UdpSocket},
    time::Duration,
};

use reqwest::blocking::{Client, ClientBuilder};
use rustls::crypto::CryptoProvider;

/// A TCP port that no other test, in this process or another, will be given while this process lives.
pub fn free_port() -> u16 {
    loop {
        // Below the ephemeral range, so that no outgoing connection takes the port before its server binds it.
        let port = fastrand::u16(10_000..32_000);
        // The UDP port of the same number serves as a machine-wide lock.
        if let Ok(lock) = UdpSocket::bind(("127.0.0.1", port))
            && TcpListener::bind(("127.0.0.1", port)).is_ok()
        {
            std::mem::forget(lock);
            return port;
        }
    }
}

/// A client that ignores proxy variables and trusts only the given PEM certificate, if any.
pub fn http_client(ca: Option<&str>) -> Client {
    // Only the first call in a process succeeds, which is all that is needed.
    let _ = crypto().install_default();
    let roots = ca.map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()).unwrap());
    ClientBuilder::new().no_proxy().tls_certs_only(roots).timeout(Duration::from_secs(90)).build().unwrap()
}

pub(super) fn crypto() -> CryptoProvider {
    // Deprecated for its lack of post-quantum key exchange, which loopback traffic does not need.
    #[allow(deprecated)]
    rustls::crypto::ring::default_provider()
}

/// Panics unless a source is a folder or on loopback. The built-in sources are public registries.
#[track_caller]
pub fn assert_local(source: &str) {
    assert!(!source.is_empty(), "an empty source would select a public registry");
    let Some((_, rest)) = source.split_once("://") else { return };
    let host = rest.split([':', '/']).next().unwrap_or_default();
    let loopback = host == "localhost" || host.parse::<std::net::Ipv4Addr>().is_ok_and(|ip| ip.is_loopback());
    assert!(loopback && !rest.contains('@'), "tests may only use sources on this machine, not {source}");
}
