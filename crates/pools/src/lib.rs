//! Machine configuration: rendering it, and rolling it through pools.
