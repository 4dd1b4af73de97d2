//! Snapshots from and to etcd.

use std::time::Duration;

use berth_api::Time;
use prost::Message;
use tokio::time::{Instant, sleep};

use super::layout::{self, CHARTER, Charter, HEAD, KEYS, LEADER, OBJECTS, path_of};
use super::members::{Fault, Members, RETRY_PAUSE};
use super::term::LEASE_SECONDS;
use super::wire::{Condition, Entries, Operation, Outcome, RANGE, Range, TRANSACT, Transaction};
use crate::{Cipher, OpenError, Snapshot};

/// Within etcd's default limits for one transaction.
const MAX_BATCH: usize = 100;
const MAX_BATCH_BYTES: usize = 512 << 10;

impl Snapshot {
    pub async fn of_etcd(members: &Members, cipher: &Cipher) -> Result<Self, OpenError> {
        let contents = layout::read(members, cipher, |draft, _| draft).await?;
        Ok(Self { revision: contents.revision, keys: contents.keys, objects: contents.objects })
    }

    /// The charter says that the cluster is not whole from the first write to the last.
    pub async fn restore_to_etcd(
        &self,
        members: &Members,
        cipher: &Cipher,
        now: Time,
        may_replace: bool,
    ) -> Result<(), OpenError> {
        let (found, revision) = Charter::read(members).await?;
        let mut charter = found.unwrap_or_default();
        if charter.is_whole && !may_replace {
            return Err(OpenError::Occupied { place: members.to_string() });
        }
        self.check_fits(members, cipher).await?;
        await_no_leader(members).await?;
        charter.offset = charter.offset.max(self.restart_revision(now).saturating_sub(revision.unsigned_abs()));
        charter.is_whole = false;
        charter.written = write(members, charter, vec![charter.put()]).await?;
        write(members, charter, [KEYS, OBJECTS].map(|folder| Operation::deleting(Range::under(folder))).into()).await?;

        let keys = self
            .keys
            .iter()
            .map(|(name, pem)| cipher.seal_key(pem).map(|it| Operation::putting(&format!("{KEYS}{name}"), it)));
        let objects = self
            .objects
            .iter()
            .map(|draft| cipher.seal_object(draft).map(|it| Operation::putting(&path_of(draft.key()), it)));
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for put in keys.chain(objects) {
            let put = put.map_err(|error| members.unusable(error))?;
            bytes += put.encoded_len();
            if batch.len() == MAX_BATCH || bytes > MAX_BATCH_BYTES {
                write(members, charter, std::mem::take(&mut batch)).await?;
                bytes = put.encoded_len();
            }
            batch.push(put);
        }
        write(members, charter, batch).await?;
        let whole = Charter { is_whole: true, ..charter };
        write(members, charter, vec![Operation::putting(HEAD, []), whole.put()]).await.map(drop)
    }

    /// Offers the largest object under a condition that never holds, since etcd checks a request's size first.
    async fn check_fits(&self, members: &Members, cipher: &Cipher) -> Result<(), OpenError> {
        let Some(largest) = self.objects.iter().max_by_key(|draft| draft.json().len()) else { return Ok(()) };
        let (key, value) = (largest.key(), cipher.seal_object(largest).map_err(|error| members.unusable(error))?);
        let (size, put) = (value.len(), Operation::putting(&path_of(key), value));
        match members
            .ask::<Outcome>(TRANSACT, Transaction::new(vec![Condition::written_at(CHARTER, -1)], vec![put]))
            .await
        {
            Err(Fault::TooLarge) => Err(members.unusable(format!(
                "{key} has {size} bytes, more than its --max-request-bytes; nothing was restored, so raise that first"
            ))),
            _ => Ok(()),
        }
    }
}

/// A leader that has just been killed still has its lease for a moment.
async fn await_no_leader(members: &Members) -> Result<(), OpenError> {
    let deadline = Instant::now() + Duration::from_secs(2 * LEASE_SECONDS.unsigned_abs());
    loop {
        let found: Entries = members.ask(RANGE, Range::of(LEADER)).await.map_err(|fault| members.unusable(fault))?;
        let Some(leader) = found.entries.first() else { return Ok(()) };
        if Instant::now() > deadline {
            let name = String::from_utf8_lossy(&leader.value);
            return Err(members.unusable(format!("the server {name} is running on it; stop every server first")));
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Returns etcd's revision.
async fn write(members: &Members, charter: Charter, operations: Vec<Operation>) -> Result<i64, OpenError> {
    match members.tell(TRANSACT, Transaction::new(vec![charter.still_holds()], operations)).await {
        Ok(Outcome { succeeded: true, header, .. }) => Ok(header.revision),
        Ok(_) => Err(members.unusable("a server or another restore has begun to use it")),
        Err(fault) => Err(members.unusable(format!("{fault}; the restore has not finished, so run it again"))),
    }
}
