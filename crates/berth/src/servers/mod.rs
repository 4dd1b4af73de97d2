//! What differs between a lone server on SQLite and one of several on etcd: the store, the keys, and who leads.

mod leader;
mod storage;
mod vault;

pub use leader::Candidacy;
pub use storage::{RESTORE_MARK, Storage, check_no_restore_is_pending, holds_a_cluster, own_authority};
pub use vault::{AUTHORITY_FILE, KEY_FILES, PROXY_FILE, SHARED_CLUSTER_FILE, TOKEN_KEY_FILE, Vault};
