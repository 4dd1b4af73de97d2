//! VolumeAttachment.

use berth_api::{JsonExt, check_subdomain};
use serde_json::Value;

use super::volume;
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::Column;
use crate::validate::{Field, Problems, volume_source_defaults};

pub struct Attachment;

impl Strategy for Attachment {
    fn default(&self, attachment: &mut Value) {
        attachment.pointer_mut("/spec/source/inlineVolumeSpec").map(volume_source_defaults);
    }

    fn validate(&self, attachment: &Field, problems: &mut Problems) {
        let (spec, source) = (attachment.at("spec"), attachment.at("spec.source"));
        driver_name(&spec.at("attacher"), problems);
        problems.text(&spec.at("nodeName"), check_subdomain);
        match (source.present("persistentVolumeName"), source.present("inlineVolumeSpec")) {
            (Some(name), None) => problems.required_text(&name, check_subdomain),
            (None, Some(inline)) => volume::check_inline(&inline, problems),
            (None, None) => problems.missing(&source, "needs persistentVolumeName or inlineVolumeSpec"),
            _ => problems.forbidden(&source, "may have only one of persistentVolumeName and inlineVolumeSpec"),
        }
    }

    fn validate_update(&self, attachment: &Field, old: &Value, problems: &mut Problems) {
        frozen(attachment, old, &["spec"], problems);
    }

    fn validate_status(&self, attachment: &Field, _old: &Value, problems: &mut Problems) {
        let metadata = attachment.at("status.attachmentMetadata");
        let bytes = metadata.entries().map(|(key, value)| key.len() + value.text().len()).sum();
        problems.at_most_bytes(&metadata, bytes, 256 << 10);
        for error in [attachment.at("status.attachError"), attachment.at("status.detachError")] {
            at_most_length(&error.at("message"), 1024, problems);
            problems.non_negative(&error.at("errorCode"));
        }
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Attacher", |it, _| it["spec"]["attacher"].text().into()),
                Column::new("PV", |it, _| it["spec"]["source"]["persistentVolumeName"].text().into()),
                Column::new("Node", |it, _| it["spec"]["nodeName"].text().into()),
                Column::new("Attached", |it, _| it["status"]["attached"].flag().into()),
                Column::AGE,
            ]
        }
    }
}
