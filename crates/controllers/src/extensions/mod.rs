//! Custom resource definitions, admission policies and APIServices.

mod definitions;
mod local_apis;
mod policies;

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![Box::new(definitions::Definitions), Box::new(local_apis::LocalApis), Box::new(policies::Policies)]
}
