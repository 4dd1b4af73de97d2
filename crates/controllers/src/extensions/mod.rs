//! Custom resource definitions, admission policies and APIServices.

mod definitions;
mod local_apis;
mod policies;

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![definitions(), Box::new(local_apis::LocalApis), Box::new(policies::Policies)]
}

pub fn definitions() -> Box<dyn Decider> {
    Box::new(definitions::Definitions)
}
