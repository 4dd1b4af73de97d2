//! Hands cgroup v2's controllers down from a cgroup to its children.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

const NEEDED: [&str; 2] = ["cpu", "memory"];
/// Where the processes of a container around berth go. Other programs that nest containers use the same name.
const LEAF: &str = "init";
/// Processes may fork while they are moved.
const TRIES: usize = 20;

/// Also makes room, in a container whose own processes fill the top of the hierarchy.
pub fn hand_down_from_top(top: &Path) -> io::Result<()> {
    let offered = fs::read_to_string(top.join("cgroup.controllers"))?;
    if let Some(name) = NEEDED.iter().find(|name| !offered.split_whitespace().any(|it| it == **name)) {
        return Err(io::Error::other(format!(
            "{} has no {name} controller; boot with cgroup_enable={name}, or delegate it to berth's container",
            top.display()
        )));
    }
    for _ in 0..TRIES {
        match hand_down(top) {
            // Only the machine's own root may have both processes and controllers for its children.
            Err(error) if error.kind() == ErrorKind::ResourceBusy => move_members_to_leaf(top)?,
            outcome => return outcome,
        }
    }
    hand_down(top)
}

pub fn hand_down(folder: &Path) -> io::Result<()> {
    // In one write: `cpu` alone would be accepted beside processes, and would then rule out `memory` for good.
    fs::write(folder.join("cgroup.subtree_control"), NEEDED.map(|name| format!("+{name}")).join(" "))
}

fn move_members_to_leaf(folder: &Path) -> io::Result<()> {
    let leaf = folder.join(LEAF);
    fs::create_dir_all(&leaf)?;
    for pid in fs::read_to_string(folder.join("cgroup.procs"))?.lines() {
        // It may have ended since.
        fs::write(leaf.join("cgroup.procs"), pid).ok();
    }
    Ok(())
}
