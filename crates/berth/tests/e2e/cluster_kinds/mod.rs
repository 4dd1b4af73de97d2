//! What the differential cases cannot show about configuration, networking and storage kinds.

mod allocation;
mod selection;
