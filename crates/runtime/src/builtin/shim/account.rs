//! Who the container runs as, from the pod, the image's defaults and the image's own account files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use berth_lifecycle::Fault;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use crate::builtin::run_folder::Plan;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Account {
    pub user: u32,
    pub group: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

pub fn resolve(rootfs: &Path, plan: &Plan) -> Result<Account, Fault> {
    let security = &plan.launch.security;
    let wanted = security.user.map(|user| user.to_string()).or(plan.image.defaults.user.clone()).unwrap_or_default();
    let (user_word, group_word) = wanted.split_once(':').unwrap_or((&wanted, ""));
    let user_word = if user_word.is_empty() { "0" } else { user_word };
    let unknown = |word: &str| Fault::ImageUnusable(format!("runs as {word:?}, which its account files lack"));

    let (users, groups) = (table(rootfs, "etc/passwd", 6), table(rootfs, "etc/group", 4));
    let entry = users.iter().find(|row| row[0] == user_word || row[2] == user_word);
    let user = number(user_word).or_else(|| number(&entry?[2])).ok_or_else(|| unknown(user_word))?;
    let group = match (security.group, group_word) {
        (Some(group), _) => group,
        (None, "") => entry.and_then(|row| number(&row[3])).unwrap_or(0),
        (None, word) => number(word)
            .or_else(|| number(&groups.iter().find(|row| row[0] == word)?[2]))
            .ok_or_else(|| unknown(word))?,
    };
    if security.non_root && user == 0 {
        return Err(Fault::WouldRunAsRoot);
    }
    let is_member = |row: &&Vec<String>| {
        security.image_groups && entry.is_some_and(|it| row[3].split(',').any(|name| name == it[0]))
    };
    let mut groups: Vec<_> = groups.iter().filter(is_member).filter_map(|row| number(&row[2])).collect();
    groups.extend(security.extra_groups.iter().chain([&group]));
    groups.sort_unstable();
    groups.dedup();
    Ok(Account { user, group, groups, home: entry.map_or("/", |row| &row[5]).into() })
}

/// The largest number means "leave unchanged" to the kernel, which would be root.
fn number(word: &str) -> Option<u32> {
    word.parse().ok().filter(|number| *number != u32::MAX)
}

/// The rows that have at least `columns` fields. Links in the image cannot lead out of it.
fn table(rootfs: &Path, path: &str, columns: usize) -> Vec<Vec<String>> {
    let read = || {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file =
            File::from(openat2(File::open(rootfs).ok()?, path, flags, Mode::empty(), ResolveFlags::IN_ROOT).ok()?);
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let bytes = read().unwrap_or_default();
    let row =
        |line: &str| Some(line.split(':').map(str::to_owned).collect::<Vec<_>>()).filter(|row| row.len() >= columns);
    String::from_utf8_lossy(&bytes).lines().filter_map(row).collect()
}
