//! Objects are stored in one version, and shown in whichever a client asks for.

use std::sync::Arc;

use berth_api::{Draft, JsonExt, Kind, Object, Reason, Status};
use serde_json::Value;

use crate::{Registry, custom, strategy};

impl Registry {
    /// Stored objects as `kind` shows them. It costs nothing where that is how they are stored.
    pub async fn present(&self, kind: &Arc<Kind>, objects: Vec<Arc<Object>>) -> Result<Vec<Arc<Object>>, Status> {
        let strategy = strategy::of(self, kind);
        if !strategy.defaults_on_read() && objects.iter().all(|object| object.type_meta().0 == kind.api_version) {
            return Ok(objects);
        }
        let values = self.convert(objects.iter().map(|object| object.value()).collect(), kind).await?;
        let encode = |(mut value, stored): (Value, &Arc<Object>)| {
            if strategy.defaults_on_read() {
                strategy.default(&mut value);
            }
            let draft = Draft::new(&stored.key.resource, &value)
                .map_err(|error| Reason::InternalError.because(error.to_string()))?;
            Ok(Arc::new(draft.at(stored.revision)))
        };
        values.into_iter().zip(&objects).map(encode).collect()
    }

    pub(crate) async fn present_one(&self, kind: &Arc<Kind>, object: Arc<Object>) -> Result<Arc<Object>, Status> {
        Ok(self.present(kind, vec![object.clone()]).await?.pop().unwrap_or(object))
    }

    pub(crate) async fn convert(&self, mut objects: Vec<Value>, to: &Kind) -> Result<Vec<Value>, Status> {
        if to.custom.is_some() {
            return custom::convert(self, objects, to).await;
        }
        for object in objects.iter_mut().filter(|object| object["apiVersion"] != to.api_version.as_str()) {
            strategy::workloads::convert(object, to);
            strategy::cluster::convert(object, to);
            object.set("apiVersion", to.api_version.as_str());
            crate::call::normalize(object, to.schema)?;
        }
        Ok(objects)
    }
}
