//! Writes files as an OCI archive of one layer. The same files always give the same bytes.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::reference::Reference;
use crate::{Error, digest, invalid};

pub enum Packed {
    Bytes(Vec<u8>),
    /// A copy of this file, that anyone may run.
    Executable(PathBuf),
}

/// `name` has no tag or digest. Returns it with the image's digest.
pub fn pack<'a>(
    files: impl IntoIterator<Item = (&'a String, &'a Packed)>,
    name: &str,
    architecture: &str,
    archive: impl Write,
) -> Result<String, Error> {
    Reference::parse(name)?;
    if name.contains('@') || name.rsplit('/').next().is_some_and(|last| last.contains(':')) {
        return invalid(format!("{name:?} has a tag or a digest; leave that out"));
    }
    let mut layer = tar::Builder::new(tempfile::tempfile()?);
    for (path, content) in files {
        match content {
            Packed::Bytes(bytes) => append(&mut layer, path, 0o644, bytes.len() as u64, &bytes[..])?,
            Packed::Executable(file) => append(&mut layer, path, 0o755, file.metadata()?.len(), File::open(file)?)?,
        }
    }
    let mut layer = layer.into_inner()?;
    let layer_bytes = layer.stream_position()?;
    layer.rewind()?;
    let layer_digest = digest::of_content(&layer)?;
    layer.rewind()?;

    let mut archive = tar::Builder::new(archive);
    append(&mut archive, &blob_path(&layer_digest), 0o644, layer_bytes, layer)?;
    let rootfs = json!({"type": "layers", "diff_ids": [layer_digest]});
    let config = json!({"architecture": architecture, "os": "linux", "config": {}, "rootfs": rootfs});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type("manifest.v1+json"),
        "config": append_blob(&mut archive, "config.v1+json", &config)?,
        "layers": [{"mediaType": media_type("layer.v1.tar"), "digest": layer_digest, "size": layer_bytes}],
    });
    let mut entry = append_blob(&mut archive, "manifest.v1+json", &manifest)?;
    let pinned = format!("{name}@{}", entry["digest"].as_str().unwrap_or_default());
    entry["annotations"] = json!({"io.containerd.image.name": pinned});
    append_json(&mut archive, "index.json", &json!({"schemaVersion": 2, "manifests": [entry]}))?;
    append_json(&mut archive, "oci-layout", &json!({"imageLayoutVersion": "1.0.0"}))?;
    archive.into_inner()?.flush()?;
    Ok(pinned)
}

fn media_type(ending: &str) -> String {
    format!("application/vnd.oci.image.{ending}")
}

fn blob_path(digest: &str) -> String {
    format!("blobs/sha256/{}", digest::hex(digest))
}

/// Returns its descriptor.
fn append_blob(archive: &mut tar::Builder<impl Write>, kind: &str, document: &Value) -> io::Result<Value> {
    let text = document.to_string();
    let digest = digest::of(text.as_bytes());
    append_json(archive, &blob_path(&digest), document)?;
    Ok(json!({"mediaType": media_type(kind), "digest": digest, "size": text.len()}))
}

fn append_json(archive: &mut tar::Builder<impl Write>, path: &str, document: &Value) -> io::Result<()> {
    let text = document.to_string();
    append(archive, path, 0o644, text.len() as u64, text.as_bytes())
}

fn append(tar: &mut tar::Builder<impl Write>, path: &str, mode: u32, bytes: u64, content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    tar.append_data(&mut header, path, content.take(bytes))
}
