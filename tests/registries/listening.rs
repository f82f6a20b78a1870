//! The probes and metrics, over both IP families.

use std::net::TcpListener;

use support::*;

#[test]
fn an_address_without_a_host_answers_on_both_families() {
    if TcpListener::bind("[::1]:0").is_err() {
        return skip("this host has no IPv6");
    }
    let (cluster, port) = (Cluster::start(), free_port());
    let mut operator = cluster.operator(Releases::samples()).args(&["--listen", &format!(":{port}")]).spawn();
    for address in [format!("[::1]:{port}"), format!("127.0.0.1:{port}")] {
        operator.await_ready(&format!("it answers on {address}"), || {
            let answer = http_client(None).get(format!("http://{address}/readyz")).send();
            answer.is_ok_and(|answer| answer.status().is_success())
        });
    }
}
