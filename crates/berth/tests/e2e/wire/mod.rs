//! Encodings, discovery, OpenAPI and limits.
