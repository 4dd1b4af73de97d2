//! The cluster's Services, for the environment of containers. One watch serves all pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::SERVICES;
use berth_api::{Client, Key, Object, Query, Update};
use futures_util::StreamExt;
use tokio::sync::watch;

const FIRST_LIST_PATIENCE: Duration = Duration::from_secs(5);

type Known = BTreeMap<Key, Arc<Object>>;

/// `None` until the first list.
#[derive(Default)]
pub struct Services(watch::Sender<Option<Known>>);

impl Services {
    pub async fn follow(&self, client: &dyn Client) {
        let mut updates = client.follow(Query::all(SERVICES));
        while let Some(update) = updates.next().await {
            self.0.send_modify(|known| match (update, known.get_or_insert_default()) {
                (Update::Reset(all), known) => *known = all.into_iter().map(|it| (it.key.clone(), it)).collect(),
                (Update::Put(service), known) => drop(known.insert(service.key.clone(), service)),
                (Update::Removed(service), known) => drop(known.remove(&service.key)),
            });
        }
    }

    /// The `kubernetes` Service, and with `has_links` all those in `namespace`.
    pub async fn visible_from(&self, namespace: &str, has_links: bool) -> Result<Vec<Arc<Object>>, String> {
        let mut changes = self.0.subscribe();
        let listed = tokio::time::timeout(FIRST_LIST_PATIENCE, changes.wait_for(Option::is_some)).await;
        let listed = listed.ok().and_then(Result::ok);
        let known = listed.as_deref().and_then(Option::as_ref).ok_or("the node has not been able to list Services")?;
        let own = known.range(Key::new(SERVICES, namespace, "")..).map(|(_, service)| service);
        let own = own.take_while(|service| has_links && service.key.namespace == namespace);
        Ok(known.get(&Key::new(SERVICES, "default", "kubernetes")).into_iter().chain(own).cloned().collect())
    }
}
