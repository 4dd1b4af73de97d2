//! The documents that describe an image, whether they come from an archive or a registry.

use berth_api::{JsonExt, architecture};
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Image, digest, invalid};

pub const MAX_JSON_BYTES: u64 = 8 << 20;
const MAX_LAYERS: usize = 128;
const MAX_INDEX_DEPTH: usize = 4;

/// Follows indexes down to the manifest for this machine. `fetch` turns a descriptor into its document.
/// `advice` is for when there is none.
pub fn for_this_machine(
    mut document: Value,
    advice: &str,
    mut fetch: impl FnMut(&Value) -> Result<Value, Error>,
) -> Result<Value, Error> {
    let platform_of = |choice: &Value| {
        format!(
            "{}/{}",
            choice["platform"]["os"].as_str().unwrap_or("linux"),
            choice["platform"]["architecture"].text()
        )
    };
    let ours = format!("linux/{}", architecture());
    for _ in 0..MAX_INDEX_DEPTH {
        let Some(choices) = document["manifests"].as_array() else { break };
        let fitting = choices.iter().filter(|choice| choice["platform"].is_null() || platform_of(choice) == ours);
        // The lowest variant runs on every processor of its kind.
        let Some(choice) = fitting.min_by_key(|choice| choice["platform"]["variant"].text()) else {
            let offered: Vec<_> = choices.iter().map(platform_of).filter(|name| name != "unknown/unknown").collect();
            return invalid(format!("it is for {}, and this node is {ours}; {advice}", offered.join(" and ")));
        };
        document = fetch(choice)?;
    }
    Ok(document)
}

/// The image that a configuration describes, with no name or size yet. `id` is that document's digest.
pub fn image(id: &str, config: &Value, layer_count: usize) -> Result<Image, Error> {
    let layers: Vec<_> = config["rootfs"]["diff_ids"].items().iter().map(|digest| digest.text().to_owned()).collect();
    if layers.len() != layer_count || !layers.iter().all(|digest| digest::is_well_formed(digest)) {
        return invalid("its configuration does not match its list of layers");
    }
    if !(1..=MAX_LAYERS).contains(&layers.len()) {
        return invalid(format!("it has {} layers, and must have 1 to {MAX_LAYERS}", layers.len()));
    }
    let defaults =
        Option::deserialize(&config["config"]).or_else(|error| invalid(format!("its configuration: {error}")))?;
    let architecture = config["architecture"].text().into();
    Ok(Image { id: id.into(), architecture, layers, defaults: defaults.unwrap_or_default(), ..Image::default() })
}
