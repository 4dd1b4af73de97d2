//! Brings back the `kubernetes` Service, which `kubectl delete all --all` takes with it.

use berth_api::allocation::kubernetes_service;
use berth_api::resource::SERVICES;
use berth_api::{Key, Write};
use berth_view::{Context, Decider, Decision, Delta, View};

pub struct KubernetesService;

impl Decider for KubernetesService {
    fn name(&self) -> &'static str {
        "kubernetes-service-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        if delta.change.removed && delta.key().resource == SERVICES && *delta.key() == kubernetes_service().0 {
            due.push(delta.key().clone());
        }
    }

    fn decide(&mut self, _key: &Key, context: &mut Context) -> Decision {
        let (key, service) = kubernetes_service();
        if context.view.get(&key).is_some() { Decision::default() } else { Write::create(key, service).into() }
    }
}
