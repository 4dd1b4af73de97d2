//! What a config comes to on this machine: files with their owners' numbers, and the links that enable or mask units.

use anyhow::{Context, Result, anyhow, ensure};
use berth_pools::config::{Account, Config, File, UNIT_FOLDER, Unit, check_unit_name};

use super::record::{Entries, Entry};
use super::root::Root;

/// In the order in which systemd looks.
const UNIT_FOLDERS: [&str; 4] =
    [UNIT_FOLDER, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
const MASK: &str = "/dev/null";

/// Sees the machine as it was before any config, so the outcome does not depend on the config that it has now.
pub struct Layout<'a> {
    pub config: &'a Config,
    pub root: &'a Root,
    pub originals: &'a Entries,
}

impl Layout<'_> {
    pub fn entries(&self) -> Result<Entries> {
        let mut entries = Entries::new();
        for (name, unit) in &self.config.units {
            entries.extend(self.links(name, unit).with_context(|| format!("unit {name:?}"))?);
        }
        for (path, file) in &self.config.files {
            entries.insert(path.clone(), self.file(path, file).with_context(|| format!("file {path:?}"))?);
        }
        Ok(entries)
    }

    fn original(&self, path: &str) -> Result<Entry> {
        self.originals.get(path).cloned().map_or_else(|| self.root.read(path), Ok)
    }

    /// As it will be once the config is written.
    fn text(&self, path: &str) -> Option<String> {
        match (self.config.files.get(path), self.originals.get(path)) {
            (Some(File { bytes, .. }), _) | (None, Some(Entry::File { bytes, .. })) => {
                Some(String::from_utf8_lossy(bytes).into())
            }
            (None, Some(_)) => None,
            (None, None) => self.root.text(path),
        }
    }

    fn file(&self, path: &str, file: &File) -> Result<Entry> {
        let original = self.original(path)?;
        if let Entry::Link(target) = &original {
            ensure!(
                target == MASK || !self.root.is_way_out(path, target)?,
                "it is a symlink that leaves the root folder"
            );
        }
        let is_same = matches!(&original, Entry::File { bytes, .. } if *bytes == file.bytes);
        ensure!(
            file.overwrites || is_same || original == Entry::Absent,
            "the node has that file, and overwrite is false"
        );
        let number = |account: &Option<Account>, table| account.as_ref().map(|it| self.number(it, table)).transpose();
        let (user, group) = (number(&file.user, "/etc/passwd")?, number(&file.group, "/etc/group")?);
        Ok(Entry::File { bytes: file.bytes.clone(), mode: file.mode, user, group })
    }

    fn number(&self, account: &Account, table: &str) -> Result<u32> {
        let name = match account {
            Account::Id(id) => return Ok(*id),
            Account::Name(name) if name == "root" => return Ok(0),
            Account::Name(name) => name,
        };
        let text = self.text(table).unwrap_or_default();
        let row = text.lines().find_map(|line| line.strip_prefix(name.as_str())?.strip_prefix(':'));
        row.and_then(|row| row.split(':').nth(1)?.parse().ok()).with_context(|| format!("{table} has no {name:?}"))
    }

    /// What `systemctl` would do, which cannot be asked here: the root need not have a systemd.
    fn links(&self, name: &str, unit: &Unit) -> Result<Entries> {
        let (mut links, own) = (Entries::new(), format!("{UNIT_FOLDER}/{name}"));
        match unit.masked {
            Some(true) => drop(links.insert(own, Entry::Link(MASK.into()))),
            Some(false) if self.original(&own)? == Entry::Link(MASK.into()) => drop(links.insert(own, Entry::Absent)),
            _ => {}
        }
        let Some(is_enabled) = unit.enabled.map(|enabled| enabled && unit.masked != Some(true)) else {
            return Ok(links);
        };
        let template =
            name.split_once('@').zip(name.rsplit_once('.')).map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
        let names = [Some(name), template.as_deref()].into_iter().flatten();
        let mut paths = names.flat_map(|name| UNIT_FOLDERS.map(|folder| format!("{folder}/{name}")));
        let Some((text, path)) = paths.find_map(|path| Some((self.text(&path)?, path))) else {
            ensure!(!is_enabled, "it is to be enabled, but neither the config nor the node has its contents");
            return Ok(links);
        };
        for (setting, other) in install_section(&text) {
            let link = match setting.as_str() {
                "WantedBy" => format!("{other}.wants/{name}"),
                "RequiredBy" => format!("{other}.requires/{name}"),
                "UpheldBy" => format!("{other}.upholds/{name}"),
                "Alias" if other != name => other.clone(),
                _ => continue,
            };
            check_unit_name(&other).map_err(|why| anyhow!("{setting}={other}: {why}"))?;
            let entry = if is_enabled { Entry::Link(path.clone()) } else { Entry::Absent };
            links.insert(format!("{UNIT_FOLDER}/{link}"), entry);
        }
        Ok(links)
    }
}

/// Each setting of `[Install]`, once for each of its words.
fn install_section(unit: &str) -> Vec<(String, String)> {
    let (mut settings, mut is_inside) = (Vec::new(), false);
    for line in unit.replace("\\\n", " ").lines().map(str::trim) {
        if line.starts_with('[') {
            is_inside = line == "[Install]";
        } else if let Some((name, words)) = line.split_once('=').filter(|_| is_inside) {
            // An empty value resets the list.
            settings.retain(|(earlier, _)| !words.is_empty() || earlier != name.trim());
            settings.extend(words.split_whitespace().map(|word| (name.trim().to_owned(), word.to_owned())));
        }
    }
    settings
}
