//! Turns what is followed into changes, as a view takes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Change, FieldSelector, Key, Object, Query, Reason, Status, Update};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Remote;
use super::follower::Follower;
use crate::output::note;

type Objects = BTreeMap<Key, Arc<Object>>;

/// The objects of one resource, in all namespaces.
#[derive(Clone)]
pub struct Scope {
    pub resource: &'static str,
    /// A field selector, or empty.
    pub fields: String,
}

impl Scope {
    pub fn all(resource: &'static str) -> Self {
        Self { resource, fields: String::new() }
    }

    fn query(&self) -> Result<Query, Status> {
        let fields =
            FieldSelector::parse(self.resource, &self.fields).map_err(|why| Reason::BadRequest.because(why))?;
        Ok(Query { fields, ..Query::all(self.resource) })
    }
}

struct Mirror {
    known: Objects,
    changes: UnboundedSender<Change>,
}

impl Remote {
    /// The objects as they are now, and then their changes. Only the changes within one scope are in order.
    pub async fn mirror(&self, scopes: Vec<Scope>) -> Result<(Vec<Arc<Object>>, UnboundedReceiver<Change>), Status> {
        let (mut objects, (sender, receiver)) = (Vec::new(), unbounded_channel());
        for scope in scopes {
            let mut follower = Follower::new(self.clone(), scope.query()?);
            if let Update::Reset(first) = follower.try_next().await? {
                objects.extend(first.iter().cloned());
                tokio::spawn(Mirror { known: by_key(first), changes: sender.clone() }.follow(follower));
            }
        }
        Ok((objects, receiver))
    }

    /// Also gives the list's `resourceVersion`.
    pub async fn list(&self, scope: &Scope) -> Result<(Objects, String), Status> {
        self.snapshot(&scope.query()?).await.map(|(objects, version)| (by_key(objects), version))
    }
}

fn by_key(objects: Vec<Arc<Object>>) -> Objects {
    objects.into_iter().map(|object| (object.key.clone(), object)).collect()
}

impl Mirror {
    async fn follow(mut self, mut follower: Follower) {
        let report = |query: &Query, status: Status| {
            note(format_args!("Cannot watch {}, and will keep trying: {status}", query.resource));
        };
        while !self.changes.is_closed() {
            match follower.next(report).await {
                Update::Reset(all) => self.catch_up(by_key(all)),
                Update::Put(object) => self.publish(object, false),
                Update::Removed(object) => self.publish(object, true),
            }
        }
    }

    /// Publishes the difference.
    fn catch_up(&mut self, current: Objects) {
        let is_gone = |known: &&Arc<Object>| current.get(&known.key).is_none_or(|object| object.uid != known.uid);
        let gone: Vec<_> = self.known.values().filter(is_gone).cloned().collect();
        gone.into_iter().for_each(|object| self.publish(object, true));
        for (key, object) in current {
            if self.known.get(&key).is_none_or(|known| known.revision != object.revision) {
                self.publish(object, false);
            }
        }
    }

    fn publish(&mut self, object: Arc<Object>, removed: bool) {
        let key = object.key.clone();
        let previous = if removed { self.known.remove(&key) } else { self.known.insert(key, object.clone()) };
        drop(self.changes.send(Change { object, previous, removed }));
    }
}
