//! From a pod's claim to the storage behind it.

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES};
use berth_api::{JsonExt, Key, Write};
use berth_view::storage::{Claim, DATA_FINALIZER, PROVISIONER, Volume};
use serde_json::{Value, json};

use crate::persistent::Storage;
use crate::source::{Reader, Source};

impl Reader<'_> {
    /// `settings` are those of a `persistentVolumeClaim` or an `ephemeral` volume.
    pub async fn claimed(&mut self, name: &str, settings: &Value, field: &str) -> Result<Source, String> {
        let claim = self.claim(name, settings, field).await?;
        let unbound = || {
            format!(
                "persistentvolumeclaim {:?} is not bound; see its Events. If it waits for its first consumer, replace \
                 spec.nodeName with a nodeSelector",
                claim.key.name
            )
        };
        let key =
            Key::new(PERSISTENT_VOLUMES, "", claim.volume_name().filter(|_| claim.was_bound()).ok_or_else(unbound)?);
        let volume = self.get(&key).await?.map(|volume| Volume::of(&volume));
        let volume = volume.filter(|volume| volume.claim_uid() == claim.uid).ok_or_else(unbound)?;
        let (spec, named) = (volume.spec(), format!("persistentvolume {:?}", key.name));
        if spec["volumeMode"] == "Block" {
            return Err(format!("berth does not support block volumes; change spec.volumeMode of {named}"));
        }
        if !self.reaches(&volume).await? {
            return Err(format!("{named} cannot be used on node {}; change spec.nodeName", self.node.machine.name));
        }
        let options: Vec<_> = spec["mountOptions"].items().iter().map(|option| option.text().to_owned()).collect();
        if let Some(settings) = spec.get("hostPath") {
            if !options.is_empty() {
                return Err(format!("a hostPath takes no options; remove spec.mountOptions from {named}"));
            }
            Ok(Source::host(settings, format!("spec.hostPath of {named}")))
        } else if let Some(settings) = spec.get("local") {
            let filesystem = settings["fsType"].as_str().map(str::to_owned);
            let field = format!("spec.local.path of {named}");
            Ok(Source::Local { path: settings["path"].text().into(), filesystem, options, field })
        } else if volume.home().is_some() {
            let storage = Storage::of(&volume, options).map_err(|why| format!("{why} of {named}"))?;
            self.hold(&volume).await.map(|()| Source::BuiltIn(storage))
        } else {
            let is_source = |(name, value): &(&String, &Value)| {
                value.is_object() && !["capacity", "claimRef", "nodeAffinity"].contains(&name.as_str())
            };
            let kind = spec.entries().find(is_source).map_or("", |(name, _)| name);
            Err(format!(
                "berth does not support spec.{kind} of {named}; use hostPath, local or the provisioner {PROVISIONER}"
            ))
        }
    }

    async fn claim(&mut self, volume: &str, settings: &Value, field: &str) -> Result<Claim, String> {
        let given = settings["claimName"].as_str();
        let name = given.map_or_else(|| format!("{}-{volume}", self.pod.key.name), str::to_owned);
        let key = self.pod.key.sibling(PERSISTENT_VOLUME_CLAIMS, name.as_str());
        let named = format!("persistentvolumeclaim {name:?}");
        match (self.watch(&key).await?.map(|claim| Claim::of(&claim)), given) {
            (None, Some(_)) => Err(format!("{named} not found; create it, or change {field}.claimName")),
            (None, None) => Err(format!("{named} has not been made from {field} yet")),
            (Some(claim), None) if !claim.belongs_to(&self.pod) => {
                Err(format!("{named} was not created for this pod; delete it, or rename the volume"))
            }
            (Some(claim), _) => Ok(claim),
        }
    }

    /// A pod that names its node has not been past the scheduler.
    async fn reaches(&mut self, volume: &Volume) -> Result<bool, String> {
        let name = self.node.machine.name.clone();
        if let Some(home) = volume.home() {
            return Ok(home == name);
        }
        let labels = self.get(&Key::node(name.clone())).await?.map(|node| node.labels.clone());
        Ok(volume.reaches(&name, &labels.unwrap_or_default()))
    }

    /// Before any data exists, so that none is ever orphaned.
    async fn hold(&self, volume: &Volume) -> Result<(), String> {
        let (client, mut current) = (&self.node.client, volume.object.clone());
        let failed = |why| format!("cannot update {}: {why}", volume.key);
        while !current.is_deleting() && current.finalizers.iter().all(|name| name != DATA_FINALIZER) {
            let finalizers: Vec<_> = current.finalizers.iter().map(AsRef::as_ref).chain([DATA_FINALIZER]).collect();
            let write = Write::amend(&current, json!({"metadata": {"finalizers": finalizers}}));
            let Err(refusal) = client.write(write).await else { break };
            // The binder, or another pod of the claim, may have been first.
            current = match client.get(&volume.key).await {
                Ok(Some(later)) if later.uid == current.uid && later.revision > current.revision => later,
                _ => return Err(failed(refusal)),
            };
        }
        Ok(())
    }
}
