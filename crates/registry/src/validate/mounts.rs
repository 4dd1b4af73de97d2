//! Where a container puts its pod's volumes.

use std::collections::BTreeSet;

use berth_api::JsonExt;
use serde_json::Value;

use super::syntax::{check_descending, check_no_parent};
use super::volume::Volumes;
use super::{Field, Problems};

pub fn check(container: &Field, volumes: &Volumes, problems: &mut Problems) {
    let lists = [("volumeMounts", "mountPath"), ("volumeDevices", "devicePath")];
    for ((list, path_field), (other_list, other_path_field)) in [(lists[0], lists[1]), (lists[1], lists[0])] {
        let taken = |field| container[other_list].items().iter().map(|it| it[field].text()).collect::<BTreeSet<_>>();
        let (taken_names, taken_paths, mut paths) = (taken("name"), taken(other_path_field), BTreeSet::new());
        for entry in container.each(list) {
            let (name, path) = (entry.at("name"), entry.at(path_field));
            if problems.required(&name) && !volumes.contains_key(name.text()) {
                problems.not_found(&name);
            }
            if problems.required(&path) && !paths.insert(path.value.text()) {
                problems.invalid(&path, "must be unique");
            }
            for (field, _) in
                [(name, &taken_names), (path, &taken_paths)].iter().filter(|(it, set)| set.contains(it.text()))
            {
                problems.invalid(field, format_args!("must not also be in {other_list}"));
            }
        }
    }
    for mount in container.each("volumeMounts") {
        if let Some(expression) = mount.present("subPathExpr").filter(|_| !mount["subPath"].is_null()) {
            problems.invalid(&expression, "subPathExpr and subPath are mutually exclusive");
        }
        options(&container.child("volumeMounts", mount.value), container, problems);
    }
    for device in container.each("volumeDevices") {
        problems.text(&device.at("devicePath"), check_no_parent);
        if volumes.get(device["name"].text()) == Some(&false) {
            problems.invalid(&device.at("name"), "only a persistentVolumeClaim or ephemeral volume can be a device");
        }
    }
    problems.unique(container.each("volumeDevices").map(|device| device.at("name")));
}

fn options(mount: &Field, container: &Value, problems: &mut Problems) {
    for path in ["subPath", "subPathExpr"].iter().filter_map(|name| mount.present(name)) {
        problems.text(&path, check_descending);
    }
    if let Some(propagation) = mount.present("mountPropagation") {
        problems.one_of(&propagation, &["Bidirectional", "HostToContainer", "None"]);
        if *propagation == "Bidirectional" && !container["securityContext"]["privileged"].flag() {
            problems.forbidden(&propagation, "Bidirectional is available only to privileged containers");
        }
    }
    if let Some(recursive) = mount.present("recursiveReadOnly").filter(|mode| **mode != "Disabled") {
        problems.one_of(&recursive, &["Disabled", "Enabled", "IfPossible"]);
        if !mount["readOnly"].flag() || !matches!(mount["mountPropagation"].text(), "" | "None") {
            problems.forbidden(&recursive, "needs readOnly, and no mountPropagation");
        }
    }
}
