//! Folders that a layer implies by a file's path, without listing them.
//!
//! They must keep the owner and mode that lower layers gave them, but overlayfs shows those of the topmost. Images share
//! layers, so an image that needs it gets one more layer that puts this right.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

use crate::layer::{self, IMPLIED_MARK, OPAQUE_MARK};
use crate::{Error, Image, Images, digest};

#[derive(Clone, Copy, PartialEq)]
struct Access {
    mode: u32,
    user: u32,
    group: u32,
}

struct Folder {
    meant: Access,
    shown: Access,
}

/// By path in the image. What is inside a folder follows it.
#[derive(Default)]
struct Folders(BTreeMap<PathBuf, Folder>);

impl Images {
    /// The image's layers must be unpacked.
    pub(crate) fn restore_parents(&self, image: &mut Image) -> Result<(), Error> {
        let mut folders = Folders::default();
        self.layer_folders(image).iter().rev().try_for_each(|layer| folders.stack(layer))?;
        let Some(content) = folders.corrections()? else { return Ok(()) };
        let scratch = tempfile::tempdir_in(self.folder("scratch")?)?;
        let (file, layer) = (scratch.path().join("layer.tar"), digest::of(&content));
        fs::write(&file, content)?;
        layer::unpack(&file, &layer, &self.folder("layers")?, scratch.path())?;
        image.layers.push(layer);
        Ok(())
    }
}

fn has_mark(folder: &Path, mark: &str) -> bool {
    rustix::fs::lgetxattr(folder, mark, &mut [0_u8; 1][..]).is_ok()
}

impl Folders {
    fn stack(&mut self, layer: &Path) -> io::Result<()> {
        let mut pending = vec![PathBuf::new()];
        while let Some(parent) = pending.pop() {
            for entry in fs::read_dir(layer.join(&parent))? {
                let entry = entry?;
                let path = parent.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    self.add(&path, &entry)?;
                    pending.push(path);
                } else {
                    self.remove(&path);
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, entry: &fs::DirEntry) -> io::Result<()> {
        let found = entry.metadata()?;
        let shown = Access { mode: found.mode() & 0o7777, user: found.uid(), group: found.gid() };
        let lower = self.0.get(path).filter(|_| has_mark(&entry.path(), IMPLIED_MARK));
        let meant = lower.map_or(shown, |lower| lower.meant);
        if has_mark(&entry.path(), OPAQUE_MARK) {
            self.remove(path);
        }
        self.0.insert(path.into(), Folder { meant, shown });
        Ok(())
    }

    fn remove(&mut self, folder: &Path) {
        let paths = self.0.range(folder.to_owned()..).map(|(path, _)| path);
        for path in paths.take_while(|path| path.starts_with(folder)).cloned().collect::<Vec<_>>() {
            self.0.remove(&path);
        }
    }

    /// A tar archive of the folders that show wrongly, and of those above them.
    fn corrections(&self) -> io::Result<Option<Vec<u8>>> {
        let wrong = self.0.iter().filter(|(_, folder)| folder.meant != folder.shown);
        let needed: BTreeSet<_> = wrong.flat_map(|(path, _)| path.ancestors()).collect();
        let mut builder = tar::Builder::new(Vec::new());
        for (path, Folder { meant, .. }) in needed.iter().filter_map(|path| self.0.get_key_value(*path)) {
            let mut header = Header::new_gnu();
            header.set_entry_type(EntryType::Directory);
            header.set_size(0);
            header.set_mode(meant.mode);
            header.set_uid(meant.user.into());
            header.set_gid(meant.group.into());
            builder.append_data(&mut header, path, io::empty())?;
        }
        (!needed.is_empty()).then(|| builder.into_inner()).transpose()
    }
}
