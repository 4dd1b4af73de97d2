//! Keeps a client attached for a moment after its input ends, so that `echo ps | kubectl debug -i` shows the answer.

use std::time::Duration;

use berth_api::session::{Input, Inputs};
use berth_api::{JsonExt, Object};
use futures_util::StreamExt;

use super::CONTAINER_LISTS;

const LINGER: Duration = Duration::from_secs(1);

pub fn after_input(input: Inputs, pod: &Object, container: &str) -> Inputs {
    let spec = pod.content().unset("spec");
    let mut containers = CONTAINER_LISTS.iter().flat_map(|(list, _)| spec[list].items());
    // There the end of the input is passed on, and the client stays until the container ends.
    if containers.any(|it| it["name"] == container && it["stdinOnce"].flag() && !it["tty"].flag()) {
        return input;
    }
    let delayed = input.then(|next| async {
        if matches!(next, Input::CloseStdin) {
            tokio::time::sleep(LINGER).await;
        }
        next
    });
    delayed.boxed()
}
