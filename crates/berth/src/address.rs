//! Where the API listens, and the names by which it is reached.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpSocket;

/// Claims the port, without listening yet: a client that connects finds a cluster that is ready.
pub fn bind(listen: &str) -> Result<TcpSocket> {
    let addresses = listen.to_socket_addrs().context("expected HOST:PORT")?;
    let address = addresses.min_by_key(SocketAddr::is_ipv6).context("that name has no address")?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    match socket.bind(address) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            Err(anyhow!("the port is in use; free it, or pass another --listen"))
        }
        outcome => Ok(outcome.map(|()| socket)?),
    }
}

pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

pub fn server_names(address: SocketAddr, listen: &str) -> Vec<String> {
    let addresses = berth_node::host_addresses().into_iter().chain([address.ip(), Ipv4Addr::LOCALHOST.into()]);
    let given = listen.rsplit_once(':').map(|(host, _)| host).filter(|host| berth_api::check_subdomain(host).is_ok());
    let names = ["localhost".into(), berth_node::host_name()].into_iter().chain(given.map(str::to_owned));
    names.chain(berth_network::API_NAMES.map(str::to_owned)).chain(addresses.map(|it| it.to_string())).collect()
}
