//! Four objects sent at once, one of them invalid. Each must take effect, or be refused by name.

use berth_api::resource::DEPLOYMENTS;
use berth_api::{JsonExt, Key, Reason};
use futures_util::future::join_all;

use crate::check::outcome::Stop;
use crate::check::stage::Stage;

const INVALID: usize = 1;

pub async fn play(stage: &Stage, name: &str) -> Result<String, Stop> {
    let keys = ["a", "b", "c", "d"].map(|letter| stage.key(DEPLOYMENTS, &format!("{name}-{letter}")));
    let send = |(index, key): (usize, _)| {
        let mut deployment = stage.pods.deployment(&keys[index].name, 0);
        deployment["spec"].set("replicas", if index == INVALID { -1 } else { 0 });
        stage.create(key, deployment)
    };
    let answers = join_all(keys.iter().enumerate().map(send)).await;
    for (index, (key, answer)) in keys.iter().zip(answers).enumerate() {
        match answer {
            Ok(()) if index == INVALID => {
                return Err(fault("InvalidAccepted", key, "has -1 replicas, and was accepted"));
            }
            Ok(()) => takes_effect(stage, key).await?,
            Err(refusal) if index != INVALID || refusal.reason != Reason::Invalid => return Err(refusal.into()),
            Err(refusal) if refusal.message.contains(key.name.as_str()) => {}
            Err(refusal) => {
                return Err(fault("RefusalNotNamed", key, &format!("was refused, but not by name: {refusal}")));
            }
        }
    }
    Ok("three Deployments took effect, and the invalid one among them was refused by name".into())
}

async fn takes_effect(stage: &Stage, key: &Key) -> Result<(), Stop> {
    if stage.get(key).await?.is_null() {
        return Err(fault("Dropped", key, "was accepted, and does not exist"));
    }
    let has_set = async || Ok(stage.labelled("apis/apps/v1/replicasets", &key.name).await?.pop().map(drop));
    stage.until(key, &format!("Deployment {} has its ReplicaSet", key.name), has_set).await
}

fn fault(symptom: &'static str, key: &Key, what: &str) -> Stop {
    Stop::fail(symptom, key, format!("Deployment {} {what}", key.name))
}
