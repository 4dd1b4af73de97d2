//! Forecasts of drains and other operations, from a snapshot.
