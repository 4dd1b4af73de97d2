//! Keeps a pod from taking a port away from another program on its machine, such as the API or sshd.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use berth_api::JsonExt;
use berth_lifecycle::{Fault, Machine, Pod};
use serde_json::Value;
use tokio::net::TcpSocket;

/// It must be called before any container of the pod runs, which might hold the port itself.
pub fn check(pod: &Pod, machine: &Machine) -> Result<(), Fault> {
    let spec = pod.object.content().unset("spec");
    let field = if spec["hostNetwork"].flag() { "containerPort" } else { "hostPort" };
    for list in ["initContainers", "containers"] {
        for (index, container) in spec[list].items().iter().enumerate() {
            let mut ports = container["ports"].items().iter().enumerate();
            if let Some((position, port)) = ports.find(|(_, port)| is_taken(port, machine)) {
                return Err(Fault::Config(format!(
                    "port {}/{} is in use by another program on the node; stop that, or change \
                     spec.{list}[{index}].ports[{position}].{field}",
                    port["hostPort"],
                    port["protocol"].text()
                )));
            }
        }
    }
    Ok(())
}

/// Not tried on the wildcard address, which would also clash with a stub resolver on an address of its own.
fn is_taken(port: &Value, machine: &Machine) -> bool {
    let Ok(number @ 1..) = u16::try_from(port["hostPort"].int()) else { return false };
    let own = port["hostIP"].text().parse::<IpAddr>().ok().filter(|address| !address.is_unspecified());
    let addresses = own.map_or(vec![machine.address, Ipv4Addr::LOCALHOST.into()], |address| vec![address]);
    let mut outcomes = addresses.into_iter().map(|address| bind(port["protocol"].text(), (address, number).into()));
    outcomes.any(|outcome| outcome.is_err_and(|error| error.kind() == ErrorKind::AddrInUse))
}

fn bind(protocol: &str, address: SocketAddr) -> io::Result<()> {
    match protocol {
        "TCP" => {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // Connections that linger after their server has gone do not count.
            socket.set_reuseaddr(true)?;
            socket.bind(address)
        }
        "UDP" => UdpSocket::bind(address).map(drop),
        _ => Ok(()),
    }
}
