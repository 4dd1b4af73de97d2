//! The files of one log. Rotation renames the current one to the extension `1`, and that one to `2`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::logs::Record;

pub struct Part {
    pub file: File,
    /// It is not given to another file while this one is open.
    pub inode: u64,
}

/// Opens the files that are newer than the one of that inode, or else all. The oldest comes first.
pub fn parts_after(path: &Path, inode: Option<u64>) -> VecDeque<Part> {
    let open = |path: &Path| File::open(path).and_then(|file| Ok(Part { inode: file.metadata()?.ino(), file })).ok();
    let earlier = (1..).map_while(|age: u32| open(&path.with_extension(age.to_string())));
    let mut parts = VecDeque::<Part>::new();
    for part in open(path).into_iter().chain(earlier).take_while(|part| Some(part.inode) != inode) {
        // A rotation at this moment shows one file under two names.
        if parts.iter().all(|newer| newer.inode != part.inode) {
            parts.push_front(part);
        }
    }
    parts
}

/// Leaves only the last lines to be read.
pub fn skip_to_tail(parts: &mut VecDeque<Part>, mut lines: usize) -> io::Result<()> {
    for index in (0..parts.len()).rev() {
        let mut file = &parts[index].file;
        let is_newest = index + 1 == parts.len();
        // A line that is unfinished counts where it ends, unless it is the very last.
        let (_, count, is_unfinished) = pass_lines(file, usize::MAX)?;
        let count = count + usize::from(is_unfinished && is_newest);
        if count > lines {
            let (offset, ..) = pass_lines(file, count - lines)?;
            file.seek(SeekFrom::Start(offset))?;
            parts.drain(..index);
            break;
        }
        file.rewind()?;
        lines -= count;
    }
    Ok(())
}

/// Reads up to that many lines from the start. Returns their bytes, their number, and whether part of another follows.
fn pass_lines(mut file: &File, most: usize) -> io::Result<(u64, usize, bool)> {
    file.rewind()?;
    let (mut reader, mut record) = (BufReader::with_capacity(64 << 10, file), Vec::new());
    let (mut offset, mut count, mut is_unfinished) = (0, 0, false);
    while count < most && reader.read_until(b'\n', &mut record)? > 0 && record.ends_with(b"\n") {
        is_unfinished = Record::parse(&record).is_some_and(|record| !record.ends_line);
        count += usize::from(!is_unfinished);
        offset += record.len() as u64;
        record.clear();
    }
    Ok((offset, count, is_unfinished))
}
