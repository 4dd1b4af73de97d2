//! Lets a command go on after its client has left, so that a broken connection does not stop it halfway.

use berth_api::session::{Output, Outputs};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

/// A command that writes this much for nobody is of the kind that never ends.
const MAX_UNHEARD_BYTES: usize = 16 << 20;

pub fn outliving_client(mut outputs: Outputs) -> Outputs {
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut unheard = 0;
        while unheard < MAX_UNHEARD_BYTES
            && let Some(output) = outputs.next().await
        {
            if let Err(mpsc::error::SendError(Output::Stdout(bytes) | Output::Stderr(bytes))) =
                sender.send(output).await
            {
                unheard += bytes.len();
            }
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}
