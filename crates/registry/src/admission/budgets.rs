//! Warnings about disruption budgets.

use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;

pub fn warn(_call: &mut Call<'_>, _operation: Operation, _object: &Value) {}
