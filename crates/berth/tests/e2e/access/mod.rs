//! Authentication, authorization and built-in admission.
