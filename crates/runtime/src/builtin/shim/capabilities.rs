//! Which capabilities a container gets, and how a process sheds the others.

use std::collections::BTreeSet;
use std::io;

use berth_lifecycle::{Fault, Security};
use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::account::Account;
use crate::builtin::cgroup;

/// The usual set, less MKNOD: on cgroup v2 nothing here filters devices.
const DEFAULT: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE NET_RAW SETFCAP SETGID \
                       SETPCAP SETUID SYS_CHROOT";

pub fn held() -> CapabilitySet {
    thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.permitted)
}

pub fn granted(security: &Security) -> Result<CapabilitySet, Fault> {
    if security.privileged {
        return Ok(held());
    }
    let plain = |names: &[String]| -> BTreeSet<_> {
        names.iter().map(|name| name.to_uppercase().trim_start_matches("CAP_").to_owned()).collect()
    };
    let (mut added, dropped) = (plain(&security.added_capabilities), plain(&security.dropped_capabilities));
    let available = if cgroup::is_unified() { held() - CapabilitySet::MKNOD } else { held() };
    let wants_all = added.remove("ALL");
    if let Some(name) = added.iter().find(|name| !available.iter_names().any(|(known, _)| known == *name)) {
        return Err(Fault::Config(format!(
            "this node cannot grant the capability {name}; change securityContext.capabilities.add"
        )));
    }
    let is_default = |name: &str| DEFAULT.split_whitespace().any(|default| default == name);
    let is_wanted = |name: &str| added.contains(name) || (!dropped.contains("ALL") && (wants_all || is_default(name)));
    Ok(available.iter_names().filter(|(name, _)| is_wanted(name) && !dropped.contains(*name)).map(|it| it.1).collect())
}

/// Makes this process, which has one thread, that user with those capabilities.
pub fn step_down(account: &Account, kept: CapabilitySet) -> io::Result<()> {
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)).filter(|it| !kept.contains(*it)) {
        if thread::capability_is_in_bounding_set(capability).unwrap_or(false) {
            thread::remove_capability_from_bounding_set(capability)?;
        }
    }
    let (user, group) = (Uid::from_raw(account.user), Gid::from_raw(account.group));
    thread::set_thread_groups(&account.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_keep_capabilities(true)?;
    thread::set_thread_res_uid(user, user, user)?;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}
