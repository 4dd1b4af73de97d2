//! The node's nftables table, which `nft` changes in one transaction at a time.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};
use tokio::process::Command;

use crate::netfilter;
use crate::rules::{Ruleset, UdpRoutes};

pub struct Table {
    name: String,
    /// `None` if it is not known what the kernel has.
    written: Option<Ruleset>,
}

impl Table {
    pub fn new(name: String) -> Self {
        Self { name, written: None }
    }

    pub fn forget(&mut self) {
        self.written = None;
    }

    /// Writes only what differs, which keeps the clients' session affinity.
    pub async fn write(&mut self, rules: Ruleset, local_addresses: BTreeSet<Ipv4Addr>) -> Result<(), String> {
        let before = self.written.take();
        let is_current = match before.as_ref().map(|before| rules.script(&self.name, Some(before))) {
            Some(script) => script.is_empty() || nft(&script).await.is_ok(),
            None => false,
        };
        if !is_current {
            nft(&rules.script(&self.name, None)).await?;
        }
        let changed = changed_routes(&before.unwrap_or_default().udp, &rules.udp);
        self.written = Some(rules);
        if !changed.is_empty() {
            let purge = tokio::task::spawn_blocking(move || end_stale_flows(&changed, &local_addresses));
            if let Ok(Err(error)) = purge.await {
                tracing::warn!("cannot end the UDP flows to endpoints that are gone: {error}");
            }
        }
        Ok(())
    }
}

fn changed_routes(before: &UdpRoutes, after: &UdpRoutes) -> UdpRoutes {
    let changed = before.keys().chain(after.keys()).filter(|front| before.get(front) != after.get(front));
    changed.map(|front| (*front, after.get(front).cloned().unwrap_or_default())).collect()
}

/// A UDP flow has no end, so one that keeps sending would keep its first destination for ever.
fn end_stale_flows(routes: &UdpRoutes, local_addresses: &BTreeSet<Ipv4Addr>) -> std::io::Result<()> {
    netfilter::end_udp_flows(|asked, answering| {
        let is_local = asked.ip().is_loopback() || local_addresses.contains(asked.ip());
        let on_any_address = || routes.get(&(None, asked.port())).filter(|_| is_local);
        let backends = routes.get(&(Some(*asked.ip()), asked.port())).or_else(on_any_address);
        backends.is_some_and(|backends| !backends.contains(&answering))
    })
}

pub async fn remove(name: &str) -> Result<(), String> {
    if !netfilter::has_table(name) {
        return Ok(());
    }
    nft(&format!("delete table inet {name}\n")).await.map_err(|why| format!("cannot remove the table {name}: {why}"))
}

async fn nft(script: &str) -> Result<(), String> {
    let input = in_memory(script).map_err(|error| format!("cannot prepare the rules: {error}"))?;
    let output = Command::new("nft").args(["-f", "/dev/stdin"]).stdin(input).kill_on_drop(true).output().await;
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound => "the program nft is not on the PATH; install nftables".into(),
        _ => format!("cannot run nft: {error}"),
    })?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(format!("nft failed ({}): {}", output.status, complaint.lines().take(2).collect::<Vec<_>>().join(": ")))
}

/// Through a pipe, berth's death could leave `nft` with half a script, which it would commit.
fn in_memory(script: &str) -> std::io::Result<File> {
    let file = File::from(memfd_create("rules", MemfdFlags::CLOEXEC)?);
    file.write_all_at(script.as_bytes(), 0).map(|()| file)
}
