//! Volumes whose files the node writes: Secrets, ConfigMaps, the downward API and projections of them.

use std::collections::BTreeSet;

use berth_api::JsonExt;

use super::syntax::check_file_in_volume;
use super::{Field, Problems, environment};

const PROJECTIONS: [&str; 4] = ["secret", "configMap", "downwardAPI", "serviceAccountToken"];
const TOKEN_SECONDS: std::ops::RangeInclusive<i64> = 600..=1 << 32;

pub fn check(kind: &str, source: &Field, problems: &mut Problems) {
    mode(&source.at("defaultMode"), problems);
    if kind == "projected" { projected(source, problems) } else { items(kind, source, problems) }
}

fn mode(mode: &Field, problems: &mut Problems) {
    if !(0..=0o777).contains(&mode.int()) {
        problems.invalid(mode, "must be between 0 and 0777 (octal, which is 511), inclusive");
    }
}

fn items(kind: &str, source: &Field, problems: &mut Problems) {
    for item in source.each("items") {
        let item = if kind == "downwardAPI" { source.holding(item.value) } else { item };
        problems.required_text(&item.at("path"), check_file_in_volume);
        mode(&item.at("mode"), problems);
        if kind == "downwardAPI" { downward_file(&item, problems) } else { problems.all_required(&item, &["key"]) }
    }
}

fn downward_file(file: &Field, problems: &mut Problems) {
    const FIELDS: [&str; 5] =
        ["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];
    match (file.present("fieldRef"), file.present("resourceFieldRef")) {
        (Some(reference), other) => {
            environment::field_reference(&reference, &FIELDS, problems);
            other.inspect(|_| problems.invalid(file, "fieldRef and resourceFieldRef cannot both be set"));
        }
        (None, Some(reference)) if problems.required(&reference.at("containerName")) => {
            environment::resource_reference(&reference, problems);
        }
        (None, Some(_)) => {}
        (None, None) => problems.missing(file, "one of fieldRef and resourceFieldRef is required"),
    }
}

fn projected(volume: &Field, problems: &mut Problems) {
    let mut paths = BTreeSet::new();
    for source in volume.each("sources") {
        let chosen: Vec<_> = PROJECTIONS.iter().filter_map(|kind| Some((*kind, source.present(kind)?))).collect();
        if chosen.len() > 1 {
            problems.forbidden(&source, "may not specify more than 1 volume type per source");
        }
        for (kind, projection) in chosen {
            match kind {
                "serviceAccountToken" => {
                    problems.within(&projection.at("expirationSeconds"), TOKEN_SECONDS);
                    problems.required_text(&volume.child("path", &projection["path"]), check_file_in_volume);
                }
                "downwardAPI" => {}
                _ => problems.all_required(&projection, &["name"]),
            }
            items(kind, &projection, problems);
            for path in projection.value["items"].items().iter().map(|item| &item["path"]) {
                if path != "" && !paths.insert(path.text()) {
                    problems.invalid_value(volume, path, "conflicting duplicate paths");
                }
            }
        }
    }
}
