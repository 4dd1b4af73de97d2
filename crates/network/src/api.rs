//! How pods find the API.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use berth_api::network::{API_SERVER_LABEL, SYSTEM_NAMESPACE};
use berth_api::resource::LEASES;
use berth_api::{Client, Clock, FieldSelector, JsonExt, Key, Object, Query, Status, Update, Write, hashed_suffix};
use futures_util::StreamExt;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

/// What pods call it, and so what its certificate must cover.
pub const API_NAMES: [&str; 5] =
    ["10.96.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

const LEASE_NAME: &str = "berth-api";
const LEASE_SECONDS: u64 = 9;
const RENEWAL_PAUSE: Duration = Duration::from_secs(LEASE_SECONDS / 3);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Where the `kubernetes` Service should lead, which may not be loopback. `node` is the address of a node in this process.
pub fn api_endpoint(listen: SocketAddr, node: Option<IpAddr>, machine: &[IpAddr]) -> Option<SocketAddr> {
    let (own, machine) = (listen.ip(), machine.first().copied());
    let address = match own {
        _ if own.is_loopback() => node.or(machine),
        _ if own.is_unspecified() => machine.or(node),
        _ => Some(own),
    };
    Some(SocketAddr::new(address?, listen.port()))
}

/// Passes connections on to an API that their makers cannot reach, for ever.
pub async fn relay(listener: TcpListener, api: SocketAddr) {
    loop {
        let mut client = accept(&listener).await;
        tokio::spawn(async move {
            let mut server = TcpStream::connect(api).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}

/// Waits out a lack of descriptors.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// Keeps `address` among the endpoints of the `kubernetes` Service, for as long as this runs.
///
/// One server of several renews its Lease, so that it drops out when it dies. A lone one has no need to.
pub async fn advertise(client: Arc<dyn Client>, clock: Clock, address: SocketAddr, is_one_of_several: bool) {
    let lone = Key::new(LEASES, SYSTEM_NAMESPACE, LEASE_NAME);
    if is_one_of_several {
        let key = lone.sibling(LEASES, format!("{LEASE_NAME}-{}", hashed_suffix(address.to_string(), 10)));
        // A cluster that was restored from a lone server's backup has that server's Lease.
        if let Ok(Some(lease)) = client.get(&lone).await {
            client.write(Write::delete(&lease)).await.ok();
        }
        loop {
            hold(&*client, &key, address, Some(&clock)).await.ok();
            tokio::time::sleep(RENEWAL_PAUSE).await;
        }
    }
    hold_alone(client, address, |update| !matches!(update, Update::Put(_))).await;
}

/// Puts `address` in place of the one that a lone server advertises, for as long as this runs.
pub async fn advertise_instead(client: Arc<dyn Client>, address: SocketAddr) {
    let is_held = move |lease: &Object| lease.content()["spec"]["holderIdentity"] == address.to_string();
    hold_alone(client, address, |update| !matches!(update, Update::Put(lease) if is_held(lease))).await;
}

async fn hold_alone(client: Arc<dyn Client>, address: SocketAddr, is_due: impl Fn(&Update) -> bool) {
    let (key, fields) = (Key::new(LEASES, SYSTEM_NAMESPACE, LEASE_NAME), FieldSelector::default().and_name(LEASE_NAME));
    let mut updates = client.follow(Query { namespace: SYSTEM_NAMESPACE.into(), fields, ..Query::all(LEASES) });
    while let Some(update) = updates.next().await {
        while is_due(&update) && hold(&*client, &key, address, None).await.is_err() {
            tokio::time::sleep(RENEWAL_PAUSE).await;
        }
    }
}

async fn hold(client: &dyn Client, key: &Key, address: SocketAddr, clock: Option<&Clock>) -> Result<(), Status> {
    let mut lease = json!({"metadata": {"labels": {API_SERVER_LABEL: ""}}, "spec": {"holderIdentity": address}});
    lease["spec"].set("renewTime", clock.map(|clock| clock.now().precise()));
    lease["spec"].set("leaseDurationSeconds", clock.map(|_| LEASE_SECONDS));
    let write = match client.get(key).await? {
        Some(current) => Write::amend(&current, lease),
        None => Write::create(key.clone(), lease),
    };
    client.write(write).await.map(drop)
}
