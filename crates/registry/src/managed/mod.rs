//! Who owns which fields: `metadata.managedFields`, and server-side apply.
//!
//! During a write the managers travel beside the object, and join it only when it is committed.

mod apply;
mod last_applied;
mod managers;

use berth_api::schema::fields::{FieldSet, Type, compare};
use berth_api::{JsonExt, Object, Status};
use serde_json::{Value, json};

use crate::call::Call;
pub use managers::Managers;
use managers::{Manager, Operation};

/// These identify the object or belong to the server, so nobody owns them.
const UNOWNED_METADATA: [&str; 8] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"];

impl Call<'_> {
    /// The managers of an object that is being created. They are taken out of it, if it has any.
    pub fn track_creation(&self, object: &mut Value) -> Result<Managers, Status> {
        let mut managers = Managers::given(object["metadata"].unset("managedFields")).unwrap_or_default();
        self.track(&mut managers, &self.blank()?, object);
        Ok(managers)
    }

    /// The managers once `current` has changed from `old` to `new`. `given` is the `managedFields` of the request.
    pub fn track_update(&self, current: &Object, given: Value, old: &Value, new: &Value) -> Managers {
        let given = self.subresource.is_empty().then(|| Managers::given(given)).flatten();
        let mut managers = given.unwrap_or_else(|| Managers::of(current));
        // Once they are cleared, only an apply starts them again.
        if !managers.is_empty() {
            self.track(&mut managers, old, new);
        }
        managers
    }

    fn track(&self, managers: &mut Managers, old: &Value, new: &Value) {
        let changes = compare(old, new, Type::of(&self.kind));
        managers.release(&changes.removed);
        let written = self.ownable(changes.written);
        managers.release(&written);
        managers.extend(self.manager(Operation::Update, written));
    }

    /// What there is before anybody has set anything.
    fn blank(&self) -> Result<Value, Status> {
        let mut blank = json!({"metadata": {}});
        self.normalize(&mut blank).map(|()| blank)
    }

    fn manager(&self, operation: Operation, fields: FieldSet) -> Manager {
        Manager {
            name: self.options.field_manager.as_str().into(),
            operation,
            api_version: self.kind.api_version.clone(),
            subresource: self.subresource.into(),
            time: (self.subresource != "scale").then(|| self.now.to_string().into()),
            fields,
        }
    }

    /// `fields`, less those that this call cannot come to own.
    fn ownable(&self, mut fields: FieldSet) -> FieldSet {
        fields.cut(&["apiVersion"]);
        fields.cut(&["kind"]);
        UNOWNED_METADATA.iter().for_each(|name| fields.cut(&["metadata", name]));
        if self.subresource == "status" {
            fields.cut(&["spec"]);
            fields.cut(&["metadata", "ownerReferences"]);
        } else if self.subresource.is_empty() && self.kind.subresources.contains(&"status") {
            fields.cut(&["status"]);
        }
        fields
    }
}
