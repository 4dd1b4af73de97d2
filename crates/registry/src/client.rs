//! The in-process `Client`.

use std::sync::Arc;

use async_trait::async_trait;
use berth_api::{Action, Client, JsonExt, Key, Object, Query, Revision, Status, Update, Write, Written};
use berth_store::{Watch, WatchEvent};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use crate::{Options, Registry};

#[async_trait]
impl Client for Registry {
    async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, Status> {
        Ok(self.store.get(key))
    }

    async fn write(&self, write: Write) -> Result<Written, Status> {
        // What is applied may be in another version than the one that is stored.
        let kind = match &write.action {
            Action::Apply { object, .. } if write.subresource.is_empty() => {
                self.kinds().by_kind(object["apiVersion"].text(), object["kind"].text()).cloned()
            }
            _ => None,
        };
        self.submit(write, Options { kind, ..Options::default() }).await
    }

    async fn revision(&self) -> Result<Revision, Status> {
        Ok(self.store.revision())
    }

    fn follow(&self, query: Query) -> BoxStream<'static, Update> {
        let batches = stream::unfold((Arc::clone(&self.store), query, None::<Watch>), |(state, query, watch)| async {
            if let Some(mut watch) = watch
                && let Ok(events) = watch.next().await
            {
                return Some((events.into_iter().map(update).collect(), (state, query, Some(watch))));
            }
            let page = state.list(&query);
            let watch = state.watch(query.clone(), page.revision);
            Some((vec![Update::Reset(page.items)], (state, query, Some(watch))))
        });
        batches.flat_map(stream::iter).boxed()
    }
}

fn update(event: WatchEvent) -> Update {
    match event {
        WatchEvent::Added(object) | WatchEvent::Modified(object) => Update::Put(object),
        WatchEvent::Deleted(object) => Update::Removed(object),
    }
}
