//! Assigning a pod to a node, once.

use berth_api::{Condition, JsonExt, Status, Written, check_subdomain};
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;
use crate::validate::{Field, Problems};

impl Call<'_> {
    pub async fn bind(&mut self, mut binding: Value) -> Result<Written, Status> {
        self.accept(&mut binding)?;
        self.mutate(Operation::Create, &mut binding, None).await?;
        let (mut problems, root) = (Problems::default(), Field::root(&binding));
        problems.one_of(&root.at("target.kind"), &["Node"]);
        problems.required_text(&root.at("target.name"), check_subdomain);
        crate::validate::labels_and_annotations(&root.at("metadata"), &mut problems);
        self.refuse(problems, &self.key.name)?;
        self.approve(Operation::Create, &binding, None).await?;
        loop {
            let current = self.current().await?;
            self.check_uid(&current, binding["metadata"]["uid"].text())?;
            self.check_revision(&current, binding["metadata"]["resourceVersion"].text())?;
            let mut pod = current.content();
            if let Some(obstacle) = obstacle(&pod) {
                return Err(Status::conflict(&self.key, format!("pod {} {obstacle}", self.key.name)));
            }
            pod["spec"].set("nodeName", binding["target"]["name"].clone());
            for (key, value) in binding["metadata"]["annotations"].entries() {
                pod["metadata"]["annotations"].set(key, value.clone());
            }
            pod["status"].unset("nominatedNodeName");
            let scheduled = Condition::new("PodScheduled", true, "", "").set_in(&mut pod["status"], self.now);
            scheduled["lastProbeTime"] = Value::Null;
            if let Some(bound) = self.commit(Some(&current), pod, current.managed_fields(), false).await? {
                return Ok(self.succeeded(bound));
            }
        }
    }
}

fn obstacle(pod: &Value) -> Option<String> {
    match pod["spec"]["nodeName"].as_str() {
        Some(node) => Some(format!("is already assigned to node {node:?}")),
        None if !pod["metadata"]["deletionTimestamp"].is_null() => Some("is being deleted".into()),
        None if !pod["spec"]["schedulingGates"].is_null() => Some("still has spec.schedulingGates".into()),
        None => None,
    }
}
