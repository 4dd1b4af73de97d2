//! `berth image`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use berth_image::Images;
use serde_json::{Value, json};

use crate::data_dir::{DataDir, DataDirFlag};
use crate::output::{note, say, table};

#[derive(clap::Subcommand)]
pub enum Image {
    /// Load `docker save` or OCI archives, whether or not the cluster is up
    #[command(after_help = "Example:\n  docker save busybox:1.37 | berth image import -")]
    Import {
        #[command(flatten)]
        data: DataDirFlag,
        /// The name for the archive's only image, in place of its own
        #[arg(long)]
        name: Option<String>,
        /// A tar file, plain, gzip or zstd; `-` is standard input
        #[arg(required = true, value_name = "ARCHIVE")]
        archives: Vec<PathBuf>,
    },
    /// List the images that pods can run
    #[command(after_help = "Example:\n  berth image list -o json")]
    List {
        #[command(flatten)]
        data: DataDirFlag,
        #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
        output: Option<String>,
    },
}

impl Image {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Import { data, name, archives } => {
                ensure!(crate::is_root(), "importing an image needs root, because its files keep their owners");
                let images = DataDir::create(&data.path()?)?.images();
                let one = |path: &PathBuf| {
                    import(&images, path, name.as_deref()).with_context(|| format!("cannot import {}", path.display()))
                };
                archives.iter().try_for_each(one)
            }
            Self::List { data, output } => list(&data.path()?, output.is_some()),
        }
    }
}

fn import(images: &Images, path: &Path, name: Option<&str>) -> Result<()> {
    let archive: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    images.import(archive, name)?.iter().for_each(|image| say(format_args!("Imported {}", image.name)));
    Ok(())
}

fn list(path: &Path, as_json: bool) -> Result<()> {
    let listed = DataDir::existing(path)?.map_or(Ok(Vec::new()), |data| data.images().list());
    let listed = listed.with_context(|| format!("cannot list the images in {}", path.display()))?;
    let images: Vec<_> = listed
        .into_iter()
        .filter_map(|image| image.inspect_err(|error| note(format_args!("warning: {error}"))).ok())
        .collect();
    if as_json {
        say(images
            .iter()
            .map(|image| json!({"name": image.name, "id": image.id, "sizeBytes": image.size_bytes}))
            .collect::<Value>());
    } else {
        let row = |image: berth_image::Image| {
            [
                image.name,
                image.id.chars().skip("sha256:".len()).take(12).collect(),
                format!("{:.1} MiB", image.size_bytes as f64 / 1_048_576.0),
            ]
        };
        say(table(
            &[["NAME", "ID", "SIZE"].map(String::from)]
                .into_iter()
                .chain(images.into_iter().map(row))
                .collect::<Vec<_>>(),
        ));
    }
    Ok(())
}
