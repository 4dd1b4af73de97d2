//! Pieces of the messages that decisions write.

use std::fmt;

/// Names the first few, and counts the rest, so that a status stays small however many there are.
pub fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>, most: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(separator),
        more => format!("{}{separator}and {more} more", shown.join(separator)),
    }
}

/// "1 pod", "2 pods".
pub fn counted(number: impl fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
